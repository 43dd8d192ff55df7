//! One call of the plugin.

use super::config::{ConfigError, Environment, Netconf, SpecVersion};
use super::error::CniError;
use crate::attach::AttachError;
use crate::kernel::netns::Netns;
use crate::state::attachment::Attachment;
use crate::survey::{Host, Pod};

/// The caller's input. Each verb asks only for what it needs, so that a key which only ADD reads
/// cannot fail a DEL.
pub(super) struct Call<'a> {
    pub environment: Environment<'a>,
    pub netconf: Netconf<'a>,
    pub version: SpecVersion,
}

impl Call<'_> {
    pub fn attachment(&self) -> Result<Attachment, ConfigError> {
        Ok(Attachment {
            container_id: self.environment.container_id()?,
            ifname: self.environment.ifname()?,
            network: self.netconf.network()?,
        })
    }

    /// Opens the pod's namespace before it asks the RDMA subsystem anything, so that a bad path is
    /// refused in the same way on any node.
    pub fn open_host_and_pod(&self) -> Result<(Host, Pod), CniError> {
        let path = self.environment.netns()?;
        let netns = Netns::open(&path)?;
        if netns.inode() == Netns::current()?.inode() && !self.environment.allows_own_netns() {
            return Err(AttachError::PodIsHost(path).into());
        }

        Ok((Host::open()?, Pod::of(netns)?))
    }
}
