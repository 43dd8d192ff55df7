//! Releases stale records: those that pods left when they died without a DEL.
//!
//! Runtimes seldom send GC to a secondary network, so ADD and DEL release whatever is in their way.
//! Nothing here takes a device out of a namespace.

use std::path::{Path, PathBuf};

use log::info;

use crate::attach::change::locked::{LockedParent, Operation};
use crate::attach::change::release::{self, Release};
use crate::error::{Error, Result};
use crate::state::record::Record;
use crate::state::{history, lock};
use crate::survey::PodFinder;
use crate::survey::locate::{DeviceLocation, Located, ParentState};
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// What a collection of stale records did. One failure does not stop it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct GcReport {
    /// The paths of the records that it released.
    pub released: Vec<PathBuf>,
    /// Each thing that went wrong.
    pub errors: Vec<Error>,
    /// The host names that devices could not get back yet.
    pub(crate) awaited_names: Vec<DeviceName>,
}

impl GcReport {
    pub(crate) fn note_removal(&mut self, path: &Path, result: Result<()>) {
        match result {
            Ok(()) => self.released.push(path.into()),
            Err(error) => self.errors.push(error),
        }
    }

    /// Logs what was released, and returns one of the errors if there is any.
    pub(crate) fn finish(mut self) -> Result<()> {
        for path in &self.released {
            info!("released the stale record {}", path.display());
        }
        self.errors.pop().map_or(Ok(()), Err)
    }
}

/// Which stale records to release.
#[derive(Clone, Copy)]
pub(crate) struct GcScope<'a> {
    /// If this holds for one record of a device, all of that device's are released. They have to be
    /// undone in order, and none of them can belong to a pod that still has the device.
    pub includes: &'a dyn Fn(&Record) -> bool,
    /// Says of a device whether the caller needs it to have its host name, whoever has renamed it.
    /// It is given the device's current name and that host name.
    pub needs_host_name: &'a dyn Fn(&DeviceName, &DeviceName) -> bool,
}

impl GcScope<'_> {
    pub const ALL: Self = Self {
        includes: &|_| true,
        needs_host_name: &|_, _| false,
    };
}

/// Releases the stale records in `state`, and brings that up to date.
pub(crate) fn release(
    locked: &mut LockedParent<'_>,
    state: &mut ParentState,
    scope: GcScope<'_>,
    report: &mut GcReport,
) {
    let mut stale = state.records.clone();
    stale.retain(Located::is_stale);

    let mut pods = PodFinder::default();
    for Located { record, location } in &stale {
        if *location != DeviceLocation::Gone || !(scope.includes)(record) {
            continue;
        }

        // Only its record shows that a running pod has lost a device.
        let identity = record.identity_in(&locked.host.boot_id);
        match identity.map_or(Ok(None), |identity| pods.running(identity)) {
            Ok(None) => report.note_removal(&record.path, locked.remove(record)),
            Ok(Some(_)) => {}
            Err(error) => report.errors.push(error),
        }
    }

    for device in &mut state.devices.on_host {
        let of_device = stale
            .iter()
            .filter(|located| located.location.device() == Some(device));
        let records: Vec<&Record> = of_device.map(|located| &located.record).collect();
        if !records.iter().any(|record| (scope.includes)(record)) {
            continue;
        }

        let recorded = history::host_name_whoever_renamed(&records, &device.name);
        let mut host_name = recorded.clone();
        let was_renamed_since = history::host_name(&records, &device.name) != recorded;
        if was_renamed_since && !(scope.needs_host_name)(&device.name, &recorded) {
            let boot_id = &locked.host.boot_id;
            host_name = locked.store.load().host_name_of(boot_id, device, &records);
        }
        if host_name != recorded {
            info!("{recorded} keeps the name {host_name}, which no network gave it");
        }

        match release::on_host(locked, device, &records, &host_name) {
            Ok(Release::Done(paths)) => report.released.extend(paths),
            Ok(Release::AwaitsName(name)) => report.awaited_names.push(name),
            Err(error) => report.errors.push(error),
        }
    }
    state.follow(&locked.records);
}

/// Locks a parent, and releases its stale records. The caller must hold no lock.
pub(crate) fn release_on(
    call: &Operation<'_>,
    parent: &Parent,
    scope: GcScope<'_>,
    report: &mut GcReport,
) {
    let located = LockedParent::open(call, parent).and_then(|locked| {
        let state = locked.locate(None)?;
        Ok((locked, state))
    });

    match located {
        Ok((mut locked, mut state)) => release(&mut locked, &mut state, scope, report),
        Err(error) => report.errors.push(error),
    }
}

/// Takes a name from the dead pod's device that has it, and gives it to the device that waits for
/// it, as far as there are such. The caller must hold no lock.
pub(crate) fn hand_over(
    call: &Operation<'_>,
    name: &DeviceName,
    report: &mut GcReport,
) -> Result<()> {
    let sysfs = call.host.namespace.sysfs()?;
    let mut bearer = None;
    if sysfs.has_device(name)? {
        bearer = Some(sysfs.parent_of(name)?);
    }
    let waiting = call.store.load_with_host_name(name);
    let waiting = waiting.iter().map(|record| &record.parent);

    let scope = GcScope {
        needs_host_name: &|current, _| current == name,
        ..GcScope::ALL
    };
    // The two may have each other's names, so the bearer comes again at the end.
    for parent in bearer.iter().chain(waiting).chain(&bearer) {
        // A call that is at work on a parent releases its records, and may be stuck.
        if !lock::is_held(parent)? && !call.store.load_on(parent).all.is_empty() {
            release_on(call, parent, scope, report);
        }
    }
    Ok(())
}
