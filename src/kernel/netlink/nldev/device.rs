//! Listing, moving and renaming devices.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use netlink_packet_core::DefaultNla;
use nix::errno::Errno;

use super::keys::*;
use super::socket::Netlink;
use super::system::NamespaceMode;
use crate::error::{Error, Result, Unless};
use crate::kernel::netlink::attr::Attrs;
use crate::kernel::netlink::message::Expect;
use crate::kernel::netns::Netns;
use crate::types::device::{DeviceIndex, DeviceName, Guid};

const DUMP_ATTEMPTS: usize = 5;
const DEVICE_TYPE_SMI: u8 = 1;

/// An RDMA device, as netlink describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// What requests name it by.
    pub index: DeviceIndex,
    /// Its current name.
    pub name: DeviceName,
    /// Its node GUID, which is zero on a VF that was given no MAC address.
    pub node_guid: Guid,
    /// Its highest port number.
    pub last_port: u32,
    /// Its first port's protocol: `ib`, `roce`, `iw`, `opa` or `usnic`.
    pub protocol: Option<String>,
    /// Whether it only manages the subnet (an SMI device), and carries no data.
    pub is_management: bool,
    /// The name of the device that this one is a sub-device of.
    pub sub_device_of: Option<DeviceName>,
}

/// Where a device's name has to be unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameScope {
    Node,
    /// From Linux 7.3. Devices in different namespaces that have one name are *twins*.
    Namespace,
}

impl Device {
    /// The protocol is only the first port's, and mlx4 can run one port of each kind.
    pub(crate) fn may_have_ipoib(&self) -> bool {
        self.protocol.as_deref() == Some("ib") || self.last_port > 1
    }
}

impl Netlink {
    /// The devices in this socket's namespace, by index.
    ///
    /// A dump skips or repeats a device when another one moves meanwhile, and the kernel does not
    /// say so. This dumps until two agree, five times at most.
    pub fn devices(&self) -> Result<Vec<Device>> {
        let mut devices = self.dump_devices()?;
        for _ in 1..DUMP_ATTEMPTS {
            let again = self.dump_devices()?;
            if again == devices {
                break;
            }
            devices = again;
        }

        devices.dedup_by_key(|device| device.index);
        Ok(devices)
    }

    fn dump_devices(&self) -> Result<Vec<Device>> {
        self.dump(format_args!("list RDMA devices"), CMD_GET, &[], decode)
    }

    /// The device with this index. It is `None` if the device is elsewhere or gone, and for most of
    /// a move: a device that is arriving is found a moment before it can be used.
    pub fn device(&self, index: DeviceIndex) -> Result<Option<Device>> {
        let purpose = format_args!("look up RDMA device {index}");
        self.get(purpose, CMD_GET, &[DEV_INDEX.number(index.0)], decode)
            .unless(Errno::EINVAL)
    }

    /// The device with this name. This costs a dump, so keep the index.
    pub fn device_named(&self, name: &DeviceName) -> Result<Option<Device>> {
        let mut first_dump = self.dump_devices()?.into_iter();
        if let Some(device) = first_dump.find(|device| device.name == *name) {
            return Ok(Some(device));
        }

        // One dump can skip a device, so it takes two that agree to show that there is none.
        let mut devices = self.devices()?.into_iter();
        Ok(devices.find(|device| device.name == *name))
    }

    /// Renames a device. A name is unique on the node, or from Linux 7.3 in its namespace.
    pub fn rename(&self, index: DeviceIndex, name: &DeviceName) -> Result<()> {
        let purpose = format_args!("rename RDMA device {index} to {name}");
        match self.set(purpose, &rename_request(index, name)) {
            Err(error) if error.is(Errno::EEXIST) => Err(Error::NameTaken(name.to_string())),
            result => result,
        }
    }

    /// Finds out how this kernel treats names, since vendors backport that. It changes nothing.
    ///
    /// This asks for a move to a descriptor that cannot exist. A kernel that has names for each
    /// namespace explains its refusal, and the others do not. A request with a name would tell them
    /// apart too, but as a rename, which locks the kernel's list of devices.
    pub(crate) fn name_scope(&self, device: &Device) -> Result<NameScope> {
        let purpose = format_args!("find out where the name {} must be unique", device.name);
        let request = move_request(device.index, -1);

        if self.explains_refusal(purpose, &request, Errno::EBADF)? {
            Ok(NameScope::Namespace)
        } else {
            Ok(NameScope::Node)
        }
    }

    /// Waits until a device that is arriving can be used, and returns it. It is `None` if the device
    /// has left again, or is not registered yet, so that the caller has to try later.
    ///
    /// The kernel first lets such a device be looked up by its index. Then it registers the device,
    /// and tells uverbs, the connection manager and IPoIB of it. A rename waits for them, but
    /// only once the device is registered. This one asks for the name that the device has.
    pub(crate) fn await_arrival(&self, index: DeviceIndex) -> Result<Option<Device>> {
        let Some(device) = self.device(index)? else {
            return Ok(None);
        };
        // A device is in no dump until it is registered. The verbs device is cheaper to ask for.
        if !self.has_verbs_device(&device)? && self.device_named(&device.name)?.is_none() {
            return Ok(None);
        }

        let renamed = self.rename(index, &device.name).unless(Errno::EINVAL)?;
        Ok(renamed.map(|()| device))
    }

    pub(crate) fn has_verbs_device(&self, device: &Device) -> Result<bool> {
        // The kernel runs modprobe when it finds no verbs device, and a management device has none.
        if device.is_management {
            return Ok(false);
        }
        let verbs_name = self.verbs_name(device.index).unless(Errno::EINVAL)?;
        Ok(verbs_name.flatten().is_some())
    }

