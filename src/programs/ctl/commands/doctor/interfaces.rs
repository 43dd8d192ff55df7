//! Checks that each pod sees a GID of its RoCE device. On NVIDIA's driver that takes an interface on
//! the device.

use super::finding::{Check, Finding, Grade};
use super::sight::lacks_gids;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::output::describe::{holder_name, owner};
use crate::{Namespace, NodeDevice, Place};

const INTERFACES: Check = Check {
    name: "interfaces",
    remedy: "such a pod cannot send, since NVIDIA's driver lets it use only the GIDs of its own \
             interfaces. Give it the device's interface, with sriov or host-device, or a macvlan on \
             that with an address",
};

/// The device's pods that see none of its GIDs. `namespace` is the device's.
pub(super) fn pods_without_gids(
    namespace: &Namespace,
    device: &NodeDevice,
) -> crate::Result<Vec<String>> {
    let sysfs = namespace.sysfs()?;
    // Another check names a stranded device.
    let is_in_a_pod = device.place != Place::Host && !device.stranded;

    let mut pods = Vec::new();
    if is_in_a_pod && lacks_gids(namespace, sysfs, &device.name)? {
        pods.push(owner(device));
    }
    for holder in device.holders.iter().filter(|holder| holder.shared) {
        if let Some(pod) = holder.open()?
            && lacks_gids(&pod, sysfs, &device.name)?
        {
            pods.push(holder_name(holder));
        }
    }
    pods.dedup();
    Ok(pods)
}

/// Takes each device with its [`pods_without_gids`].
pub(super) fn check<'a>(
    context: &Context,
    devices: impl Iterator<Item = (&'a NodeDevice, &'a Vec<String>)>,
) -> Finding {
    if context.sysfs.is_some() {
        return INTERFACES.finds(Grade::Unknown, "a sysfs tree does not show this");
    }

    let mut at_fault = Vec::new();
    for (device, pods) in devices {
        at_fault.extend(
            pods.iter()
                .map(|pod| format!("{} of {pod}", device.host_name)),
        );
    }
    INTERFACES
        .blames(
            Grade::Fail,
            "RoCE device whose GIDs are all hidden from its pod",
            &at_fault,
        )
        .when_ok("every pod sees a GID of its RoCE devices")
}
