//! The node's own programs that send RDMA traffic.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::test_namespace::Endpoint;
use crate::DeviceName;

const MESSAGE_BYTES: u64 = 32 << 10;
const MESSAGES: u64 = 32;
/// What one end sends. A timed run has this much under way at once.
pub(super) const PAYLOAD_BYTES: u64 = MESSAGE_BYTES * MESSAGES;
/// The length of a timed run. perftest leaves out a quarter of any of 4 seconds or more, at each end.
pub(super) const SECONDS: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Tool {
    IbvRcPingpong,
    IbWriteBw,
    Rping,
}

impl Tool {
    /// In the order in which they are preferred. Only between two nodes is the bandwidth worth its time.
    pub(super) const ALL: [Self; 3] = [Self::IbvRcPingpong, Self::IbWriteBw, Self::Rping];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::IbvRcPingpong => "ibv_rc_pingpong",
            Self::IbWriteBw => "ib_write_bw",
            Self::Rping => "rping",
        }
    }

    pub(super) fn path(self) -> Option<PathBuf> {
        let directories = env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin".into());
        let mut paths = env::split_paths(&directories).map(|directory| directory.join(self.name()));
        paths.find(|path| path.is_file())
    }

    /// Whether its ends find each other through RDMA CM. The others exchange their numbers over TCP.
    pub(super) fn uses_cm(self) -> bool {
        self == Self::Rping
    }

    /// Whether only its client sends, as fast as it can, for [`SECONDS`].
    pub(super) fn is_timed(self) -> bool {
        self == Self::IbWriteBw
    }

    /// The bytes that its client has sent, by what either end has printed. A timed run ends in a table,
    /// whose row starts with the size of the messages and their number.
    pub(super) fn bytes_sent(self, output: &str) -> Option<u64> {
        if !self.is_timed() {
            return Some(PAYLOAD_BYTES);
        }
        output.lines().find_map(|line| {
            let mut numbers = line.split_whitespace().map(str::parse::<u64>);
            match (numbers.next()?, numbers.next()?) {
                (Ok(MESSAGE_BYTES), Ok(count)) => count.checked_mul(MESSAGE_BYTES),
                _ => None,
            }
        })
    }

    /// The arguments of its server, or with the server's address those of its client.
    pub(super) fn arguments(
        self,
        device: &DeviceName,
        endpoint: &Endpoint,
        mtu: Option<u32>,
        port: u16,
        server: Option<IpAddr>,
    ) -> Vec<String> {
        let (size, count, device_port) = (MESSAGE_BYTES, MESSAGES, endpoint.port.port);
        // An InfiniBand VF needs a GID too. A full MTU finds a switch that lacks jumbo frames.
        let gid = endpoint.gid.as_ref().map_or(0, |gid| gid.index);
        let mtu = mtu.map_or(String::new(), |mtu| format!("-m {mtu}"));
        let server_address = server.map_or(String::new(), |address| address.to_string());

        let line = match self {
            // With -e it sleeps between messages, and does not spin.
            Self::IbvRcPingpong => format!(
                "-i {device_port} -g {gid} {mtu} -s {size} -n {count} -e -p {port} {server_address}"
            ),
            Self::IbWriteBw => format!(
                "-i {device_port} -x {gid} {mtu} -s {size} -t {count} -Q 1 -D {SECONDS} -F -p {port} {server_address}"
            ),
            Self::Rping => {
                let own = endpoint
                    .address
                    .map_or(String::new(), |address| address.to_string());
                let role = server.map_or(format!("-s -a {own}"), |server| {
                    format!("-c -a {server} -I {own}")
                });
                format!("{role} -S {size} -C {count} -p {port}")
            }
        };

        let mut arguments = Vec::new();
        if !self.uses_cm() {
            arguments = vec!["-d".to_owned(), device.to_string()];
        }
        arguments.extend(line.split_whitespace().map(String::from));
        arguments
    }
}
