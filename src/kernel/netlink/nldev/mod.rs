//! RDMA netlink (`RDMA_NL_NLDEV`).

mod codes;
mod device;
mod keys;
mod owner;
mod resource;
mod socket;
mod stat;
mod system;

pub use self::codes::{CmState, PortSpace, QpState, QpType};
pub use self::device::Device;
pub(crate) use self::device::NameScope;
pub use self::owner::Owner;
pub use self::resource::{CmId, MemoryRegion, QueuePair};
pub use self::socket::Netlink;
pub use self::system::NamespaceMode;

#[cfg(any(test, fuzzing))]
pub(super) fn decode_any(payload: &[u8]) {
    if let Ok(attrs) = super::attr::Attrs::new(payload) {
        let _ = (
            device::decode(attrs),
            system::decode(attrs),
            stat::decode(attrs),
        );
        let _ = (
            resource::decode_summary(attrs),
            resource::decode_qps(attrs),
            resource::decode_cm_ids(attrs),
            resource::decode_mrs(attrs),
            owner::decode_owners(attrs),
        );
    }
}
