//! Which pod a resource belongs to. In shared mode only its owner's process can tell.

use std::collections::{BTreeMap, HashMap};

use crate::{Counters, Holder, NodeDevice, Owner};

/// The node's pods, by the inode numbers of their network namespaces.
pub struct Pods(HashMap<u64, Holder>);

impl Pods {
    pub fn holding(devices: &[NodeDevice]) -> Self {
        let mut pods = HashMap::new();
        for holder in devices.iter().flat_map(|device| &device.holders) {
            if let Some(netns) = holder.netns {
                pods.entry(netns).or_insert(holder.clone());
            }
        }
        Self(pods)
    }

    /// The attachment of the pod whose namespace this is. A pod can open a shared device that it
    /// is not attached to, and is then known by another device's attachment.
    pub fn in_namespace<'a>(&'a self, netns: u64, device: &'a NodeDevice) -> Option<&'a Holder> {
        let mut own = device.holders.iter();
        own.find(|holder| holder.netns == Some(netns))
            .or(self.0.get(&netns))
    }
}

/// How many resources of each kind the processes in each network namespace own.
pub fn counts_by_namespace(owners: &BTreeMap<String, Vec<Owner>>) -> BTreeMap<u64, Counters> {
    let none_of_each = || owners.keys().map(|kind| (kind.clone(), 0)).collect();
    let mut by_namespace: BTreeMap<u64, Counters> = BTreeMap::new();

    for (kind, owners) in owners {
        for netns in owners.iter().filter_map(|owner| owner.netns) {
            let counts = by_namespace.entry(netns).or_insert_with(none_of_each);
            *counts.entry(kind.clone()).or_default() += 1;
        }
    }
    by_namespace
}
