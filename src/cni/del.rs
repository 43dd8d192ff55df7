//! DEL. Its error would stop the chain and leak the VF and its address, so whatever the kernel or a
//! later call can finish is a warning.

use std::path::Path;
use std::time::Duration;

use log::{debug, info, warn};

use super::backoff::Backoff;
use super::config::Request;
use super::device_info;
use super::error::CniError;
use super::select::{Place, Search};
use crate::custody::{Custodian, Host, Outcome, Pod};
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::store::{Attachment, Claim, Record, Slot, Store};
use crate::{files, survey};

/// A device that is not back by then is worth a look into every namespace.
const USUAL_RETURN: Duration = Duration::from_millis(250);

pub(super) fn run(request: &Request<'_>) -> Result<(), CniError> {
    let (attachment, store) = (request.attachment()?, request.netconf.store()?);
    let path = store.path_of(&attachment);
    if let Ok(Some(file)) = request.netconf.device_info_file() {
        device_info::discard_draft(&file);
    }
    let finished = match Host::open_at(Netns::of_process()?) {
        // With no subsystem, every device is gone.
        Err(Error::NoSubsystem) => match Slot::read(&path)? {
            Slot::Empty => Ok(()),
            Slot::Filled(claim) if !claim.belongs_to(&attachment) => Ok(()),
            _ => files::remove(&path),
        },
        host => Teardown {
            request,
            attachment,
            host: &host?,
            store: &store,
            path: &path,
        }
        .run(),
    };
    match finished {
        Err(error @ Error::Busy(_)) => warn!("{error}; the next ADD or GC will finish this DEL"),
        other => other?,
    }
    Ok(())
}

struct Teardown<'a> {
    request: &'a Request<'a>,
    attachment: Attachment,
    host: &'a Host,
    store: &'a Store,
    path: &'a Path,
}

impl Teardown<'_> {
    fn run(&self) -> Result<()> {
        let mut backoff = Backoff::of_seconds(5);
        let mut surveyed = false;
        loop {
            let custodian = Custodian::begin(self.host, self.store)?;
            self.store.discard_draft();
            let Some(claim) = self.claim()? else {
                return Ok(());
            };
            let mut outcome = self.release(&custodian, &claim, backoff.waited().is_zero())?;
            if matches!(outcome, Outcome::Away) && !surveyed && backoff.waited() > USUAL_RETURN {
                surveyed = true;
                if self.has_moved_on(&custodian, &claim)? {
                    outcome = Outcome::of_removing(&claim);
                }
            }
            drop(custodian);
            let (device, holder) = (&claim.record.host_name, claim.describe_holder());
            match outcome {
                Outcome::Away if backoff.pause() => continue,
                Outcome::Away => warn!(
                    "{device} has not come back from {holder}: something keeps it in a namespace. The record stays, \
                     and the next ADD or GC will finish this DEL"
                ),
                Outcome::RecordStuck(error) => {
                    warn!("DEL released {device} from {holder}, but {error}")
                }
                Outcome::Released => info!("DEL released {device} from {holder}"),
            }
            return Ok(());
        }
    }

    /// The attachment's record, or what can be learnt in place of a damaged one.
    fn claim(&self) -> Result<Option<Claim>> {
        match Slot::read(self.path)? {
            Slot::Filled(claim) if claim.belongs_to(&self.attachment) => Ok(Some(*claim)),
            Slot::Damaged => {
                warn!(
                    "the record {} is damaged, so the device is found from the configuration",
                    self.path.display()
                );
                let record = self.reconstruct();
                if record.is_none() {
                    files::remove(self.path).unwrap_or_else(|error| warn!("{error}"));
                }
                Ok(record.map(|record| Claim {
                    path: self.path.into(),
                    record,
                }))
            }
            _ => {
                info!(
                    "DEL has no record {}, and so nothing to do",
                    self.path.display()
                );
                Ok(None)
            }
        }
    }

    fn reconstruct(&self) -> Option<Record> {
        let (selector, pod) = (
            self.request
                .netconf
                .selector(&self.attachment.ifname)
                .ok()?,
            self.given_pod()?,
        );
        match (Search {
            selector: &selector,
            host: self.host,
            pod: &pod,
            store: self.store,
        })
        .without_records()
        .ok()?
        {
            (parent, Place::InPod(device)) => Some(Record::bare(parent.as_ref(), &device.name)),
            _ => None,
        }
    }

    /// `CNI_NETNS` may be empty, gone, a plain file, or by now another pod's.
    fn given_pod(&self) -> Option<Pod> {
        let netns = Netns::open(self.request.environment.netns().ok()?);
        netns
            .and_then(|netns| Pod::open(netns, self.host, false))
            .inspect_err(|error| debug!("{error}"))
            .ok()
    }

    /// Holds the pod's namespace only for this moment, since that keeps the kernel from sending the
    /// device home.
    fn release(
        &self,
        custodian: &Custodian<'_>,
        claim: &Claim,
        may_search: bool,
    ) -> Result<Outcome> {
        let outcome = custodian.release(claim, self.given_pod().as_ref())?;
        let details = claim
            .record
            .details
            .as_ref()
            .filter(|_| may_search && matches!(outcome, Outcome::Away));
        match details.and_then(survey::by_any_path) {
            Some(namespace) => custodian.release(claim, Some(&Pod::of(namespace)?)),
            None => Ok(outcome),
        }
    }

    /// Whether the device is gone, or with a newer pod and in need of nothing that the record knows.
    fn has_moved_on(&self, custodian: &Custodian<'_>, claim: &Claim) -> Result<bool> {
        let Some(details) = &claim.record.details else {
            return custodian.is_still_used(claim);
        };
        let given = self.request.environment.netns().ok();
        let (sites, _) = survey::sites(given.as_deref())?;
        let others = sites.into_iter().filter(|site| site.id != details.netns);
        let abroad: Vec<_> = others.flat_map(|site| site.devices).collect();
        let is_plain = details.pod_qos.tc.is_none()
            && details
                .host_qos
                .iter()
                .all(|qos| qos.tos.unwrap_or(0) == 0 && !qos.roce_v1);
        match abroad.iter().find(|device| device.index == details.index) {
            Some(device) => Ok(is_plain && device.name == claim.record.host_name),
            None => self
                .host
                .is_gone(claim.record.bus().as_ref(), details.index, &abroad),
        }
    }
}
