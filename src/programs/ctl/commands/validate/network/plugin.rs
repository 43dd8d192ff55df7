//! One plugin of a network, and where the network comes from.

use crate::programs::plugin::config::Netconf;
use crate::types::bus::BusId;

/// Where a network comes from, which decides what is added to it before the plugin sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkOrigin {
    /// A file that a runtime loads as it is.
    File,
    /// A NetworkAttachmentDefinition, whose name multus gives a network that has none.
    WithoutResource,
    /// One that names a resource, so that multus also gives each plugin a `deviceID`.
    WithResource,
    /// Any other object. It may add a name and a `deviceID`, or it may not.
    Unknown,
}

/// One plugin of a network.
pub(super) struct ChainEntry<'a> {
    /// Its `type`.
    pub kind: String,
    pub netconf: Netconf<'a>,
}

impl ChainEntry<'_> {
    pub(super) fn has(&self, key: &str) -> bool {
        matches!(self.netconf.0.raw(key), Ok(Some(_)))
    }

    pub(super) fn has_bus_id(&self) -> bool {
        self.has("deviceID") || self.has("pciBusID")
    }

    pub(super) fn bus_id(&self, key: &str) -> Option<BusId> {
        self.netconf.0.text(key).ok()??.parse().ok()
    }

    pub(super) fn is_ours(&self) -> bool {
        is_our_type(&self.kind)
    }
}

/// A type that only resembles ours counts too, so that the mistake is reported.
pub fn is_our_type(kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    let is_a_slip = kind.len() < 8 && strsim::osa_distance(&kind, "rdma") <= 1;
    is_a_slip || matches!(kind.as_str(), "rdma-cni" | "rdma_cni")
}
