//! Checks that each claim's pod has its devices, and that no reservation has outlived its pods.

use super::examination::Examination;
use super::finding::{Check, Finding, Grade};
use crate::programs::ctl::error::Error;
use crate::programs::ctl::output::describe::holder_name;
use crate::state::reservation::Reservations;
use crate::survey::claims;
use crate::{Holder, Inventory, Reservation};

const CLAIMS: Check = Check {
    name: "claims",
    remedy: "give the pod a network with \"claimedDevices\": true, or with the deviceID that multus gives, \
             unless it has one. Then re-create it",
};
const RESERVATIONS: Check = Check {
    name: "reservations",
    remedy: "wait for a pod that is starting. If the DRA driver is off, or a reservation cannot be read, run \
             `rdmactl gc --reservations`",
};

pub(super) fn check(examination: &Examination<'_>, inventory: &Inventory) -> [Finding; 2] {
    let unknown =
        |reason: &str| [CLAIMS, RESERVATIONS].map(|check| check.finds(Grade::Unknown, reason));
    if let Some(reason) = examination.blindness() {
        return unknown(reason);
    }

    match claims::abandoned() {
        Err(error) => unknown(&Error::from(error).to_string()),
        Ok(Reservations {
            readable: abandoned,
            unreadable,
        }) => {
            let mut at_fault =
                Vec::from_iter(abandoned.iter().map(|reservation| reservation.name.clone()));
            at_fault.extend(unreadable.iter().map(|(_, error)| error.to_string()));
            [
                unserved(inventory, &abandoned),
                RESERVATIONS
                    .blames(Grade::Warn, "reservation without a running pod", &at_fault)
                    .when_ok("every reservation has a running pod"),
            ]
        }
    }
}

/// A pod that does not run may be about to have its ADD.
fn unserved(inventory: &Inventory, abandoned: &[Reservation]) -> Finding {
    let idle_pods = Vec::from_iter(abandoned.iter().flat_map(|one| one.pods.values()));
    let is_idle = |holder: &Holder| {
        let name = holder.namespace.as_ref().zip(holder.pod.as_ref());
        idle_pods
            .iter()
            .any(|pod| name == Some((&pod.namespace, &pod.name)))
    };

    let mut at_fault = Vec::new();
    for device in &inventory.devices {
        for holder in &device.holders {
            if holder.awaits_move && !is_idle(holder) {
                at_fault.push(format!("{} of {}", device.host_name, holder_name(holder)));
            }
        }
    }
    CLAIMS
        .blames(
            Grade::Fail,
            "claimed device missing from its pod",
            &at_fault,
        )
        .when_ok("every running pod has its claimed devices")
}
