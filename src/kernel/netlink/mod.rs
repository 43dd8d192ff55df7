//! Typed requests to the kernel: RDMA netlink, and the little of rtnetlink that we need.

pub(crate) mod attr;
pub(crate) mod message;
pub(crate) mod nldev;
pub(crate) mod route;
pub(crate) mod routes;
mod socket;

#[cfg(test)]
mod captured;

/// Feeds bytes to every decoder, none of which may panic.
#[cfg(any(test, fuzzing))]
pub(crate) fn decode_any(datagram: &[u8]) {
    let mut answer = message::Answer::new(1, message::Expect::Dump);
    let _ = answer.absorb(datagram);
    for payload in answer.payloads.iter().map(Vec::as_slice).chain([datagram]) {
        nldev::decode_any(payload);
        let _ = (route::decode_link(payload), route::decode_address(payload));
    }
}
