//! Where a device is tested, and what a program there sends from.

use std::net::IpAddr;
use std::process::Command;

use super::sandbox::Sandbox;
use super::steps::Outcome;
use crate::programs::ctl::commands::helper;
use crate::{DeviceName, Gid, Port, Sysfs};

pub(super) struct TestNamespace<'a> {
    /// `None` for our own namespace.
    pub sandbox: Option<&'a Sandbox>,
    /// Whether we run in a pod ourselves.
    pub is_a_real_pod: bool,
    /// Its name there.
    pub device: &'a DeviceName,
    /// By default, the first port that is active.
    pub port: Option<u32>,
    /// Whether the interface was given an address, which must then have its GID.
    pub expects_address: bool,
    /// A view that has the device's counters, if any has.
    pub counters: &'a Sysfs,
}

/// What a program needs in order to send from a port.
pub(super) struct Endpoint {
    pub port: Port,
    /// Only RoCE has one to choose.
    pub gid: Option<Gid>,
    /// The address of the namespace's own interface, which RDMA CM needs.
    pub address: Option<IpAddr>,
    /// The RoCE MTU that fits that interface.
    pub mtu: Option<u32>,
    pub is_iwarp: bool,
}

impl TestNamespace<'_> {
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
        match self.sandbox {
            Some(sandbox) => sandbox.enter(work)?,
            None => work(),
        }
    }

    /// Our helper, as a pod's user. In a real pod we are that already.
    pub fn as_user(&self) -> Command {
        let mut command = helper::command();
        if !self.is_a_real_pod {
            command.arg("--unprivileged");
        }
        command
    }
}
