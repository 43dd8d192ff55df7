//! One device, the two pods that compete for it, and the model of both.

use super::WORKERS;
use super::node::{self, GoPlugin};
use super::readers::{self, Expected};
use crate::fixture::*;

const SYSTEM_CALLS: [&str; 9] = [
    "sendto", "recvfrom", "write", "openat", "pwrite64", "close", "unlinkat", "statx", "fcntl",
];

/// A pod and its attachment.
struct Life {
    pod: Pod,
    call: Call,
    is_tuned: bool,
    by_go: bool,
    holds: bool,
}

pub struct Worker {
    number: usize,
    random: fastrand::Rng,
    lives: Vec<Life>,
    /// The pods that died, and whose DEL has not come yet.
    dead: Vec<Life>,

    /// The stand-in gives each device its own node GUID, whatever it is named.
    guid: String,
    index: u64,
    /// Whether a second device has taken the name that this one started with.
    name_is_taken: bool,
    /// Whether the upstream Go plugin has moved the device, which forgets the type of service.
    may_have_lost_its_tos: bool,
}

/// The node GUIDs of the devices in the calling thread's namespace.
fn guids() -> Vec<Value> {
    column(&attempt("rdma -j dev").ok().json(), "node_guid")
}

impl Worker {
    pub fn new(number: usize) -> Self {
        let mut worker = Self {
            number,
            random: fastrand::Rng::with_seed(number as u64),
            lives: Vec::new(),
            dead: Vec::new(),
            guid: String::new(),
            index: 0,
            name_is_taken: false,
            may_have_lost_its_tos: false,
        };
        worker.note_new_device();
        worker.lives = vec![worker.begin_life(0), worker.begin_life(1)];
        worker
    }

    fn first_name(&self) -> String {
        format!("mlx5_{}", self.number)
    }

    fn host_name(&self) -> String {
        if self.name_is_taken {
            format!("ibdev{}", self.index)
        } else {
            self.first_name()
        }
    }

    fn note_new_device(&mut self) {
        let name = self.first_name();
        let netlink = rdma_cni::Namespace::current();
        let device = netlink
            .netlink()
            .unwrap()
            .device_named(&name.parse().unwrap())
            .unwrap();

        self.index = device.unwrap().index.0.into();
        self.guid = read(&format!("/sys/class/infiniband/{name}/node_guid"));
        self.name_is_taken = false;
        self.may_have_lost_its_tos = false;
    }

    /// Each pod takes over the name and path of the one before it.
    fn begin_life(&mut self, slot: usize) -> Life {
        let pod = Pod::new(&format!("w{}p{slot}", self.number));
        let mut call = pod.wants(self.number);

        let is_tuned = self.random.bool();
        if is_tuned {
            call = call.with(tuned("r{container}"));
        }
        if self.random.bool() {
            call = call.with(json!({"dataDir": node::SECOND_DATA_DIR}));
        }
        Life {
            pod,
            call,
            is_tuned,
            by_go: false,
            holds: false,
        }
    }

    fn holder(&self) -> Option<&Life> {
        self.lives.iter().find(|life| life.holds)
    }

    pub fn step(&mut self, step: usize) {
        let slot = self.random.usize(..2);
        let action = self.random.u8(..24);
        println!(
            "worker {} step {step}: action {action} on {}",
            self.number,
            &self.lives[slot].pod.id[..12]
        );

        match action {
            0..5 => self.add(slot),
            5 => self.race(),
            6..8 => self.del(slot),
            8 => self.check(slot),
            9..12 => self.kill(slot),
            12..14 => self.replace_pod(slot),
            14 => self.replace_pod_under_go(slot),
            15..17 => self.late_del(),
            17 => node::collect_garbage(&mut self.random),
            18 if self.lives[slot].holds => node::while_held(self.number, || self.del(slot)),
            18 => node::while_held(self.number, || self.add(slot)),
            19 => node::delete_the_run_directory(),
            20 if self.can_lose_its_name() => self.take_its_name(),
            20 => self.rebind(),
            _ => self.read(),
        }

        for life in &self.lives {
            let expected = Vec::from_iter(life.holds.then_some(self.guid.as_str()));
            assert_eq!(life.pod.inside(guids), expected, "in {}", life.pod.name);
        }
    }

    fn add(&mut self, slot: usize) {
        let add = self.lives[slot].call.add();
        let rival = &self.lives[1 - slot];
        if rival.holds {
            return add.fails(107, &[&rival.pod.id]);
        }

        add.ok();
        let life = &mut self.lives[slot];
        life.holds = true;
        if life.is_tuned {
            let name = format!("r{}", &life.pod.id[..12]);
            assert_eq!(life.pod.devices(), [name.as_str()]);
            assert_eq!(node::type_of_service(&name), 96);
        }
    }

    /// Both pods ask at once, and exactly one gets the device.
    fn race(&mut self) {
        let holder_before = self.lives.iter().position(|life| life.holds);
        let calls: Vec<_> = self
            .lives
            .iter()
            .map(|life| life.call.start("ADD"))
            .collect();

        for (life, call) in self.lives.iter_mut().zip(calls) {
            let add = finish(call);
            life.holds = add.exit == Some(0);
            if !life.holds {
                add.fails(107, &[]);
            }
        }
        assert_ne!(self.lives[0].holds, self.lives[1].holds);
        assert!(holder_before.is_none_or(|slot| self.lives[slot].holds));
    }

