//! Takes one device through a pod's life: once with a DEL in time, and once with a namespace that
//! dies first.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant, SystemTime};

use nix::errno::Errno;
use serde_json::Value;

use super::inside;
use super::interface::{self, Interface};
use super::network::Network;
use super::peer::Meeting;
use super::plan::{self, TestPlan};
use super::runtime::{Call, TestAttachment};
use super::sandbox::{Sandbox, ensure_dead_ones_are_cleaned_up};
use super::setting::Setting;
use super::state::{DeviceSettings, VerbsFiles};
use super::steps::{Miss, Outcome, Results, Step, failed, milliseconds, not_tested, unfit};
use super::test_namespace::TestNamespace;
use super::undo::UndoFile;
use super::waiting::{despite_signals, is_interrupted};
use crate::{Device, Namespace, NodeDevice, Sysfs};

const SHARED: &str = "in shared mode nothing moves";
const NESTED: &str = "the kernel would return the device to the machine around this node";
/// The DSCP of most RoCE fabrics, and another for a device that has that one already.
const DSCPS: [u8; 2] = [26, 24];

struct Life<'a> {
    setting: &'a Setting<'a>,
    device: &'a NodeDevice,
    plan: TestPlan,
    before: DeviceSettings,
    verbs_before: VerbsFiles,
    undo: UndoFile,
}

