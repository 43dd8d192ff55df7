//! What `doctor` and `verify` say of a device that has no node GUID.

use crate::LinkLayer;

pub const FAULT: &str = "node GUID that is all zeros or all ones";

pub fn remedy(link_layer: LinkLayer) -> &'static str {
    match link_layer {
        LinkLayer::Ethernet => {
            "RDMA CM fails without one: set an Ethernet VF's MAC address, then unbind and rebind its driver"
        }
        LinkLayer::InfiniBand => {
            "RDMA CM fails without one: for an InfiniBand VF run `ip link set PF vf N node_guid GUID`, \
             then unbind and rebind its driver"
        }
    }
}
