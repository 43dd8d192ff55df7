//! The subsystem's namespace mode.

use std::io;

use serde::Serialize;

use super::keys::{CMD_SYS_GET, NETNS_MODE};
use super::socket::Netlink;
use crate::error::Result;
use crate::kernel::netlink::attr::Attrs;

/// How RDMA devices relate to network namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NamespaceMode {
    /// Each device is in one namespace, and can move.
    Exclusive,
    /// Every namespace sees every device.
    Shared,
}

impl Netlink {
    /// The namespace mode, which is one for the whole node.
    pub fn mode(&self) -> Result<NamespaceMode> {
        self.get(
            format_args!("read the RDMA namespace mode"),
            CMD_SYS_GET,
            &[],
            decode,
        )
    }
}

pub(super) fn decode(attrs: Attrs<'_>) -> io::Result<NamespaceMode> {
    match attrs.required::<u8>(NETNS_MODE)? {
        0 => Ok(NamespaceMode::Exclusive),
        _ => Ok(NamespaceMode::Shared),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::netlink::captured::decoded;

    #[test]
    fn the_labs_mode_is_exclusive() {
        assert_eq!(decoded("mode", decode), [NamespaceMode::Exclusive]);
    }
}
