//! Takes one device through a pod's life: once with a DEL in time, and once with a namespace that
//! dies first.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::inside;
use super::interface::SavedInterface;
use super::network::Network;
use super::peer::Meeting;
use super::plan::{TestPlan, test_address};
use super::runtime::TestAttachment;
use super::sandbox::Sandbox;
use super::setting::Setting;
use super::state::{DeviceSettings, VerbsFiles};
use super::steps::{Outcome, Results, Step, Times, failed, milliseconds, not_tested, progress};
use super::test_namespace::TestNamespace;
use super::undo::{Changes, UndoFile};
use super::waiting::{despite_signals, is_interrupted};
use crate::{Device, DeviceIndex, Namespace, NodeDevice, Sysfs};

const SHARED: &str = "in shared mode nothing moves";
/// The DSCP of most RoCE fabrics, and another for a device that has that one already.
const DSCPS: [u8; 2] = [26, 24];

struct Life<'a> {
    setting: &'a Setting<'a>,
    device: &'a NodeDevice,
    index: DeviceIndex,
    before: DeviceSettings,
    verbs_before: VerbsFiles,
    changes: Changes,
    /// The address of the interface that we lend.
    address: Option<Ipv4Addr>,
    is_left_down: bool,
}

/// An error is about the test itself, and comes while nothing is changed.
pub(super) fn run(
    setting: &Setting<'_>,
    device: &NodeDevice,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> Outcome<()> {
    let key = device
        .bus_id
        .as_ref()
        .map_or(device.name.as_str(), |bus| bus.as_str());
    let Some(mut undo) = UndoFile::claim(key)? else {
        return Err(failed(
            "another rdmactl verify is testing it",
            "wait for that to end",
        ));
    };
    if undo.read()?.is_some() {
        return Err(failed(
            "an earlier test of it is not undone",
            "run `rdmactl gc`",
        ));
    }

    // Other devices' tests may have taken minutes since the first look.
    let plan = TestPlan::make(setting, device)?;
    let mut life = Life::new(setting, device, plan, meeting)?;
    undo.write(&life.changes)?;
    results.note(Step::Free, Ok("nothing uses what the test takes".into()));
    if setting.is_shared {
        results.skip(
            &[Step::Isolation, Step::Settings, Step::DeadNamespace],
            SHARED,
        );
    }

    let has_lived = life.with_del_in_time(meeting, results);
    let mut restored = life.changes.restore_interfaces(setting.wait);
    let mut last_step = Step::Del;

    if setting.is_nested {
        let reason = "the kernel would return the device to the machine around this node";
        results.skip(&[Step::DeadNamespace], reason);
    } else if has_lived && restored.is_ok() && !setting.is_shared && !is_interrupted() {
        last_step = Step::DeadNamespace;
        // Other plugins cannot undo all their changes without the namespace, so ours runs alone.
        life.changes.attachment.network = own_network(
            setting,
            device,
            life.index,
            &life.before,
            &life.changes.interfaces,
        );
        undo.write(&life.changes)?;
        let outcome = life.with_dead_namespace(results);
        results.note(last_step, outcome);
        restored = life.changes.restore_interfaces(setting.wait);
    }

    if let Err(miss) = restored.and_then(|()| Ok(undo.clear()?)) {
        results.note(last_step, Err(miss));
    }
    Ok(())
}

/// Our plugin alone, with a name and a class that the device does not have yet.
fn own_network(
    setting: &Setting<'_>,
    device: &NodeDevice,
    index: DeviceIndex,
    before: &DeviceSettings,
    saved: &[SavedInterface],
) -> Network {
    let data_dir = setting.context.data_dir.as_deref();
    if setting.is_shared {
        return Network::of_test(device, "", None, data_dir, saved);
    }

    let is_new = |dscp: &u8| before.is_roce && before.type_of_service != Some(dscp << 2);
    let dscp = DSCPS.into_iter().find(is_new);
    Network::of_test(device, &format!("verify{index}"), dscp, data_dir, saved)
}

impl<'a> Life<'a> {
    fn new(
        setting: &'a Setting<'a>,
        device: &'a NodeDevice,
        plan: TestPlan,
        meeting: &Meeting<'_>,
    ) -> Outcome<Self> {
        let index = device
            .index
            .ok_or_else(|| not_tested("it is out of reach"))?;
        let before = DeviceSettings::read(&Namespace::current(), &device.name)?;

        let network = match &setting.network {
            Some(network) => network.allocated(device),
            None => own_network(setting, device, index, &before, &plan.interfaces),
        };
        let lent = plan.interfaces.first().filter(|_| plan.lends_interface);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();

        Ok(Self {
            setting,
            device,
            index,
            before,
            verbs_before: VerbsFiles::of_others(device)?,
            address: lent.map(|_| test_address(meeting.rail, meeting.is_client())),
            is_left_down: plan.is_left_down,
            changes: Changes {
                attachment: TestAttachment {
                    network,
                    cni_bin_dir: setting.cni_bin_dir.into(),
                    container_id: format!("verify-{index}-{}", now.as_millis()),
                    ifname: lent.map_or("net1".into(), |interface| interface.name.clone()),
                    result: Value::Null,
                },
                interfaces: plan.interfaces,
            },
        })
    }

    /// Returns whether ADD and DEL both did their work.
    fn with_del_in_time(&mut self, meeting: &mut Meeting<'_>, results: &mut Results) -> bool {
        progress(self.device, "ADD");
        let sandbox = match Sandbox::new() {
            Ok(sandbox) => sandbox,
            Err(miss) => return results.note(Step::Add, Err(miss)),
        };

        let added = self.add(&sandbox);
        results.add = added.clone().unwrap_or_default();
        if !results.note(Step::Add, added.map(describe)) {
            // A runtime does the same, and a plugin that was never reached may well fail.
            let _ = self.changes.attachment.del(Some(&sandbox.path));
            return false;
        }
        if let Err(miss) = self.look_inside(&sandbox, meeting, results) {
            results.note(Step::Isolation, Err(miss));
        }

        // This looks while the namespace lives, since its death would return the device anyway.
        progress(self.device, "DEL");
        let deleted = self.changes.attachment.del(Some(&sandbox.path));
        results.del = deleted.clone().unwrap_or_default();
        let outcome = deleted.and_then(|times| {
            self.ensure_is_as_before()?;
            Ok(format!("{}; all is as before", describe(times)))
        });
        results.note(Step::Del, outcome)
    }

    fn add(&mut self, sandbox: &Sandbox) -> Outcome<Times> {
        if let (Some(interface), Some(address)) = (self.changes.interfaces.first(), self.address) {
            interface.lend_to(&sandbox.namespace()?, address)?;
        }
        self.changes.attachment.result = Value::Null;
        self.changes.attachment.add(&sandbox.path)
    }

    fn look_inside(
        &self,
        sandbox: &Sandbox,
        meeting: &mut Meeting<'_>,
        results: &mut Results,
    ) -> Outcome<()> {
        let pod = sandbox.namespace()?;
        let Some(device) = pod.netlink()?.device(self.index)? else {
            return Err(failed(
                "ADD succeeded, but the namespace lacks the device",
                WRONG_PLUGIN,
            ));
        };
        if !self.setting.is_shared {
            results.note(Step::Isolation, self.isolation(&pod, &device));
            let network = &self.changes.attachment.network;
            let outcome = DeviceSettings::read(&pod, &device.name)
                .and_then(|now| now.ensure_follow(network, &self.before));
            results.note(Step::Settings, outcome);
        }

        let has_ips = self.changes.attachment.result.pointer("/ips/0").is_some();
        let host_sysfs = Sysfs::open("/sys")?;
        let place = TestNamespace {
            sandbox: Some(sandbox),
            device: &device.name,
            port: None,
            expects_address: has_ips || self.address.is_some(),
            is_left_down: self.is_left_down,
            // In shared mode the kernel shows counters only to the host.
            counters: if self.setting.is_shared {
                &host_sysfs
            } else {
                pod.sysfs()?
            },
        };
        inside::run(self.setting, &place, self.device, meeting, results);
        Ok(())
    }

    fn isolation(&self, pod: &Namespace, own: &Device) -> Outcome {
        for other in pod.netlink()?.devices()? {
            if other.index != own.index {
                let message = format!("the namespace also has {}", other.name);
                return Err(failed(
                    message,
                    "check which other plugin of the chain moves RDMA devices",
                ));
            }
        }
        if self.on_host()?.is_some() {
            return Err(failed("the host still has the device", WRONG_PLUGIN));
        }
        self.verbs_before.ensure_are_unchanged(self.setting.wait)?;
        Ok("only the namespace has it, and no other uverbsN has changed".into())
    }

    fn with_dead_namespace(&mut self, results: &mut Results) -> Outcome {
        progress(self.device, "a namespace that dies before its DEL");
        let sandbox = Sandbox::new()?;
        if let Err(miss) = self.add(&sandbox) {
            let _ = self.changes.attachment.del(Some(&sandbox.path));
            return Err(miss);
        }

        drop(sandbox);
        let returned = self.await_return();
        let deleted = self.changes.attachment.del(None);
        let took = returned?;
        results.return_time = Some(took);

        deleted?;
        self.ensure_is_as_before()?;
        let took = milliseconds(took.as_secs_f64());
        Ok(format!("back after {took}; all is as before"))
    }

    fn await_return(&self) -> Outcome<Duration> {
        let start = Instant::now();
        if despite_signals(self.setting.wait, || self.on_host())?.is_some() {
            return Ok(start.elapsed());
        }
        Err(failed(
            format!(
                "the kernel has not returned the device after {} s",
                self.setting.wait.as_secs()
            ),
            "see `rdmactl doctor` for a move that hangs, and run `rdmactl gc` once the device is back",
        ))
    }

    fn on_host(&self) -> crate::Result<Option<Device>> {
        Namespace::current().netlink()?.device(self.index)
    }

    fn ensure_is_as_before(&self) -> Outcome<()> {
        let Some(device) = self.on_host()? else {
            return Err(failed(
                "DEL succeeded, but the host lacks the device",
                WRONG_PLUGIN,
            ));
        };
        DeviceSettings::read(&Namespace::current(), &device.name)?.ensure_equal(&self.before)?;

        let id = Some(&self.changes.attachment.container_id);
        let records = self.setting.context.node().records();
        if records
            .iter()
            .any(|record| record.holder.container_id.as_ref() == id)
        {
            return Err(failed("DEL has left its record", "run `rdmactl gc`"));
        }
        self.verbs_before.ensure_are_unchanged(self.setting.wait)
    }
}

const WRONG_PLUGIN: &str =
    "check with `rdmactl doctor` that the installed plugin is ours, and see `rdmactl events`";

fn describe(times: Times) -> String {
    let call = milliseconds(times.call_seconds.unwrap_or_default());
    match times.move_seconds {
        Some(seconds) => format!(
            "the call took {call}, and its move {}",
            milliseconds(seconds)
        ),
        None => format!("the call took {call}"),
    }
}
