//! The framing on the runtime's NRI socket.
//!
//! The socket carries two connections, cut into frames. Each connection carries ttrpc messages. A
//! message can span frames, and frames of the other connection can come between those. The `ttrpc`
//! crate cannot do that. All numbers are big-endian.
//!
//! | Unit | Header |
//! |---|---|
//! | Frame | connection: u32, length: u32 |
//! | Message | length: u32, stream: u32, kind: u8, flags: u8 |

use std::io::{self, Read, Write};

/// The most that NRI's multiplexer puts into a frame.
const MAX_FRAME_BYTES: usize = 16 << 20;
/// ttrpc's own limit is 4 MiB, but containerd up to 1.7.25 sends its whole list of containers as one
/// message. What goes beyond this is read and dropped.
pub(super) const MAX_BODY_BYTES: usize = 16 << 20;
const MESSAGE_HEADER_BYTES: usize = 10;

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
        let length = u32::try_from(self.body.len()).map_err(io::Error::other)?;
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

/// Puts the messages that arrive on a socket together. It holds no more than one of each connection.
pub(super) struct Reader<R> {
    socket: R,
    /// The frame that is being read, and how much of it is left.
    connection: Connection,
    frame_left: usize,
    from_plugin_side: Partial,
    from_runtime_side: Partial,
}

/// What has arrived of a connection's next message.
#[derive(Default)]
struct Partial {
    header: Vec<u8>,
    body: Vec<u8>,
    /// How much of the body has arrived, whether or not it was kept.
    body_length: usize,
}

impl<R: Read> Reader<R> {
    pub fn new(socket: R) -> Self {
        Self {
            socket,
            connection: Connection::Plugin,
            frame_left: 0,
            from_plugin_side: Partial::default(),
            from_runtime_side: Partial::default(),
        }
    }

    /// Waits for the next whole message. After an error the socket is of no more use.
    pub fn next_message(&mut self) -> io::Result<Message> {
        let mut buffer = [0; 4096];

        loop {
            while self.frame_left == 0 {
                self.read_frame_header()?;
            }
            let partial = match self.connection {
                Connection::Plugin => &mut self.from_plugin_side,
                Connection::Runtime => &mut self.from_runtime_side,
            };

            let length = partial.missing().min(self.frame_left).min(buffer.len());
            let (piece, _) = buffer.split_at_mut(length);
            self.socket.read_exact(piece)?;
            self.frame_left -= length;

            if let Some(message) = partial.add(self.connection, piece) {
                return Ok(message);
            }
        }
    }

    fn read_frame_header(&mut self) -> io::Result<()> {
        let mut header = [0; 8];
        self.socket.read_exact(&mut header)?;

        self.connection = match number_at(&header, 0) {
            1 => Connection::Plugin,
            2 => Connection::Runtime,
            other => return Err(malformed(format!("there is no connection {other}"))),
        };
        self.frame_left = number_at(&header, 4) as usize;
        if self.frame_left > MAX_FRAME_BYTES {
            let length = self.frame_left;
            return Err(malformed(format!(
                "a frame of {length} bytes is over the limit of 16 MiB"
            )));
        }
        Ok(())
    }
}

impl Partial {
    /// How many bytes it takes to finish the header, or else the body.
    fn missing(&self) -> usize {
        match MESSAGE_HEADER_BYTES - self.header.len() {
            0 => number_at(&self.header, 0) as usize - self.body_length,
            of_header => of_header,
        }
    }

    /// Adds no more than is missing, and returns the message if it is then whole.
    fn add(&mut self, connection: Connection, piece: &[u8]) -> Option<Message> {
        if self.header.len() < MESSAGE_HEADER_BYTES {
            self.header.extend(piece);
        } else {
            // A buffer that grew step by step would need twice the memory.
            let length = (self.body_length + self.missing()).min(MAX_BODY_BYTES);
            self.body.reserve_exact(length - self.body.len());

            let room = MAX_BODY_BYTES - self.body.len();
            self.body.extend(piece.get(..room).unwrap_or(piece));
            self.body_length += piece.len();
        }
        if self.missing() > 0 {
            return None;
        }

        let Self { header, body, .. } = std::mem::take(self);
        Some(Message {
            connection,
            stream: number_at(&header, 4),
            kind: *header.get(8)?,
            body,
        })
    }
}

fn number_at(bytes: &[u8], offset: usize) -> u32 {
    let four = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    four.map_or(0, |four| u32::from_be_bytes(*four))
}

fn malformed(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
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
    fn a_frame_over_the_limit_is_refused_before_its_bytes_arrive() {
        let long_frame = [0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff].to_vec();

        for socket in [long_frame, frame(3, &[])] {
            let error = Reader::new(socket.as_slice()).next_message().unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{error}");
        }
    }
}
