//! Finds the device and its holders, and clears the dead pods' records that stand in the way.

use log::{debug, info};

use super::super::error::{CniError, Refusal};
use super::super::select::{Place, Target};
use super::Attempt;
use crate::custody::{Outcome, Whereabouts};
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::store::{Claim, Holders, Role, Slot};
use crate::survey;
use crate::types::bus::BusId;

/// Each round but the last clears a record or widens the search, so a few are enough.
const MAX_ROUNDS: usize = 8;

pub(super) struct Observation {
    pub parent: Option<BusId>,
    pub device: Device,
    pub in_pod: bool,
    /// This pod's records of the device, the attachment's own among them if ADD is repeated.
    pub predecessors: Vec<Claim>,
    /// The other records of the parent's devices.
    pub bystanders: Vec<Claim>,
}

/// A record that still holds, with its device if that is in this pod.
struct Tenancy {
    claim: Claim,
    in_pod: Option<Device>,
}

impl Attempt<'_> {
    pub(super) fn observe(&self) -> Result<Observation, CniError> {
        let mut thorough = false;
        for _ in 0..MAX_ROUNDS {
            let target = self.search.target()?;
            let Holders {
                mut claims,
                last_seen,
            } = self
                .custodian
                .store
                .holders(target.parent.as_ref(), thorough)?;
            let own_path = self.custodian.store.path_of(&self.tenant.attachment);
            if claims.iter().all(|claim| claim.path != own_path) {
                claims.extend(Slot::read(&own_path)?.claim());
            }
            // Clearing a record can change a name, and so what the target is called.
            let Some(tenancies) = self.settle(claims)? else {
                continue;
            };
            let place = match tenancies
                .iter()
                .find(|held| Some(&held.claim.record.host_name) == target.name.as_ref())
            {
                Some(Tenancy {
                    in_pod: Some(device),
                    ..
                }) => Place::InPod(device.clone()),
                Some(held) if held.claim.record.role() != Role::Shared => {
                    Place::Away(held.claim.record.pod_name.to_string())
                }
                _ => self.search.choose(&target, &last_seen)?,
            };
            // The hint knows nothing of what a Go plugin has done since it was written.
            let expected = match &place {
                Place::Home(device) => {
                    last_seen.is_empty() || last_seen.iter().any(|(name, _)| *name == device.name)
                }
                Place::InPod(_) | Place::Away(_) => !tenancies.is_empty(),
            };
            if expected || std::mem::replace(&mut thorough, true) {
                return self.conclude(target, place, tenancies);
            }
        }
        Err(Refusal::Away {
            device: "the RDMA device".into(),
            holder: "the pods before this one".into(),
        }
        .into())
    }

    /// The records that still hold; `None` if any had to be cleared.
    fn settle(&self, claims: Vec<Claim>) -> Result<Option<Vec<Tenancy>>> {
        let (mut tenancies, mut cleared) = (Vec::new(), false);
        for claim in claims {
            let in_pod = match self
                .custodian
                .host
                .locate(&claim.record, Some(self.search.pod))?
            {
                Whereabouts::InPod(device) => Some(device),
                Whereabouts::Away => None,
                _ if self.clear_if_dead(&claim)? => {
                    cleared = true;
                    continue;
                }
                _ => None,
            };
            tenancies.push(Tenancy { claim, in_pod });
        }
        Ok((!cleared).then_some(tenancies))
    }

    pub(super) fn clear_if_dead(&self, claim: &Claim) -> Result<bool> {
        if !self.custodian.host.is_dead(claim)? {
            return Ok(false);
        }
        match self.custodian.release(claim, None)? {
            Outcome::Released => info!(
                "cleared what {} left of {}",
                claim.describe_holder(),
                claim.record.host_name
            ),
            Outcome::Away => return Ok(false),
            Outcome::RecordStuck(error) => return Err(error),
        }
        Ok(true)
    }

    fn conclude(
        &self,
        target: Target,
        place: Place,
        tenancies: Vec<Tenancy>,
    ) -> Result<Observation, CniError> {
        let (device, in_pod) = match place {
            Place::Home(device) => (device, false),
            Place::InPod(device) => (device, true),
            Place::Away(name) => {
                let away = tenancies.iter().filter(|held| {
                    held.in_pod.is_none() && held.claim.record.bus() == target.parent
                });
                let holder = away
                    .map(|held| &held.claim)
                    .min_by_key(|claim| claim.record.pod_name.as_str() != name);
                return Err(explain_away(&name, holder)?.into());
            }
        };
        debug!(
            "found {device:?}, {}",
            if in_pod { "in the pod" } else { "on the host" }
        );
        let attachment = &self.tenant.attachment;
        let own_path = self.custodian.store.path_of(attachment);
        let (mut predecessors, mut bystanders) = (Vec::new(), Vec::new());
        for Tenancy {
            claim,
            in_pod: held,
        } in tenancies
        {
            let of_this_pod =
                claim.record.details.is_some() || claim.is_go_record_of(&attachment.container_id);
            let same_device =
                held.as_ref().is_some_and(|held| held.index == device.index) && of_this_pod;
            if claim.path != own_path {
                if same_device {
                    predecessors.push(claim)
                } else {
                    bystanders.push(claim)
                }
            } else if !claim.belongs_to(attachment) || (held.is_some() && !same_device) {
                let (holder, device) = (claim.describe_holder(), claim.record.host_name);
                return Err(Refusal::RecordInUse {
                    path: own_path,
                    holder,
                    device,
                }
                .into());
            } else if same_device {
                predecessors.push(claim);
            } else if claim.record.role() != Role::Shared {
                // An earlier container with this ID. Its record has its device's original settings.
                return Err(explain_away(claim.record.pod_name.as_str(), Some(&claim))?.into());
            }
        }
        Ok(Observation {
            parent: target.parent,
            device,
            in_pod,
            predecessors,
            bystanders,
        })
    }
}

/// Tells a device that a live pod holds from one that is worth waiting for.
fn explain_away(name: &str, holder: Option<&Claim>) -> Result<Refusal> {
    let device = format!(
        "RDMA device {}",
        holder.map_or(name, |claim| claim.record.host_name.as_str())
    );
    let described = holder.map(Claim::describe_holder);
    let held_by = match holder.and_then(|claim| claim.record.details.as_ref()) {
        Some(details) => survey::at_its_path(details).and(described.clone()),
        None => {
            let (sites, _) = survey::sites([])?;
            let site = sites.into_iter().find(|site| {
                site.devices
                    .iter()
                    .any(|device| device.name.as_str() == name)
            });
            site.map(|site| {
                described
                    .clone()
                    .unwrap_or_else(|| format!("the namespace {}", site.path.display()))
            })
        }
    };
    Ok(match held_by {
        Some(holder) => Refusal::Held { device, holder },
        None => Refusal::Away {
            device,
            holder: described.unwrap_or_else(|| "another namespace".into()),
        },
    })
}
