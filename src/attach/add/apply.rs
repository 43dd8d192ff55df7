//! Carries out the plan of an ADD, and undoes it if that fails.

use std::time::Duration;

use log::warn;
use nix::errno::Errno;

use super::gids;
use super::plan::{self, Facts, Plan};
use crate::attach::change::ipoib::IpoibInterfaces;
use crate::attach::change::locked::LockedParent;
use crate::attach::change::{moves, names, release};
use crate::attach::error::{AttachError, NotDone, Obstacle};
use crate::attach::guard;
use crate::attach::request::AttachRequest;
use crate::attach::select::Selected;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::{Device, NameScope};
use crate::qos::{self, Change};
use crate::state::record::{DeviceSettings, DeviceState, Record, Role};
use crate::survey::Pod;
use crate::survey::locate::{DeviceLocation, locate_alone};
use crate::types::device::DeviceName;
use crate::types::qos::{PortQos, QosRequest};

pub(crate) struct Attached {
    pub record: Record,
    /// The name that the device has. A pod can have changed the one in its record.
    pub name: DeviceName,
    /// How long the kernel took to move it, if this call did that.
    pub move_time: Option<Duration>,
}

/// A plan that is being carried out.
struct Work<'a, 'b> {
    locked: &'a mut LockedParent<'b>,
    pod: &'a Pod,
    request: &'a AttachRequest,
    facts: &'a Facts,
    plan: &'a Plan,
    /// The device as it is now.
    device: Device,
    /// The device as it was, for a failed ADD to put back.
    before: DeviceState,
}

/// Changes the device as planned, and then runs `publish`. If any of that fails, the device and the
/// records are put back as they were.
pub(super) fn carry_out(
    locked: &mut LockedParent<'_>,
    pod: &Pod,
    request: &AttachRequest,
    facts: &Facts,
    plan: &Plan,
    publish: &dyn Fn(&Attached) -> Result<()>,
) -> Result<Attached, NotDone> {
    let device = facts.selected.device.clone();
    let before = DeviceState {
        name: device.name.clone(),
        ports: Vec::new(),
        interfaces: facts.interfaces.clone(),
    };
    let mut work = Work {
        locked,
        pod,
        request,
        facts,
        plan,
        device,
        before,
    };

    let result = work.change_device().and_then(|attached| {
        publish(&attached)?;
        Ok(attached)
    });
    if result.is_err()
        && let Err(error) = work.roll_back()
    {
        warn!("the failed ADD is left for DEL to undo: {error}");
    }
    result
}

impl Work<'_, '_> {
    fn change_device(&mut self) -> Result<Attached, NotDone> {
        let (host, pod, plan) = (self.locked.host, self.pod, self.plan);
        let selected = &self.facts.selected;
        let final_name = plan.rename.as_ref().unwrap_or(&selected.device.name);

        // The records come before any change, so that DEL can undo a call that is killed.
        let mut settings = plan.record.settings.clone();
        let expected = self.expecting_default_qos(settings.clone());
        self.write_records(&expected)?;

        self.rename_for_the_move(final_name)?;

        if plan.sets_qos {
            self.before.ports = self.read_qos()?;
            settings = plan::with_qos(settings, &self.before.ports, self.request.qos)?;
            if settings != expected {
                self.write_records(&settings)?;
            }

            // NVIDIA's driver takes a traffic class only on the host.
            self.set_traffic_class(&settings)?;
        }

        let mut move_time = None;
        if plan.moves {
            // The request goes by the index, and a message should not show a private name.
            let interfaces = &settings.original.interfaces;
            let took = moves::into_pod(self.locked, pod, &selected.device, interfaces, || {
                self.check_again()
            })?;
            move_time = Some(took);
        } else if plan.record.role() == Role::Moved {
            // The first ADD may have been killed straight after its move.
            let ipoib = IpoibInterfaces::read(host, &selected.parent, &self.device)?;
            ipoib.fetch_from(pod, host)?;
            ipoib.restore_names(host, &settings.original.interfaces);
        }

        // The move has reset the type of service and the RoCE mode, so these are set after it.
        if plan.sets_qos {
            self.set_connection_settings(&settings)?;
        }
        match names::rename(&pod.namespace, &mut self.device, final_name) {
            Err(Error::NameTaken(_)) => {
                return Err(AttachError::NameTakenInPod(final_name.clone()).into());
            }
            result => result?,
        }
        gids::repair(self.locked, pod, &self.request.selector, final_name)?;

        Ok(Attached {
            record: plan.record.with_settings(&settings),
            name: final_name.clone(),
            move_time,
        })
    }

    /// Nearly every device has the default QoS, so a record that says so from the start is seldom
    /// written again. If it is wrong and we are killed, it restores nothing, and we have changed
    /// nothing. That holds only for a device on the host of which no QoS is asked.
    fn expecting_default_qos(&self, mut settings: DeviceSettings) -> DeviceSettings {
        if self.plan.moves && self.request.qos == QosRequest::default() {
            let ports = self.facts.roce_ports.iter().copied();
            settings.original.ports = ports.map(PortQos::untouched).collect();
        }
        settings
    }

    /// The node can change while a call queues for the turn.
    fn check_again(&self) -> Result<(), AttachError> {
        let Selected { parent, device, .. } = &self.facts.selected;
        self.pod.ensure_is_at_its_path()?;
        guard::ensure_may_still_leave_host(
            self.locked.host,
            parent,
            device,
            self.pod,
            &self.request.selector,
        )
    }

