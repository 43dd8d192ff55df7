//! The framing on the runtime's NRI socket.
//!
//! The socket carries two connections, cut into frames. Each connection carries ttrpc messages. A
//! message can span frames, and frames of the other connection can come between those. All numbers
//! are big-endian.
//!
//! | Unit | Header |
//! |---|---|
//! | Frame | connection: u32, length: u32 |
//! | Message | length: u32, stream: u32, kind: u8, flags: u8 |

use std::io::{self, Read, Write};

/// ttrpc's own limit, so no runtime sends more.
const MAX_BODY_BYTES: usize = 4 << 20;
const MESSAGE_HEADER_BYTES: usize = 10;
const MAX_FRAME_BYTES: usize = MESSAGE_HEADER_BYTES + MAX_BODY_BYTES;

/// The kinds of message. There is a third, for streams, which NRI does not use.
pub(super) const REQUEST: u8 = 1;
pub(super) const RESPONSE: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Connection {
    /// The runtime calls us.
    Plugin = 1,
    /// We call the runtime.
    Runtime = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Message {
    pub connection: Connection,
    /// Pairs a response with its request.
    pub stream: u32,
    pub kind: u8,
    pub body: Vec<u8>,
}

impl Message {
    /// Sends the message as one frame.
    pub fn write_to(&self, mut socket: impl Write) -> io::Result<()> {
        let length = match u32::try_from(self.body.len()) {
            Ok(length) if self.body.len() <= MAX_BODY_BYTES => length,
            _ => return Err(too_long("message", self.body.len())),
        };
        let header = [
            &length.to_be_bytes()[..],
            &self.stream.to_be_bytes(),
            &[self.kind, 0],
        ]
        .concat();

        let frame_length = length + u32::try_from(header.len()).unwrap_or_default();
        let frame = [
            &(self.connection as u32).to_be_bytes()[..],
            &frame_length.to_be_bytes(),
            &header,
            &self.body,
        ];
        socket.write_all(&frame.concat())
    }
}

/// Puts the messages that arrive on a socket together.
pub(super) struct Reader<R> {
    socket: R,
    /// What has arrived of each connection's next messages.
    plugin_bytes: Vec<u8>,
    runtime_bytes: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn new(socket: R) -> Self {
        Self {
            socket,
            plugin_bytes: Vec::new(),
            runtime_bytes: Vec::new(),
        }
    }

    /// Waits for the next whole message. After an error the socket is of no more use.
    pub fn next_message(&mut self) -> io::Result<Message> {
        loop {
            for connection in [Connection::Plugin, Connection::Runtime] {
                if let Some(message) = take_message(connection, self.bytes_of(connection))? {
                    return Ok(message);
                }
            }
            self.read_frame()?;
        }
    }

    fn bytes_of(&mut self, connection: Connection) -> &mut Vec<u8> {
        match connection {
            Connection::Plugin => &mut self.plugin_bytes,
            Connection::Runtime => &mut self.runtime_bytes,
        }
    }

    fn read_frame(&mut self) -> io::Result<()> {
        let connection = match self.read_number()? {
            1 => Connection::Plugin,
            2 => Connection::Runtime,
            other => return Err(malformed(format!("there is no connection {other}"))),
        };
        let length = self.read_number()? as usize;
        if length > MAX_FRAME_BYTES {
            return Err(too_long("frame", length));
        }

        let mut payload = vec![0; length];
        self.socket.read_exact(&mut payload)?;
        self.bytes_of(connection).extend(payload);
        Ok(())
    }

    fn read_number(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.socket.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes))
    }
}

/// Takes a connection's first message off its bytes, if all of it has arrived.
fn take_message(connection: Connection, bytes: &mut Vec<u8>) -> io::Result<Option<Message>> {
    let Some((header, rest)) = bytes.split_first_chunk::<MESSAGE_HEADER_BYTES>() else {
        return Ok(None);
    };
    let [l0, l1, l2, l3, s0, s1, s2, s3, kind, _flags] = *header;

    let length = u32::from_be_bytes([l0, l1, l2, l3]) as usize;
    if length > MAX_BODY_BYTES {
        return Err(too_long("message", length));
    }
    let Some((body, later)) = rest.split_at_checked(length) else {
        return Ok(None);
    };

    let message = Message {
        connection,
        stream: u32::from_be_bytes([s0, s1, s2, s3]),
        kind,
        body: body.to_vec(),
    };
    // A new buffer gives back the memory that a large message took.
    *bytes = later.to_vec();
    Ok(Some(message))
}

fn malformed(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

fn too_long(unit: &str, length: usize) -> io::Error {
    malformed(format!(
        "a {unit} of {length} bytes is over the limit of 4 MiB"
    ))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn frame(connection: u32, payload: &[u8]) -> Vec<u8> {
        let length = u32::try_from(payload.len()).unwrap();
        [&connection.to_be_bytes(), &length.to_be_bytes(), payload].concat()
    }

    /// The messages' bytes on their connection, without the frames' headers.
    fn unframed(messages: &[Message]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for message in messages {
            let mut framed = Vec::new();
            message.write_to(&mut framed).unwrap();
            bytes.extend(&framed[8..]);
        }
        bytes
    }

    fn messages_on(connection: Connection) -> impl Strategy<Value = Vec<Message>> {
        let message = (any::<u32>(), any::<u8>(), vec(any::<u8>(), 0..40));
        vec(
            message.prop_map(move |(stream, kind, body)| Message {
                connection,
                stream,
                kind,
                body,
            }),
            0..4,
        )
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_arrive_whole_however_they_are_cut_and_interleaved(
            calls in messages_on(Connection::Plugin),
            replies in messages_on(Connection::Runtime),
            cuts in vec((0..2usize, 0..30usize), 0..20),
        ) {
            let mut unsent = [unframed(&calls), unframed(&replies)];
            let mut socket = Vec::new();
            for (side, length) in cuts.into_iter().chain([(0, usize::MAX), (1, usize::MAX)]) {
                let length = length.min(unsent[side].len());
                let piece: Vec<u8> = unsent[side].drain(..length).collect();
                socket.extend(frame([1, 2][side], &piece));
            }

            let mut reader = Reader::new(socket.as_slice());
            let received = std::iter::from_fn(|| reader.next_message().ok());
            let by_connection: (Vec<_>, Vec<_>) =
                received.partition(|message| message.connection == Connection::Plugin);
            prop_assert_eq!(by_connection, (calls, replies));
        }
    }

    #[test]
    fn a_length_over_the_limit_is_refused_before_its_bytes_arrive() {
        let long_frame = [0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff].to_vec();
        let long_message = frame(1, &[0, 0x40, 0, 1, 0, 0, 0, 1, REQUEST, 0]);

        for socket in [long_frame, long_message, frame(3, &[])] {
            let error = Reader::new(socket.as_slice()).next_message().unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{error}");
        }
    }
}
