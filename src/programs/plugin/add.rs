//! ADD: turns the call into a request, and the outcome into a reply.

use log::warn;

use super::call::Call;
use super::config::ConfigError;
use super::device_info::DeviceInfoFile;
use super::error::CniError;
use crate::attach::{self, AttachRequest, Attached};
use crate::state::attachment::Attachment;
use crate::state::journal::{Entry, microseconds};
use crate::state::presence;
use crate::state::record::Role;

const MAX_FILE_NAME_BYTES: usize = 255;
/// A pod's author can write any number of keys into `args.cni`.
const MAX_KEY_WARNINGS: usize = 5;

/// Returns the result to print.
pub(super) fn run(call: &Call<'_>, entry: &mut Entry) -> Result<String, CniError> {
    warn_of_unknown_keys(call);

    // All input is read first, so that a mistake in it changes nothing.
    let attachment = call.attachment()?;
    ensure_file_name_fits(&attachment)?;
    let store = call.netconf.store()?;
    let lenient = call.netconf.lenient_selector(&attachment.ifname)?;
    entry.set_device(&lenient.selector.wanted());
    let pod_name = call.environment.pod_name();
    let settings = call.netconf.settings(&attachment, &pod_name)?;
    let result = call.netconf.result(call.version)?;

    let (host, pod) = call.open_host_and_pod()?;
    settings.on_shared_mode.ensure_allows(&host)?;
    let selector = lenient.for_host(&host)?;
    if call.environment.is_kubernetes_pod() && !presence::await_plugin()? {
        return Err(CniError::nri_plugin_away());
    }

    let device_info = match &settings.device_info_file {
        Some(path) => Some(DeviceInfoFile::read(path)?),
        None => None,
    };
    let publish = |attached: &Attached| match &device_info {
        Some(file) => file.publish(attached.record.parent.bus(), &attached.name),
        None => Ok(()),
    };

    let request = AttachRequest {
        attachment,
        pod_name,
        selector,
        name_in_pod: settings.name_in_pod,
        qos: settings.qos,
    };
    match attach::attach(&host, &pod, &store, &request, &publish) {
        Ok(attached) => {
            entry.message = note_outcome(entry, &attached, &request.attachment);
            Ok(result)
        }
        Err(failure) => {
            entry.set_device(&failure.device);
            Err(failure.error.into())
        }
    }
}

/// Unknown keys are accepted, since multus and operators add their own to every plugin of a list.
pub(super) fn warn_of_unknown_keys(call: &Call<'_>) {
    let mut keys = call.netconf.unknown_keys();
    keys.retain(|key| key.looks_like_ours);

    for key in keys.iter().take(MAX_KEY_WARNINGS) {
        warn!("{key}");
    }
}

pub(super) fn ensure_file_name_fits(attachment: &Attachment) -> Result<(), ConfigError> {
    if attachment.file_name().len() <= MAX_FILE_NAME_BYTES {
        return Ok(());
    }

    let problem =
        "is too long: with CNI_CONTAINERID and CNI_IFNAME it names a file, of 255 bytes at most";
    Err(ConfigError::Key {
        key: "name".into(),
        problem: problem.into(),
    })
}

/// Fills in the journal's entry, and returns its message.
pub(super) fn note_outcome(
    entry: &mut Entry,
    attached: &Attached,
    attachment: &Attachment,
) -> String {
    let Attached {
        record,
        name,
        move_time,
    } = attached;
    entry.move_microseconds = move_time.map(microseconds);
    entry.set_record(record);
    entry.name_in_pod = Some(name.to_string());

    let action = match record.role() {
        Role::Moved => "moved",
        Role::Found => "found",
        Role::Shared => "shared",
    };
    let mut device = record.host_name().to_string();
    if name != record.host_name() {
        device += &format!(" as {name}");
    }

    let Attachment {
        network, ifname, ..
    } = attachment;
    let pod = record.describe_pod();
    format!("ADD {action} {device} for {ifname} of {pod} on network {network}")
}
