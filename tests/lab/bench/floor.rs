//! `floor.c` in Rust. The difference between the two is the cost of starting Rust's runtime.

use std::fs::File;
use std::os::fd::AsRawFd;

use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_RDMA;
use nix::sched::{CloneFlags, setns};

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let (index, to): (u32, _) = (
        arguments[1].parse().unwrap(),
        File::open(&arguments[2]).unwrap(),
    );
    if let Some(from) = arguments.get(3) {
        setns(File::open(from).unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
    }
    // The header of an acknowledged RDMA_NLDEV_CMD_SET, then DEV_INDEX and NET_NS_FD. The lab is
    // little-endian.
    let words = [
        32,
        0x0005_1402,
        0,
        0,
        0x0001_0008,
        index,
        0x0044_0008,
        to.as_raw_fd().cast_unsigned(),
    ];
    let (netlink, mut answer) = (Socket::new(NETLINK_RDMA).unwrap(), [0; 20]);
    netlink
        .send(words.map(u32::to_le_bytes).as_flattened(), 0)
        .unwrap();
    netlink.recv(&mut answer.as_mut_slice(), 0).unwrap();
    assert_eq!(answer[16..], [0; 4]);
}
