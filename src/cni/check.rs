//! CHECK: asks the kernel whether the device is in the pod. A false alarm stops pods from starting,
//! so a name or a setting that the pod has changed is none.

use log::info;

use super::config::Request;
use super::error::{CniError, Refusal};
use super::select::{self, Place, Search};
use crate::custody::Whereabouts;
use crate::error::Error;
use crate::store::Slot;

pub(super) fn run(request: &Request<'_>) -> Result<(), CniError> {
    let (attachment, store) = (request.attachment()?, request.netconf.store()?);
    let (host, pod) = select::open_both(request, false)?;
    if host.is_shared() && !request.netconf.passes_shared_mode()? {
        return Err(Error::SharedMode.into());
    }
    let claim = Slot::read(&store.path_of(&attachment))?
        .claim()
        .filter(|claim| claim.belongs_to(&attachment));
    let (name, present) = match claim {
        Some(claim) => {
            let present = match host.locate(&claim.record, Some(&pod))? {
                Whereabouts::InPod(_) => true,
                Whereabouts::Home(_) => host.is_shared(),
                Whereabouts::Away | Whereabouts::Gone => false,
            };
            (claim.record.host_name.to_string(), present)
        }
        None => {
            let selector = request.netconf.selector(&attachment.ifname)?;
            match (Search {
                selector: &selector,
                host: &host,
                pod: &pod,
                store: &store,
            })
            .without_records()?
            .1
            {
                Place::InPod(device) => (device.name.to_string(), true),
                Place::Home(device) => (device.name.to_string(), host.is_shared()),
                Place::Away(name) => (name, false),
            }
        }
    };
    if !present {
        return Err(Refusal::NotInPod(format!("RDMA device {name}")).into());
    }
    info!(
        "CHECK found {name} in {}",
        request
            .environment
            .pod_name()
            .describe(&attachment.container_id)
    );
    Ok(())
}