    /// Moves a device. The calling thread must be in this socket's namespace, or the kernel says
    /// ENODEV.
    pub(crate) fn send_move(&self, device: &Device, to: &Netns) -> Result<()> {
        let request = move_request(device.index, to.as_fd().as_raw_fd());
        let purpose = format_args!(
            "move RDMA device {} to {}",
            device.name,
            to.path().display()
        );

        match self.set(purpose, &request) {
            // The kernel has one error number for both of these causes.
            Err(error) if error.is(Errno::EOPNOTSUPP) => match self.mode()? {
                NamespaceMode::Shared => Err(Error::SharedMode),
                NamespaceMode::Exclusive => Err(Error::Immovable(device.name.to_string())),
            },
            result => result,
        }
    }

    pub(crate) fn delete_sub_device(&self, device: &Device) -> Result<()> {
        let purpose = format_args!("delete the sub-device {}", device.name);
        let request = [DEV_INDEX.number(device.index.0)];
        self.request(purpose, CMD_DELDEV, Expect::Ack, &request, |_| Ok(()))?;
        Ok(())
    }

    /// The device's `uverbsN`, if it has one.
    pub(crate) fn verbs_name(&self, index: DeviceIndex) -> Result<Option<String>> {
        self.char_device_name(index, "uverbs", None)
    }

    /// The name of the device's `uverbs`, or of a port's `umad` or `issm`, if it has one.
    pub(crate) fn char_device_name(
        &self,
        index: DeviceIndex,
        kind: &str,
        port: Option<u32>,
    ) -> Result<Option<String>> {
        let mut request = vec![DEV_INDEX.number(index.0), CHARDEV_TYPE.text(kind)];
        request.extend(port.map(|port| PORT_INDEX.number(port)));
        let purpose = format_args!("find the {kind} device of RDMA device {index}");

        match self.get(purpose, CMD_GET_CHARDEV, &request, |attrs| {
            attrs.required(CHARDEV_NAME)
        }) {
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::EOPNOTSUPP) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The index of a port's interface, which the kernel gives only if that is in this namespace.
    pub(crate) fn port_interface(&self, index: DeviceIndex, port: u32) -> Result<Option<u32>> {
        let request = [DEV_INDEX.number(index.0), PORT_INDEX.number(port)];
        let purpose = format_args!("look up port {port} of RDMA device {index}");

        match self.get(purpose, CMD_PORT_GET, &request, |attrs| {
            attrs.optional(NDEV_INDEX)
        }) {
            // The device has left this namespace.
            Err(error) if error.is(Errno::EINVAL) => Ok(None),
            result => result,
        }
    }
}

// These are two requests because before Linux 7.3 one that holds both renames, does not move, and
// reports success.
fn move_request(index: DeviceIndex, namespace_fd: i32) -> [DefaultNla; 2] {
    [
        DEV_INDEX.number(index.0),
        NET_NS_FD.number(namespace_fd.cast_unsigned()),
    ]
}

fn rename_request(index: DeviceIndex, name: &DeviceName) -> [DefaultNla; 2] {
    [DEV_INDEX.number(index.0), DEV_NAME.text(name.as_str())]
}

pub(super) fn decode(attrs: Attrs<'_>) -> io::Result<Device> {
    let parent_name: Option<String> = attrs.optional(PARENT_NAME)?;

    Ok(Device {
        index: DeviceIndex(attrs.required(DEV_INDEX)?),
        name: DeviceName::from_kernel(&attrs.required::<String>(DEV_NAME)?),
        node_guid: Guid(attrs.required(NODE_GUID)?),
        last_port: attrs.required(PORT_INDEX)?,
        protocol: attrs.optional(DEV_PROTOCOL)?,
        is_management: attrs.optional(DEV_TYPE)? == Some(DEVICE_TYPE_SMI),
        sub_device_of: parent_name.as_deref().map(DeviceName::from_kernel),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::netlink::attr::body;
    use crate::kernel::netlink::captured::{decoded, payloads, sent};
    use crate::kernel::netlink::message::encode;

    #[test]
    fn changes_are_the_bytes_that_the_kernel_acknowledged() {
        let bytes = |request: [DefaultNla; 2]| {
            encode(CMD_SET, Expect::Ack, 1, &body(&[], &request).unwrap()).unwrap()
        };
        assert_eq!(bytes(move_request(DeviceIndex(0), 3)), sent("move"));
        assert_eq!(
            bytes(rename_request(DeviceIndex(0), &"rail1".parse().unwrap())),
            sent("rename")
        );
    }

    #[test]
    fn a_dump_tells_data_devices_from_management_devices() {
        let devices = decoded("devices", decode);
        let seen: Vec<_> = devices
            .iter()
            .map(|d| {
                (
                    d.name.as_str(),
                    d.last_port,
                    d.protocol.as_deref(),
                    d.is_management,
                )
            })
            .collect();
        let (roce, ib) = (Some("roce"), Some("ib"));
        assert_eq!(
            seen,
            [
                ("mlx5_0", 1, roce, false),
                ("smi1", 4, ib, true),
                ("rxe0", 1, roce, false),
                ("ib0", 1, ib, false)
            ]
        );
        assert_eq!(devices[0].node_guid.to_string(), "0200:0000:0000:0100");
    }

    #[test]
    fn an_error_names_the_attribute() {
        let error = decode(Attrs::new(&payloads("port")[0]).unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "NODE_GUID is missing");
    }
}
