//! CHECK: whether the attachment's device is in the pod.

use super::call::Call;
use super::error::CniError;
use crate::attach::check;
use crate::state::journal::Entry;
use crate::state::record_file::Content;

pub(super) fn run(call: &Call<'_>, entry: &mut Entry) -> Result<(), CniError> {
    let attachment = call.attachment()?;
    let store = call.netconf.store()?;
    let (host, pod) = call.open_host_and_pod()?;
    if host.is_shared() {
        call.netconf.on_shared_mode()?.ensure_allows(&host)?;
    }

    let device = match store.read(&attachment)? {
        Content::Record(record) if record.belongs_to(&attachment) => {
            entry.set_record(&record);
            check::recorded(&host, &pod, &record)?
        }
        _ => {
            let lenient = call.netconf.lenient_selector(&attachment.ifname)?;
            entry.set_device(&lenient.selector.wanted());
            check::selected(&host, &pod, &lenient.for_host(&host)?)?
        }
    };

    let pod = call
        .environment
        .pod_name()
        .describe(&attachment.container_id);
    entry.device = Some(device.to_string());
    entry.message = format!("CHECK found {device} in {pod}");
    Ok(())
}
