//! Checks that each pod with a RoCE device has an interface on it, if its driver asks for that.

use rdma_cni::diagnosis::sees_a_gid;
use rdma_cni::{Namespace, NodeDevice, Place, Port};

use super::finding::{Check, Finding, Status};
use crate::context::Context;
use crate::describe::{holder_name, owner};

const INTERFACES: Check = Check {
    name: "interfaces",
    remedy: "NVIDIA's driver lets a pod send only from an interface of its own: give the pod the \
             device's interface, with sriov or host-device, or a macvlan on that",
};

/// Names the device with each of its pods that sees none of its GIDs. `namespace` is the device's.
pub(super) fn faults_of(
    namespace: &Namespace,
    device: &NodeDevice,
    ports: &[Port],
) -> rdma_cni::Result<Vec<String>> {
    // A device that nobody is seen to have a GID of may have none, as a PF's switch has none.
    if device.stranded || ports.iter().all(|port| port.guid.is_none()) {
        return Ok(Vec::new());
    }
    let sysfs = namespace.sysfs()?;

    let mut pods = Vec::new();
    if device.place != Place::Host && !sees_a_gid(namespace, sysfs, &device.name)? {
        pods.push(owner(device));
    }
    for holder in device.holders.iter().filter(|holder| holder.shared) {
        if let Some(pod) = holder.open()?
            && !sees_a_gid(&pod, sysfs, &device.name)?
        {
            pods.push(holder_name(holder));
        }
    }
    pods.dedup();
    Ok(Vec::from_iter(
        pods.iter()
            .map(|pod| format!("{} of {pod}", device.host_name)),
    ))
}

pub(super) fn check(context: &Context, at_fault: &[String]) -> Finding {
    if context.sysfs.is_some() {
        return INTERFACES.finds(Status::Unknown, "a sysfs tree does not show this");
    }
    let fault = "RoCE device that cannot send because its pod has no interface on it";
    INTERFACES.blames(Status::Fail, fault, at_fault)
}