    fn rename_for_the_move(&mut self, final_name: &DeviceName) -> Result<(), NotDone> {
        let name = match self.facts.name_scope {
            // Renaming before the move means that a name which is taken costs its users nothing.
            NameScope::Node => final_name.clone(),
            NameScope::Namespace if self.plan.moves || self.plan.sets_qos => {
                DeviceName::private(self.device.index)
            }
            NameScope::Namespace => return Ok(()),
        };
        if name == self.device.name {
            return Ok(());
        }

        let turn = names::turn_to_rename(&self.locked.lock)?;
        if turn.was_awaited && self.plan.moves {
            self.check_again()?;
        }
        let namespace = self.facts.selected.namespace(self.locked.host, self.pod);
        match names::rename(namespace, &mut self.device, &name) {
            Err(Error::NameTaken(_)) if name == *final_name => {
                Err(Obstacle::NameTaken(name).into())
            }
            result => Ok(result?),
        }
    }

    fn read_qos(&self) -> Result<Vec<PortQos>> {
        let (lock, roce_ports) = (&self.locked.lock, &self.facts.roce_ports);
        let namespace = self.facts.selected.namespace(self.locked.host, self.pod);
        let read = || qos::read(lock, namespace.sysfs()?, &self.device.name, roce_ports);

        // The connection manager can learn of a new device a moment later than uverbs.
        let ports = read()?;
        if self.request.qos.tos.is_some() && ports.iter().any(|port| port.tos.is_none()) {
            names::await_arrival(lock, namespace, self.device.index)?;
            return read();
        }
        Ok(ports)
    }

    /// Whichever of the pod's attachments is deleted last restores the device, so all their records
    /// need the same settings.
    fn write_records(&mut self, settings: &DeviceSettings) -> Result<()> {
        for record in self.plan.siblings.iter().chain([&self.plan.record]) {
            self.locked.save(&record.with_settings(settings))?;
        }
        Ok(())
    }

    fn set_traffic_class(&self, settings: &DeviceSettings) -> Result<()> {
        if self.request.qos == QosRequest::default() || !settings.sets_traffic_class() {
            return Ok(());
        }

        let sysfs = self
            .facts
            .selected
            .namespace(self.locked.host, self.pod)
            .sysfs()?;
        if qos::set_traffic_class(sysfs, &self.device.name, &settings.ports_in_pod())?
            == Change::Unsupported
        {
            warn!(
                "the traffic class is not applied: {} has no tc/<port>/traffic_class, which NVIDIA's \
                 own driver adds",
                settings.original.name
            );
        }
        Ok(())
    }

    /// A type of service that the network asks for has to be set. Losing the host's is only a warning.
    fn set_connection_settings(&self, settings: &DeviceSettings) -> Result<(), AttachError> {
        let (ports, requested) = (settings.ports_in_pod(), settings.requested.qos);
        match qos::set_connection_settings(&self.locked.lock, &self.device.name, &ports, requested)
        {
            Ok(Change::Made) => return Ok(()),
            Ok(Change::Unsupported) => {}
            Err(error) if error.is(Errno::ENODEV) => {}
            Err(error) => return Err(error.into()),
        }

        let host_name = &settings.original.name;
        if requested.tos.is_some() {
            return Err(AttachError::NoConnectionManager(host_name.clone()));
        }
        warn!(
            "{host_name} does not keep the host's type of service and RoCE mode, because the RDMA \
             connection manager no longer knows it"
        );
        Ok(())
    }

    /// Puts the device back as it was, and then the records.
    fn roll_back(&mut self) -> Result<()> {
        // A device that cannot be restored now still needs its record.
        let is_untouched = self.plan.record.role() == Role::Shared;
        if !is_untouched && !self.put_device_back()? {
            return Ok(());
        }

        let own = &self.plan.record;
        let mut before = self.facts.records.iter().map(|located| &located.record);
        match before.find(|record: &&Record| record.path == own.path) {
            Some(previous) => self.locked.save(previous)?,
            None => self.locked.remove(own)?,
        }
        for sibling in &self.plan.siblings {
            self.locked.save(sibling)?;
        }
        Ok(())
    }

    /// Returns false if the device is out of reach. The kernel is asked where it is, because a
    /// request can take effect and still end in an error.
    fn put_device_back(&self) -> Result<bool> {
        let (host, pod) = (self.locked.host, self.pod);

        let (namespace, mut device) = match locate_alone(host, pod, &self.plan.record)?.location {
            DeviceLocation::Pod(mut device) if self.plan.moves => {
                if moves::to_host(self.locked, pod, &mut device)?.is_none() {
                    return Ok(false);
                }
                (&host.namespace, device)
            }
            DeviceLocation::Pod(device) => (&pod.namespace, device),
            DeviceLocation::Host(device) => (&host.namespace, device),
            DeviceLocation::Elsewhere => return Ok(false),
            DeviceLocation::Gone => return Ok(true),
        };

        let mut settings = DeviceSettings::unchanged(self.before.clone());
        settings.requested.qos = self.request.qos;
        release::restore_for_good(self.locked, namespace, &mut device, &settings)?;
        Ok(true)
    }
}
