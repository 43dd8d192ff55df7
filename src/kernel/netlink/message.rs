//! Frames a request, and gathers its answer from datagrams.

use std::io;

use netlink_packet_core::{
    DefaultMessage, Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_EXCL,
    NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};

use super::attr::malformed;

/// How the kernel answers a request that succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expect {
    Reply,
    Ack,
    /// An acknowledgement too, of a request that adds something new, such as an address.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Creation,
    Dump,
}

pub(super) fn encode(kind: u16, expect: Expect, sequence: u32, body: &[u8]) -> io::Result<Vec<u8>> {
    let mut header = NetlinkHeader::default();
    header.sequence_number = sequence;
    header.flags = match expect {
        Expect::Reply => NLM_F_REQUEST,
        Expect::Ack => NLM_F_REQUEST | NLM_F_ACK,
        Expect::Creation => NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL,
        Expect::Dump => NLM_F_REQUEST | NLM_F_DUMP,
    };
    let payload = NetlinkPayload::InnerMessage(DefaultMessage::new(kind, body.to_vec()));
    let mut bytes = Vec::new();
    NetlinkMessage::new(header, payload)
        .emit(&mut bytes)
        .map_err(malformed)?;
    Ok(bytes)
}

/// The answer to one request, so far.
pub(super) struct Answer {
    pub sequence: u32,
    pub expect: Expect,
    pub payloads: Vec<Vec<u8>>,
    pub complete: bool,
    /// The kernel's list changed in mid-dump.
    pub interrupted: bool,
    /// The text of the extended ACK, if the kernel refused the request and said why.
    pub explanation: Option<String>,
}

impl Answer {
    pub fn new(sequence: u32, expect: Expect) -> Self {
        Self {
            sequence,
            expect,
            payloads: Vec::new(),
            complete: false,
            interrupted: false,
            explanation: None,
        }
    }

    pub fn absorb(&mut self, mut datagram: &[u8]) -> io::Result<()> {
        while !datagram.is_empty() && !self.complete {
            let message =
                NetlinkMessage::<DefaultMessage>::deserialize(datagram).map_err(malformed)?;
            let length = (message.header.length as usize).next_multiple_of(4);
            datagram = datagram.get(length..).unwrap_or_default();
            // Anything else is left over from an earlier request that failed part-way.
            if message.header.sequence_number == self.sequence {
                self.interrupted |= message.header.flags & NLM_F_DUMP_INTR != 0;
                self.accept(message.payload)?;
            }
        }
        Ok(())
    }

    fn accept(&mut self, payload: NetlinkPayload<DefaultMessage>) -> io::Result<()> {
        let refused = |code: i32| Err(io::Error::from_raw_os_error(code.saturating_abs()));
        match (payload, self.expect) {
            (NetlinkPayload::Noop, _) => {}
            (NetlinkPayload::Error(error), _) if error.code != 0 => {
                self.explanation = error.extended_ack_message().map(str::to_owned);
                return refused(error.code);
            }
            (NetlinkPayload::Error(_), Expect::Ack | Expect::Creation) => self.complete = true,
            (NetlinkPayload::Done(done), Expect::Dump) => match done.code {
                Some(code) if code < 0 => return refused(code),
                _ => self.complete = true,
            },
            (NetlinkPayload::InnerMessage(message), Expect::Reply | Expect::Dump) => {
                self.payloads.push(message.payload().to_vec());
                self.complete = self.expect == Expect::Reply;
            }
            _ => {
                return Err(malformed(
                    "the kernel sent another kind of answer than was asked for",
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use nix::libc::EINVAL;
    use proptest::prelude::*;

    use super::*;
    use crate::kernel::netlink::captured::{all_received, received};

    fn gather(name: &str, sequence: u32, expect: Expect) -> io::Result<Answer> {
        let mut answer = Answer::new(sequence, expect);
        received(name)
            .iter()
            .try_for_each(|datagram| answer.absorb(datagram))?;
        Ok(answer)
    }

    #[test]
    fn a_dump_ends_at_done() {
        let answer = gather("devices", 1, Expect::Dump).unwrap();
        assert_eq!((answer.complete, answer.payloads.len()), (true, 4));
    }

    #[test]
    fn errors_are_found_in_acknowledgements_and_in_done() {
        for (name, expect) in [("absent", Expect::Reply), ("failed_dump", Expect::Dump)] {
            assert_eq!(
                gather(name, 1, expect).err().unwrap().raw_os_error(),
                Some(EINVAL)
            );
        }
    }

    #[test]
    fn another_requests_answer_is_not_ours() {
        assert!(gather("move", 1, Expect::Ack).unwrap().complete);
        assert!(!gather("move", 2, Expect::Ack).unwrap().complete);
    }

    #[test]
    fn an_acknowledgement_and_a_reply_do_not_stand_in_for_each_other() {
        assert!(gather("move", 1, Expect::Reply).is_err());
        assert!(gather("device", 1, Expect::Ack).is_err());
    }

    #[test]
    fn a_message_cut_short_is_an_error() {
        let whole = &received("device")[0];
        for length in 1..whole.len() {
            assert!(
                Answer::new(1, Expect::Reply)
                    .absorb(&whole[..length])
                    .is_err(),
                "{length}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn damaged_datagrams_never_panic(
            mut datagram in prop::sample::select(all_received()),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
        ) {
            for (at, byte) in damage {
                *at.get_mut(&mut datagram) = byte;
            }
            crate::kernel::netlink::decode_any(&datagram);
        }
    }
}