/// An error is about the test itself, and comes while nothing is changed.
pub(super) fn run(
    setting: &Setting<'_>,
    device: &NodeDevice,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> Outcome<()> {
    let Some(mut undo) = UndoFile::claim(&plan::key_of(device))? else {
        return Err(unfit(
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
    if !setting.is_shared {
        ensure_no_move_hangs(results)?;
    }

    let device = &plan::look_again(&setting.context.node(), device)?;
    let mut life = Life {
        setting,
        device,
        plan: TestPlan::make(setting, device)?,
        before: DeviceSettings::read(&Namespace::current(), &device.name)?,
        verbs_before: VerbsFiles::of_others(device)?,
        undo,
    };
    let sandbox = Sandbox::new()?;
    results.note(Step::Free, Ok("nothing uses what the test takes".into()));

    if setting.is_shared {
        results.skip(
            &[Step::Isolation, Step::Settings, Step::DeadNamespace],
            SHARED,
        );
    } else if setting.is_nested {
        results.skip(&[Step::DeadNamespace], NESTED);
    }

    let has_lived = life.with_del_in_time(sandbox, meeting, results);
    if has_lived && results.of(Step::DeadNamespace).is_none() && !is_interrupted() {
        let outcome = life.with_dead_namespace(results);
        results.note(Step::DeadNamespace, outcome);
    }
    Ok(())
}

fn ensure_no_move_hangs(results: &mut Results) -> Outcome<()> {
    ensure_dead_ones_are_cleaned_up().inspect_err(|_| results.stops_the_run = true)
}

/// The address of the test's own interface, from the range that is kept for benchmarks. Several pairs
/// of nodes may be under test on one fabric.
fn test_address() -> Ipv4Addr {
    Ipv4Addr::new(198, 18, fastrand::u8(..), fastrand::u8(1..255))
}

impl Life<'_> {
    /// Our plugin alone, with a name and a class that the device does not have yet.
    fn own_network(&self) -> Network {
        let data_dir = self.setting.context.data_dir.as_deref();
        if self.setting.is_shared {
            return Network::of_test(self.device, "", None, data_dir);
        }

        let is_new =
            |dscp: &u8| self.before.is_roce && self.before.type_of_service != Some(dscp << 2);
        let name = format!("verify{}", self.plan.index);
        Network::of_test(self.device, &name, DSCPS.into_iter().find(is_new), data_dir)
    }

    /// If a chain takes the device's interface, that keeps its name, under which the kernel returns it.
    fn attachment_to(&self, network: Network) -> TestAttachment {
        let own_name = self.plan.links.first().map(|link| link.name.as_str());
        let ifname = self
            .plan
            .interface
            .as_ref()
            .map(Interface::name)
            .or(own_name);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();

        TestAttachment {
            network,
            cni_bin_dir: self.setting.cni_bin_dir.into(),
            container_id: format!("verify-{}-{}", self.plan.index, now.as_millis()),
            ifname: ifname.unwrap_or("net1").into(),
            result: Value::Null,
        }
    }

    /// Returns whether ADD and DEL both did their work.
    fn with_del_in_time(
        &mut self,
        sandbox: Sandbox,
        meeting: &mut Meeting<'_>,
        results: &mut Results,
    ) -> bool {
        let network = self
            .setting
            .network
            .as_ref()
            .map(|network| network.allocated(self.device));
        let mut attachment = self.attachment_to(network.unwrap_or_else(|| self.own_network()));

        let added = self
            .give_interface(&sandbox, test_address())
            .and_then(|()| self.add(&mut attachment, &sandbox));
        if let Ok(call) = &added {
            results.add = call.times;
        }
        if !results.note(Step::Add, added.map(|call| call.to_string())) {
            // The namespace's death does the same, only later.
            let _ = self.take_interface_back(&sandbox);
            return false;
        }
        if let Err(miss) = self.look_inside(&attachment, &sandbox, meeting, results) {
            results.note(Step::Isolation, Err(miss));
        }

        // This looks while the namespace lives, since its death would return the device anyway.
        let deleted = self.del(&attachment, Some(&sandbox));
        let outcome = self
            .take_interface_back(&sandbox)
            .and(deleted)
            .and_then(|call| {
                results.del = call.times;
                self.ensure_is_as_before(&attachment)?;
                Ok(format!("{call}; all is as before"))
            });
        results.note(Step::Del, outcome)
    }

    fn give_interface(&self, sandbox: &Sandbox, address: Ipv4Addr) -> Outcome<()> {
        let Some(interface) = &self.plan.interface else {
            return Ok(());
        };
        let remedy = "test it with your pods' own chain, through --network";
        match (interface.give_to(&sandbox.namespace()?, address), interface) {
            (Ok(()), _) => Ok(()),
            // A port of Open vSwitch is busy, and the lower of a passthru macvlan is full.
            (Err(error), Interface::StackedOn(lower))
                if error.is(Errno::EBUSY) || error.is(Errno::EINVAL) =>
            {
                let message = format!("its interface {} can carry no other", lower.name);
                Err(unfit(message, remedy))
            }
            (Err(error), _) => Err(failed(error, format!("see the kernel's log, or {remedy}"))),
        }
    }

    fn take_interface_back(&self, sandbox: &Sandbox) -> Outcome<()> {
        if let Some(interface) = &self.plan.interface {
            interface.take_back(&sandbox.namespace()?)?;
        }
        Ok(())
    }

    /// After a failure this sends the DEL, as a runtime does.
    fn add(&mut self, attachment: &mut TestAttachment, sandbox: &Sandbox) -> Outcome<Call> {
        self.undo.write(attachment)?;
        let added = attachment.add(&sandbox.path);
        self.undo.write(attachment)?;

        if added.is_err() {
            let _ = self.del(attachment, Some(sandbox));
        }
        added
    }

    /// A DEL that fails stays written down, for `rdmactl gc`.
    fn del(&mut self, attachment: &TestAttachment, sandbox: Option<&Sandbox>) -> Outcome<Call> {
        let call = attachment.del(sandbox.map(|sandbox| sandbox.path.as_path()))?;
        self.undo.clear()?;
        Ok(call)
    }

    fn look_inside(
        &self,
        attachment: &TestAttachment,
        sandbox: &Sandbox,
        meeting: &mut Meeting<'_>,
        results: &mut Results,
    ) -> Outcome<()> {
        let pod = sandbox.namespace()?;
        let Some(device) = pod.netlink()?.device(self.plan.index)? else {
            return Err(failed(
                "ADD succeeded, but the namespace lacks the device",
                WRONG_PLUGIN,
            ));
        };
        if !self.setting.is_shared {
            results.note(Step::Isolation, self.isolation(&pod, &device));
            let outcome = DeviceSettings::read(&pod, &device.name)
                .and_then(|now| now.ensure_follow(&attachment.network, &self.before));
            results.note(Step::Settings, outcome);
        }

        let has_ips = attachment.result.pointer("/ips/0").is_some();
        let host_sysfs = Sysfs::open("/sys")?;
        let place = TestNamespace {
            sandbox: (!self.plan.sends_from_host).then_some(sandbox),
            is_a_real_pod: false,
            device: &device.name,
            port: self.plan.port,
            expects_address: has_ips || self.plan.interface.is_some(),
            // In shared mode the kernel shows counters only to the host.
            counters: if self.setting.is_shared {
                &host_sysfs
            } else {
                pod.sysfs()?
            },
        };
        inside::run(self.setting, &place, meeting, results);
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

    /// Other plugins cannot undo all their changes without the namespace, so ours runs alone.
    fn with_dead_namespace(&mut self, results: &mut Results) -> Outcome {
        ensure_no_move_hangs(results)?;
        let device = plan::look_again(&self.setting.context.node(), self.device)?;
        if let Err(Miss::Unfit { .. }) = plan::ensure_is_unused(self.setting, &device) {
            return Err(not_tested("a pod, a claim or the host has begun to use it"));
        }

        let sandbox = Sandbox::new()?;
        let mut attachment = self.attachment_to(self.own_network());
        self.add(&mut attachment, &sandbox)?;

        drop(sandbox);
        let returned = self.await_return();
        let deleted = self.del(&attachment, None);
        let took = returned?;
        results.return_time = Some(took);

        deleted?;
        self.ensure_is_as_before(&attachment)?;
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
        Namespace::current().netlink()?.device(self.plan.index)
    }

    fn ensure_is_as_before(&self, attachment: &TestAttachment) -> Outcome<()> {
        let Some(device) = self.on_host()? else {
            return Err(failed(
                "DEL succeeded, but the host lacks the device",
                WRONG_PLUGIN,
            ));
        };
        DeviceSettings::read(&Namespace::current(), &device.name)?.ensure_equal(&self.before)?;

        let id = Some(&attachment.container_id);
        let records = self.setting.context.node().records();
        if records
            .iter()
            .any(|record| record.holder.container_id.as_ref() == id)
        {
            return Err(failed("DEL has left its record", "run `rdmactl gc`"));
        }
        self.ensure_has_its_interfaces()?;
        self.verbs_before.ensure_are_unchanged(self.setting.wait)
    }

    /// udev may be about to name a new IPoIB interface, so this waits.
    fn ensure_has_its_interfaces(&self) -> Outcome<()> {
        let Some(bus) = &self.device.bus_id else {
            return Ok(());
        };
        let host = Namespace::current();
        let mut missing = Vec::from_iter(self.plan.links.iter().map(|link| link.name.as_str()));

        let are_back = despite_signals(self.setting.wait, || {
            let links = interface::all_on(&host, bus)?;
            missing.retain(|name| links.iter().all(|link| link.name != *name));
            Outcome::Ok(missing.is_empty().then_some(()))
        })?;
        are_back.ok_or_else(|| {
            let message = format!("the host lacks the interface {}", missing.join(" and "));
            failed(message, "see `rdmactl list` for its name now")
        })
    }
}

const WRONG_PLUGIN: &str =
    "check with `rdmactl doctor` that the installed plugin is ours, and see `rdmactl events`";
