//! Which devices and which of their resources a filter selects, and whose each resource is.

use std::collections::BTreeSet;

use crate::pod::PodNetwork;
use crate::programs::ctl::context::{Context, Filter, PodFilter, successful};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::device::pods::Pods;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::cell;
use crate::programs::ctl::output::describe::{self, holder_name};
use crate::{BusId, DeviceIndex, Holder, NamespaceMode, Netlink, Netns, NodeDevice, Owner, Place};

/// Stands for the namespace of a pod that has only a claim and no namespace of its own. What the
/// host's processes own is not that pod's.
const NO_NETNS: u64 = 0;

pub(super) struct Scope<'a> {
    pub context: &'a Context,
    /// In shared mode a pod can use any device, so a pod filter selects the resources of this
    /// namespace's processes, and not devices.
    pub only_netns: Option<u64>,
    /// The bus devices that this pod has claimed.
    claimed: BTreeSet<BusId>,
    filter: Filter,
    is_shared: bool,
    host_netns: u64,
    pods: Pods,
}

impl<'a> Scope<'a> {
    pub fn new(
        context: &'a Context,
        device: Option<DeviceArgument>,
        pod: &PodFilter,
    ) -> Result<Self> {
        let mut scope = Self {
            context,
            only_netns: None,
            claimed: BTreeSet::new(),
            filter: Filter {
                device,
                pod: pod.clone(),
            },
            is_shared: context.host()?.netlink()?.mode()? == NamespaceMode::Shared,
            host_netns: Netns::current()?.inode(),
            pods: Pods::holding(&[]),
        };

        if scope.is_shared {
            if let Some(pod) = context.pod(pod)? {
                scope.only_netns = Some(match &pod.network {
                    PodNetwork::HostNetwork if !pod.is_the_host() => NO_NETNS,
                    _ => pod.netns()?.map_or(NO_NETNS, |netns| netns.inode()),
                });
                scope.claimed = pod.claimed;
            }
            scope.filter.pod = PodFilter::default();
            scope.pods = Pods::holding(&context.inventory()?.devices);
        }
        Ok(scope)
    }

    /// Puts one question to each device.
    pub fn ask_each<T>(
        &self,
        ask: impl Fn(&Netlink, DeviceIndex) -> crate::Result<T>,
    ) -> Result<Vec<(NodeDevice, T)>> {
        let ask_one = |namespace: &crate::Namespace, device: &NodeDevice| match device.index {
            Some(index) => ask(namespace.netlink()?, index),
            None => Err(crate::Error::NoDevice(device.name.to_string())),
        };
        Ok(successful(self.context.read_each(&self.filter, ask_one)?))
    }

    pub fn includes(&self, owner: &Owner) -> bool {
        self.only_netns.is_none() || self.only_netns == owner.netns
    }

    /// Whether a device is worth listing even if the pod has nothing open on it.
    pub fn is_attached_to(&self, device: &NodeDevice) -> bool {
        let mut namespaces = device.holders.iter().map(|holder| holder.netns);
        let is_claimed = device
            .bus_id
            .as_ref()
            .is_some_and(|bus| self.claimed.contains(bus));
        self.only_netns.is_none() || is_claimed || namespaces.any(|netns| netns == self.only_netns)
    }

    /// Without a process to go by, a resource is the pod's only if the whole device is.
    pub fn holder_of<'b>(&'b self, owner: &Owner, device: &'b NodeDevice) -> Option<&'b Holder> {
        match owner.netns {
            Some(netns) => self.pods.in_namespace(netns, device),
            None => device.holders.first().filter(|holder| !holder.shared),
        }
    }

    pub fn describe_owner(&self, owner: &Owner, device: &NodeDevice) -> String {
        match owner.netns {
            Some(netns) => self.describe_namespace(netns, device),
            None if owner.module.is_some() && device.place == Place::Host => "(host)".into(),
            None if self.is_shared => cell(None::<String>),
            None => describe::owner(device),
        }
    }

    pub fn describe_namespace(&self, netns: u64, device: &NodeDevice) -> String {
        match (self.pods.in_namespace(netns, device), &device.place) {
            (Some(holder), _) => holder_name(holder),
            (None, Place::Namespace { inode, .. }) if *inode == netns => describe::owner(device),
            _ if netns == self.host_netns => "(host)".into(),
            _ if netns == NO_NETNS => describe::owner(device),
            // This is how lsns and /proc name a namespace.
            _ => format!("net:[{netns}]"),
        }
    }
}
