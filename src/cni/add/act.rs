//! Writes the record, then changes the device, and undoes both if a step fails.

use log::{debug, warn};

use super::super::device_info::Update;
use super::Attempt;
use super::observe::Observation;
use crate::custody::Outcome;
use crate::error::{Error, Result};
use crate::kernel::netns::search::inode_at;
use crate::qos;
use crate::store::{Claim, Holders, Record, Role, Terms};

impl Attempt<'_> {
    pub(super) fn record_and_act(&self, seen: &Observation, terms: &Terms) -> Result<()> {
        self.confirm_pod_lives()?;
        let info_file = self.settings.device_info_file.as_deref();
        let update = info_file
            .map(|path| Update::prepare(path, seen.parent.as_ref(), &terms.pod_name))
            .transpose()?;
        let own = Claim {
            path: self.custodian.store.path_of(&self.tenant.attachment),
            record: Record::new(self.tenant, seen.parent.as_ref(), seen.device.index, terms),
        };
        let done = self
            .record(seen, terms, &own)
            .and_then(|()| self.act(seen, terms));
        let done = done.and_then(|()| update.flatten().as_ref().map_or(Ok(()), Update::write));
        if let Err(cause) = &done {
            self.undo(seen, &own, cause)
                .unwrap_or_else(|error| warn!("the failed ADD is left for DEL to undo: {error}"));
        }
        done
    }

    /// Our own DEL may have come and gone while we queued for the lock.
    fn confirm_pod_lives(&self) -> Result<()> {
        let path = &self.tenant.netns_path;
        let lives = inode_at(path)? == Some(self.tenant.netns.inode);
        if lives {
            Ok(())
        } else {
            Err(Error::NoNamespace(path.clone()))
        }
    }

    /// Whichever of the pod's attachments goes last restores the device, so all carry the terms.
    fn record(&self, seen: &Observation, terms: &Terms, own: &Claim) -> Result<()> {
        let siblings = seen
            .predecessors
            .iter()
            .filter(|claim| claim.path != own.path);
        let amended = siblings.map(|claim| Claim {
            path: claim.path.clone(),
            record: claim.record.clone().with_terms(terms),
        });
        let of_this_pod: Vec<Claim> = amended.chain([own.clone()]).collect();
        Holders::announce(
            seen.parent.as_ref(),
            &[seen.bystanders.as_slice(), &of_this_pod].concat(),
        )?;
        debug!("writing {}", own.path.display());
        of_this_pod
            .iter()
            .filter(|claim| !seen.predecessors.contains(claim))
            .try_for_each(Claim::save)
    }

    fn act(&self, seen: &Observation, terms: &Terms) -> Result<()> {
        if terms.role == Role::Shared {
            return Ok(());
        }
        let (home, pod) = (&self.custodian.host.namespace, &self.search.pod.namespace);
        let place = if seen.in_pod { pod } else { home };
        let mut device = seen.device.clone();
        if self.renames(seen, terms) {
            debug!("renaming {} to {}", device.name, terms.pod_name);
            place.netlink()?.rename(device.index, &terms.pod_name)?;
            device.name = terms.pod_name.clone();
        }
        // NVIDIA's driver takes a traffic class only on the host.
        let ports = qos::overlay(&terms.host_qos, terms.pod_qos);
        if self.settings.qos.tc.is_some()
            && qos::set_traffic_class(place.sysfs()?, &device.name, &ports)?
                == qos::Change::Unsupported
        {
            warn!(
                "rdmaQoS.tc is not applied: {} has no tc/<port>/traffic_class, which NVIDIA's own driver adds",
                device.name
            );
        }
        if terms.role == Role::Moved && !seen.in_pod {
            self.custodian.transfer(&device, home, pod)?;
        }
        qos::set_connection_settings(
            self.custodian.lock.file(),
            &device.name,
            &ports,
            terms.pod_qos,
        )
        .map(drop)
    }

    /// A repeated ADD that fails leaves the attachment in place.
    fn undo(&self, seen: &Observation, own: &Claim, cause: &Error) -> Result<()> {
        // The rename is the first change, so the pod's earlier records were right as they were.
        if matches!(cause, Error::NameTaken(_)) {
            seen.predecessors.iter().try_for_each(Claim::save)?;
        }
        if seen.predecessors.iter().any(|claim| claim.path == own.path) || !own.path.exists() {
            return Ok(());
        }
        match self.custodian.release(own, Some(self.search.pod))? {
            Outcome::RecordStuck(error) => Err(error),
            Outcome::Released | Outcome::Away => Ok(()),
        }
    }
}
