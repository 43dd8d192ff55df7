//! Checks that each port is active, unless it is down by design.

use super::finding::{Check, Finding, Grade, some_of};
use super::hardware::Hardware;
use crate::node::Availability;
use crate::programs::ctl::output::describe::{holder_name, owner};
use crate::{Inventory, NodeDevice, PortHealth};

pub(super) const PORTS: Check = Check {
    name: "ports",
    remedy: "check the cable and, on InfiniBand, the subnet manager. Bring a VF's PF up, and in a pod \
             the interface. devlink's enable_roce switches RoCE on",
};

pub(super) fn check(inventory: &Inventory, devices: &[(NodeDevice, Hardware)]) -> Finding {
    if inventory.devices.is_empty() {
        let check = Check {
            remedy: "load the adapter's RDMA driver, such as mlx5_ib",
            ..PORTS
        };
        return check.finds(Grade::Warn, "this node has no RDMA device");
    }

    let mut down = Vec::new();
    let mut not_brought_up = Vec::new();
    let mut any_is_active = false;
    let mut a_pods_is_down = false;

    // Another check names a stranded device.
    for (device, hardware) in devices.iter().filter(|(device, _)| !device.stranded) {
        for (port, health) in &hardware.health.ports {
            let name = format!("{}/{port}", device.host_name);
            let fault = match (health, &hardware.health.dark_physical_function) {
                (PortHealth::Down(state), Some(pf)) => format!("{state}, as is its PF {pf}"),
                (PortHealth::Down(state), None) => state.to_string(),
                (PortHealth::NoRoce, _) => "RoCE is switched off".into(),
                (PortHealth::NotBroughtUp, _) => {
                    not_brought_up.push(name);
                    continue;
                }
                (PortHealth::OfSwitch, _) => continue,
                (PortHealth::Active, _) => {
                    any_is_active = true;
                    continue;
                }
            };

            if device.availability() == Availability::Free {
                down.push(format!("{name} ({fault})"));
            } else {
                down.push(format!("{name} ({fault}) of {}", users_of(device)));
                a_pods_is_down = true;
            }
        }
    }

    if down.is_empty() && !not_brought_up.is_empty() {
        let free = some_of(&not_brought_up);
        return PORTS.finds(
            Grade::Ok,
            format!("no port down, except free ones that are not brought up: {free}"),
        );
    }
    // A spare port with no cable is common, and fails no pod.
    let has_hope = any_is_active || !not_brought_up.is_empty();
    let status = if a_pods_is_down || !has_hope {
        Grade::Fail
    } else {
        Grade::Warn
    };
    PORTS.blames(status, "port down", &down)
}

fn users_of(device: &NodeDevice) -> String {
    let mut pods: Vec<String> = device.holders.iter().map(holder_name).collect();
    pods.dedup();
    if pods.is_empty() {
        owner(device)
    } else {
        pods.join(" and ")
    }
}
