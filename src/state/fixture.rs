//! Devices and records for the table tests.
//!
//! Unless a test says otherwise, a record is ours and is of `mlx5_0`, index 1, which we moved to
//! interface `net1` of the container `c1`.

use std::time::{Duration, SystemTime};

use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::state::attachment::Attachment;
use crate::state::record::{DeviceSettings, DeviceState, Identity, Origin, Record, Role};
use crate::types::device::{DeviceIndex, DeviceName, Guid};
use crate::types::pod::PodName;
use crate::types::qos::{PortQos, QosRequest};

pub const HOST_NETNS: NetnsId = NetnsId {
    inode: 1,
    cookie: Some(1),
    loopback: None,
};
pub const POD_NETNS: NetnsId = NetnsId {
    inode: 2,
    cookie: Some(2),
    loopback: None,
};

pub fn name(text: &str) -> DeviceName {
    text.parse().unwrap()
}

pub fn device(current_name: &str) -> Device {
    Device {
        index: DeviceIndex(1),
        name: name(current_name),
        node_guid: Guid(1),
        last_port: 1,
        protocol: Some("roce".into()),
        is_management: false,
        sub_device_of: None,
    }
}

pub fn port(tos: Option<u8>) -> PortQos {
    PortQos {
        port: 1,
        tos,
        roce_v1: false,
        tc: None,
    }
}

pub fn attachment(container_id: &str, ifname: &str) -> Attachment {
    Attachment {
        network: "rail".into(),
        container_id: container_id.into(),
        ifname: ifname.into(),
    }
}

pub fn record() -> Record {
    record_of("c1", "net1")
}

pub fn record_of(container_id: &str, ifname: &str) -> Record {
    let attachment = attachment(container_id, ifname);

    Record {
        path: attachment.file_name().into(),
        written: SystemTime::UNIX_EPOCH + Duration::from_secs(100),
        parent: "0000:00:10.0".parse().ok().into(),
        settings: DeviceSettings::unchanged(DeviceState {
            name: name("mlx5_0"),
            ports: vec![port(Some(0))],
            interfaces: Default::default(),
        }),
        origin: Origin::Ours(Box::new(Identity {
            attachment,
            pod: PodName::default(),
            boot_id: "boot".into(),
            netns_path: "/run/netns/pod".into(),
            netns: POD_NETNS,
            host_netns: Some(HOST_NETNS),
            index: DeviceIndex(1),
            role: Role::Moved,
            sequence: None,
        })),
    }
}

impl Record {
    fn with_identity(mut self, change: impl FnOnce(&mut Identity)) -> Self {
        let Origin::Ours(identity) = &mut self.origin else {
            panic!("the record is not ours")
        };
        change(identity);
        self
    }

    pub(crate) fn with_role(self, role: Role) -> Self {
        self.with_identity(|identity| identity.role = role)
    }

    pub(crate) fn with_sequence(self, sequence: u32) -> Self {
        self.with_identity(|identity| identity.sequence = Some(sequence))
    }

    pub(crate) fn without_cookie(self) -> Self {
        self.with_identity(|identity| identity.netns.cookie = None)
    }

    pub(crate) fn of_device(mut self, index: u32, host_name: &str) -> Self {
        self.settings.original.name = name(host_name);
        self.with_identity(|identity| identity.index = DeviceIndex(index))
    }

    /// As the upstream Go plugin writes it, without QoS.
    pub(crate) fn by_go(mut self) -> Self {
        self.origin = Origin::Go;
        self.settings.original.ports.clear();
        self
    }

    pub(crate) fn damaged(mut self) -> Self {
        self.origin = Origin::Damaged(DeviceIndex(1));
        self.settings.original.ports.clear();
        self
    }

    pub(crate) fn renamed(mut self, name_in_pod: &str) -> Self {
        self.settings.requested.name_in_pod = name(name_in_pod);
        self
    }

    pub(crate) fn with_qos(mut self, tos: Option<u8>, tc: Option<u8>) -> Self {
        self.settings.requested.qos = QosRequest { tos, tc };
        self
    }

    pub(crate) fn with_host_tos(mut self, tos: u8) -> Self {
        self.settings.original.ports = vec![port(Some(tos))];
        self
    }

    pub(crate) fn older(mut self) -> Self {
        self.written -= Duration::from_secs(10);
        self
    }

    pub(crate) fn newer(mut self) -> Self {
        self.written += Duration::from_secs(10);
        self
    }

    pub(crate) fn of_an_earlier_boot(self) -> Self {
        self.with_identity(|identity| identity.boot_id = "earlier".into())
    }
}
