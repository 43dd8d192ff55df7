//! RoCE quality of service, as a port has it and as a network asks for it.

use serde::{Deserialize, Serialize};

/// A type of service is a DSCP in its upper six bits, and ECN in the lower two.
pub(crate) const ECN_BITS: u8 = 2;
pub(crate) const MAX_DSCP: u8 = 63;

/// What a network asks for. `None` keeps the host's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct QosRequest {
    /// The type of service of RDMA CM connections.
    pub tos: Option<u8>,
    /// The traffic class, which NVIDIA's own driver forces on all traffic.
    pub tc: Option<u8>,
}

impl QosRequest {
    /// The class that the libraries are given.
    pub fn class(self) -> Option<u8> {
        self.tos.or(self.tc)
    }

    /// This request, with `earlier`'s values for what it leaves open.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            tos: self.tos.or(earlier.tos),
            tc: self.tc.or(earlier.tc),
        }
    }
}

/// One RoCE port's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortQos {
    pub port: u32,
    /// `None` when the connection manager does not know the device.
    pub tos: Option<u8>,
    pub roce_v1: bool,
    /// `None` when it is unset, or the driver has none.
    pub tc: Option<u8>,
}

impl PortQos {
    /// A port on which nobody has set anything.
    pub fn untouched(port: u32) -> Self {
        Self {
            port,
            tos: Some(0),
            roce_v1: false,
            tc: None,
        }
    }

    /// Whether the type of service and the RoCE mode are those that a move resets them to.
    pub fn has_default_connection_settings(&self) -> bool {
        self.tos.unwrap_or(0) == 0 && !self.roce_v1
    }
}
