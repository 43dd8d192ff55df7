//! The commands and attributes of the kernel's `rdma/rdma_netlink.h` that we use.

use netlink_packet_core::DefaultNla;

use crate::kernel::netlink::attr::Key;
use crate::types::device::DeviceIndex;

const NLDEV: u16 = 5 << 10;
pub const CMD_GET: u16 = NLDEV + 1;
pub const CMD_SET: u16 = NLDEV + 2;
pub const CMD_PORT_GET: u16 = NLDEV + 5;
pub const CMD_SYS_GET: u16 = NLDEV + 6;
pub const CMD_RES_GET: u16 = NLDEV + 9;
pub const CMD_RES_QP_GET: u16 = NLDEV + 10;
pub const CMD_RES_CM_ID_GET: u16 = NLDEV + 11;
pub const CMD_RES_CQ_GET: u16 = NLDEV + 12;
pub const CMD_RES_MR_GET: u16 = NLDEV + 13;
pub const CMD_RES_PD_GET: u16 = NLDEV + 14;
pub const CMD_GET_CHARDEV: u16 = NLDEV + 15;
pub const CMD_STAT_GET: u16 = NLDEV + 17;
pub const CMD_RES_CTX_GET: u16 = NLDEV + 22;
pub const CMD_RES_SRQ_GET: u16 = NLDEV + 23;
pub const CMD_DELDEV: u16 = NLDEV + 27;

macro_rules! keys {
    ($($name:ident = $number:literal,)*) => {$(
        pub(super) const $name: Key = Key($number, stringify!($name));
    )*};
}

keys! {
    DEV_INDEX = 1,
    DEV_NAME = 2,
    PORT_INDEX = 3,
    NODE_GUID = 6,
    RES_SUMMARY = 15,
    RES_SUMMARY_ENTRY = 16,
    RES_SUMMARY_ENTRY_NAME = 17,
    RES_SUMMARY_ENTRY_CURR = 18,
    RES_QP = 19,
    RES_QP_ENTRY = 20,
    RES_LQPN = 21,
    RES_RQPN = 22,
    RES_TYPE = 26,
    RES_STATE = 27,
    RES_PID = 28,
    RES_KERN_NAME = 29,
    RES_CM_ID = 30,
    RES_CM_ID_ENTRY = 31,
    RES_PS = 32,
    RES_SRC_ADDR = 33,
    RES_DST_ADDR = 34,
    RES_CQ = 35,
    RES_CQ_ENTRY = 36,
    RES_MR = 40,
    RES_MR_ENTRY = 41,
    RES_MRLEN = 45,
    RES_PD = 46,
    RES_PD_ENTRY = 47,
    NDEV_INDEX = 50,
    RES_MRN = 62,
    RES_CM_IDN = 63,
    NETNS_MODE = 66,
    DEV_PROTOCOL = 67,
    NET_NS_FD = 68,
    CHARDEV_TYPE = 69,
    CHARDEV_NAME = 70,
    STAT_HWCOUNTERS = 80,
    STAT_HWCOUNTER_ENTRY = 81,
    STAT_HWCOUNTER_ENTRY_NAME = 82,
    STAT_HWCOUNTER_ENTRY_VALUE = 83,
    RES_CTX = 86,
    RES_CTX_ENTRY = 87,
    RES_SRQ = 88,
    RES_SRQ_ENTRY = 89,
    DRIVER_DETAILS = 97,
    RES_SUBTYPE = 98,
    DEV_TYPE = 99,
    PARENT_NAME = 100,
}

/// Without this attribute the kernel leaves out the queue pairs of a driver's own types. A kernel
/// that does not know it ignores it.
pub(super) fn with_driver_details(index: DeviceIndex) -> [DefaultNla; 2] {
    [DEV_INDEX.number(index.0), DRIVER_DETAILS.byte(1)]
}
