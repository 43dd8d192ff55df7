//! Whether a device may take a name. Names are unique on a node, so this reads every record.

use super::super::error::{CniError, Refusal};
use super::Attempt;
use crate::custody::Whereabouts;
use crate::kernel::netlink::nldev::Device;
use crate::store::Claim;
use crate::survey;
use crate::types::device::DeviceName;

impl Attempt<'_> {
    /// Frees the name if only a dead pod's device bears it. A bearer that no record knows is left
    /// for the kernel to refuse.
    pub(super) fn make_room_for(&self, name: &DeviceName, device: &Device) -> Result<(), CniError> {
        let host = self.custodian.host;
        let at_home = host.namespace.sysfs()?.has_device(name)?;
        let bearer = if at_home {
            host.namespace.netlink()?.device_named(name)?
        } else {
            None
        };
        for claim in self.custodian.store.list_node()?.claims {
            let record = &claim.record;
            // The pod may have chosen the name itself.
            let bears_it = bearer
                .as_ref()
                .is_some_and(|bearer| record.index() == Some(bearer.index));
            if !(bears_it || record.pod_name == *name || record.host_name == *name)
                || self.clear_if_dead(&claim)?
            {
                continue;
            }
            let is_this_device = matches!(
                host.locate(record, Some(self.search.pod))?,
                Whereabouts::InPod(held) if held.index == device.index
            );
            if !is_this_device {
                return Err(clash(name, &claim).into());
            }
        }
        Ok(())
    }
}

fn clash(name: &DeviceName, claim: &Claim) -> Refusal {
    let (device, holder) = (&claim.record.host_name, claim.describe_holder());
    let reason = if device == name {
        format!("the host name of a device that {holder} holds")
    } else if claim
        .record
        .details
        .as_ref()
        .is_some_and(|details| survey::at_its_path(details).is_none())
    {
        return Refusal::Away {
            device: format!("RDMA device {device}, named {name},"),
            holder,
        };
    } else {
        format!("taken by RDMA device {device} of {holder}")
    };
    Refusal::NameClash {
        name: name.clone(),
        reason,
    }
}