    fn del(&mut self, slot: usize) {
        self.lives[slot].call.del().ok();
        let held = std::mem::replace(&mut self.lives[slot].holds, false);

        if held {
            self.assert_device_is_restored();
        }
    }

    fn check(&self, slot: usize) {
        let life = &self.lives[slot];
        let check = life.call.check();
        assert_eq!(check.exit == Some(0), life.holds, "{check:?}");
    }

    /// A killed call may or may not have done its work, but no more than that.
    fn kill(&mut self, slot: usize) {
        let adds = self.random.bool();
        let system_call = self.random.choice(SYSTEM_CALLS).unwrap();
        let is_taken = self.lives[1 - slot].holds;

        let life = &mut self.lives[slot];
        life.call.kill_at(
            if adds { "ADD" } else { "DEL" },
            system_call,
            self.random.usize(1..9),
        );
        if !is_taken && adds != life.holds {
            life.holds = !life.pod.inside(guids).is_empty();
        }
    }

    /// The pod dies without a DEL.
    fn replace_pod(&mut self, slot: usize) {
        self.lives[slot].pod.delete();
        let next = self.begin_life(slot);
        self.dead
            .push(std::mem::replace(&mut self.lives[slot], next));
    }

    /// As `replace_pod`, and a Go plugin gives the new pod the device if that is free.
    fn replace_pod_under_go(&mut self, slot: usize) {
        self.replace_pod(slot);
        // A Go plugin cannot put back a name that has been taken.
        if self.holder().is_some() || self.name_is_taken {
            return;
        }
        self.await_rest();

        let plugin = if self.random.bool() {
            GoPlugin::Upstream
        } else {
            GoPlugin::Fork
        };
        self.may_have_lost_its_tos |= plugin == GoPlugin::Upstream;
        let life = &mut self.lives[slot];
        node::attach_as_go(plugin, &life.pod, self.number);

        life.call = life.pod.wants(self.number);
        life.is_tuned = false;
        life.by_go = true;
        life.holds = true;
    }

    fn late_del(&mut self) {
        if !self.dead.is_empty() {
            let life = self.dead.swap_remove(self.random.usize(..self.dead.len()));
            life.call.del().ok();
        }
    }

    fn can_lose_its_name(&self) -> bool {
        !self.name_is_taken && self.holder().is_some_and(|life| life.is_tuned)
    }

    /// A device on another function registers under the name that ours has left free.
    fn take_its_name(&mut self) {
        add_adapter(&format!(
            "name={} pci={}",
            self.first_name(),
            pci(WORKERS + self.number)
        ));
        self.name_is_taken = true;
    }

    fn rebind(&mut self) {
        // The new device is to have the first name again.
        if self.name_is_taken {
            remove_device(WORKERS + self.number);
        }

        // A Go record cannot tell a device from its successor, so those go in between.
        let go_records = self
            .lives
            .iter()
            .chain(&self.dead)
            .filter(|life| life.by_go);
        node::rebind(self.number, || {
            for life in go_records {
                life.call.del().ok();
            }
        });

        self.note_new_device();
        for life in &mut self.lives {
            life.holds = false;
        }
    }

    /// Waits until a dead pod's device has come back, and has its verbs device.
    fn await_rest(&self) {
        if self.holder().is_some() {
            return;
        }
        let function = format!("/sys/bus/pci/devices/{}", pci(self.number));
        eventually("the device is on the host", || {
            !entries(&format!("{function}/infiniband")).is_empty()
                && !entries(&format!("{function}/infiniband_verbs")).is_empty()
        });
    }

    fn read(&mut self) {
        self.await_rest();
        let reader = self.random.choice([
            readers::assert_list_agrees,
            readers::assert_metrics_agree,
            readers::assert_cdi_agrees,
        ]);

        // While a pod has the device, its record may still have the name that has been taken.
        let names = [self.host_name(), self.first_name()];
        let holder = self.holder().map(|life| &life.pod);
        let right_names = if holder.is_some() {
            &names[..]
        } else {
            &names[..1]
        };

        reader.unwrap()(&Expected {
            bus_id: pci(self.number),
            host_names: right_names.iter().map(String::as_str).collect(),
            holder,
        });
    }

    pub fn delete_every_attachment(&mut self) {
        for life in self.lives.iter().chain(&self.dead) {
            life.call.del().ok();
        }
    }

    pub fn names_on_host(&self) -> Vec<String> {
        let mut names = vec![self.host_name(), self.first_name()];
        names.dedup();
        names
    }

    pub fn assert_device_is_restored(&self) {
        let name = self.host_name();
        assert_eq!(
            read(&format!("/sys/class/infiniband/{name}/node_guid")),
            self.guid
        );

        let tos = node::type_of_service(&name);
        assert!(
            tos == 106 || (tos == 0 && self.may_have_lost_its_tos),
            "{name} has {tos}"
        );
        assert_eq!(read(&tc_file(&name, 1)), "", "the traffic class of {name}");
    }
}
