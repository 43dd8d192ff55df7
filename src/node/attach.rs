//! Makes a *direct* attachment: one without CNI. This is a thin layer on the plugin's own ADD.

use super::{DeviceRef, Node};
use crate::attach::{self, AttachError, AttachRequest, DeviceId, Selector};
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::state::attachment::Attachment;
use crate::survey::{Host, Pod};
use crate::types::device::{DeviceIndex, DeviceName};
use crate::types::pod::PodName;
use crate::types::qos::QosRequest;

/// What [`Node::attach`] does besides the move. Start from the default, which changes nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AttachOptions {
    /// The device's name in the namespace: letters, digits and `_ . -`.
    pub name: Option<DeviceName>,
    /// The type of service of RDMA CM connections on each RoCE port.
    pub type_of_service: Option<u8>,
    /// The traffic class, which only NVIDIA's own driver has.
    pub traffic_class: Option<u8>,
    /// Takes the device even if that cuts off its users on the host, such as storage or a subnet
    /// manager. A module that would hold the move for ever, as Lustre's does, still refuses it.
    pub force: bool,
    /// In shared mode, only records the attachment, instead of failing with [`Error::SharedMode`].
    pub allow_shared: bool,
    /// What messages, `rdmactl` and the metrics call the holder: a pod's or a job's name.
    pub pod: Option<String>,
    /// That pod's Kubernetes namespace.
    pub pod_namespace: Option<String>,
}

impl Node {
    /// Moves a device into a namespace as the plugin's ADD does: under its lock, with its guards
    /// and with a record. Returns the device's name there. A call that fails leaves the device as
    /// it was, and a repeated one finishes whatever is missing.
    ///
    /// Any thread that is in the host's network namespace may call this, and stays there. It needs
    /// root. It blocks while other devices move, and for 10 seconds on a dead pod's device.
    /// Warnings, such as of a host process that loses the device, go to the `log` crate.
    ///
    /// ```no_run
    /// use rdma_cni::{AttachOptions, DetachOptions, Netns, Node};
    ///
    /// let node = Node::default();
    /// let device = "0000:3b:00.2".parse()?;
    /// let mut options = AttachOptions::default();
    /// options.type_of_service = Some(96);
    ///
    /// let name = node.attach(&device, &Netns::open("/run/netns/job")?, &options)?;
    /// println!("the job has {name}");
    /// node.detach(&device, &DetachOptions::default())?;
    /// # Ok::<(), rdma_cni::Error>(())
    /// ```
    pub fn attach(
        &self,
        device: &DeviceRef,
        netns: &Netns,
        options: &AttachOptions,
    ) -> Result<DeviceName> {
        let request = attach_request(device, netns, options)?;

        let host = Host::open()?;
        if netns.inode() == host.id.inode {
            return Err(public_error(
                AttachError::PodIsHost(netns.path().into()),
                device,
            ));
        }
        if host.is_shared() && !options.allow_shared {
            return Err(Error::SharedMode);
        }

        let pod = Pod::of(netns.with_absolute_path()?)?;
        let attached = attach::attach(&host, &pod, &self.store, &request, &|_| Ok(()))
            .map_err(|failure| public_error(failure.error, device))?;
        Ok(attached.name)
    }

    /// Who would lose a device of the host's if it moved, in words: kernel modules, a fabric's
    /// manager, IPoIB interfaces that are in use, and each process that has it open. It is `None` if nobody would.
    pub fn users_on_host(&self, index: DeviceIndex) -> Result<Option<String>> {
        let host = Host::open()?;
        match host.namespace.netlink()?.device(index)? {
            Some(device) => attach::guard::users_in_words(&host, &device),
            None => Err(Error::NoDevice(format!("with index {index}"))),
        }
    }
}

fn attach_request(
    device: &DeviceRef,
    netns: &Netns,
    options: &AttachOptions,
) -> Result<AttachRequest> {
    if let Some(name) = &options.name {
        DeviceName::portable(name.as_str())?;
    }
    let (device_id, host_name) = match device.clone() {
        DeviceRef::Name(name) => (None, Some(name)),
        DeviceRef::Bus(bus) => (Some(DeviceId::Trusted(bus)), None),
    };

    Ok(AttachRequest {
        attachment: Attachment::direct(netns.inode(), device.to_string()),
        pod_name: PodName {
            namespace: options.pod_namespace.as_deref().map(PodName::bounded),
            name: options.pod.as_deref().map(PodName::bounded),
            uid: None,
        },
        selector: Selector {
            ifname: None,
            device_id,
            host_name,
            may_take_parent: false,
            may_evict: options.force,
        },
        name_in_pod: options.name.clone(),
        qos: QosRequest {
            tos: options.type_of_service,
            tc: options.traffic_class,
        },
    })
}

/// As `Error::from`, with the remedies that suit a caller who has no network to change.
pub(super) fn public_error(error: AttachError, wanted: &DeviceRef) -> Error {
    let remedy = match error {
        AttachError::UnknownDevice(_) => return wanted.not_found(),
        AttachError::UsedByHost { .. } => "; force it only if the host may lose them",
        AttachError::NoConnectionManager(_) => "; run modprobe rdma_cm",
        _ => "",
    };

    let mut error = error.into();
    if let Error::CannotAttach { message, .. } = &mut error {
        *message += remedy;
    }
    error
}
