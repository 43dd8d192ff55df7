//! The right to change one parent's devices and records.

use std::cell::OnceCell;

use log::{debug, warn};

use super::{names, udev};
use crate::error::{Error, Result};
use crate::qos;
use crate::state::lock::{Caller, ParentLock};
use crate::state::record::{Record, Role};
use crate::state::records::Records;
use crate::state::reservation::DeviceClaims;
use crate::state::store::Store;
use crate::survey::locate::{Located, ParentDevices, ParentState};
use crate::survey::{Host, Pod, Standing};
use crate::types::bus::Parent;

/// What the steps of one call have in common.
pub(crate) struct Operation<'a> {
    pub host: &'a Host,
    pub store: &'a Store,
    pub caller: Caller,
}

/// A parent whose lock we hold. Drop it before locking another.
pub(crate) struct LockedParent<'a> {
    pub host: &'a Host,
    pub store: &'a Store,
    pub parent: Parent,
    pub lock: ParentLock,
    /// The parent's records.
    pub records: Records,
    claims: OnceCell<DeviceClaims>,
}

impl<'a> LockedParent<'a> {
    pub fn open(call: &Operation<'a>, parent: &Parent) -> Result<Self> {
        let lock = ParentLock::acquire(parent, &call.caller)?;
        if let Err(error) = qos::remove_leftover(&lock) {
            warn!("{error}");
        }

        Ok(Self {
            host: call.host,
            store: call.store,
            parent: parent.clone(),
            lock,
            records: call.store.load_on(parent),
            claims: OnceCell::new(),
        })
    }

    pub fn claims(&self) -> &DeviceClaims {
        let read = || {
            self.parent
                .bus()
                .map(DeviceClaims::read)
                .unwrap_or_default()
        };
        self.claims.get_or_init(read)
    }

    /// Locates each of the parent's records. A device that is found on the host can be used.
    pub fn locate(&self, pod: Option<&Pod>) -> Result<ParentState> {
        if self.host.standing(&self.records.all)? == Standing::NotHost {
            return Err(Error::NotHost);
        }
        let state = self.read_state(pod)?;

        let concerns_udev = |located: &Located| {
            let has_returned = located.is_stale() && located.location.device().is_some();
            has_returned && udev::would_rename(located.record.host_name())
        };
        if state.records.iter().any(concerns_udev) {
            udev::await_empty_queue();
            return self.read_state(pod);
        }
        Ok(state)
    }

    fn read_state(&self, pod: Option<&Pod>) -> Result<ParentState> {
        let (host, records) = (&self.host.namespace, &self.records.all);
        let mut devices = ParentDevices::read(self.host, pod, &self.parent, records)?;

        // A device that is still arriving cannot be restored. One that is not even registered cannot
        // be waited for, and counts as hidden.
        for device in std::mem::take(&mut devices.on_host) {
            let may_have_left_a_pod = records.iter().any(|record| {
                record.role() != Role::Shared
                    && record.index().is_none_or(|index| index == device.index)
            });
            // A management device never gets the verbs device that shows another's arrival.
            let is_ready = !may_have_left_a_pod
                && (device.is_management || host.netlink()?.has_verbs_device(&device)?);
            if is_ready {
                devices.on_host.push(device);
            } else if let Some(device) = names::await_arrival(&self.lock, host, device.index)? {
                devices.on_host.push(device);
            } else {
                devices.hidden += 1;
            }
        }
        Ok(ParentState::of(self.host, pod, devices, records))
    }

    /// Writes a record, unless its file says the same already.
    pub fn save(&mut self, record: &Record) -> Result<()> {
        let says_the_same =
            |old: &Record| old.settings == record.settings && old.origin == record.origin;
        if self.records.at(&record.path).is_some_and(says_the_same) {
            // The call that wrote it may have been killed before this step.
            return self.store.enlist(record);
        }

        debug!("writing {}", record.path.display());
        self.store.save(record)?;
        self.records.insert(record.clone());
        Ok(())
    }

    pub fn remove(&mut self, record: &Record) -> Result<()> {
        self.store.remove(&record.path)?;
        self.records.remove(&record.path);
        Ok(())
    }
}
