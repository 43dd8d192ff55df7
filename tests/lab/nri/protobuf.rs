//! Protobuf by field numbers, so that the tests share no message definition with the plugin.

#[derive(Clone, Debug, Default)]
pub struct Proto(pub Vec<u8>);

enum Field {
    Number(u64),
    Bytes(Vec<u8>),
}

impl Proto {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn number(mut self, field: u64, value: u64) -> Self {
        self.push_varint(field << 3);
        self.push_varint(value);
        self
    }

    /// Adds a string, bytes or a message.
    pub fn with(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self.push_varint(field << 3 | 2);
        self.push_varint(value.as_ref().len() as u64);
        self.0.extend(value.as_ref());
        self
    }

    /// Adds a map's entry, or any other message of two strings.
    pub fn pair(self, field: u64, key: &str, value: &str) -> Self {
        self.with(field, Self::new().with(1, key).with(2, value))
    }

    /// Two messages, one after the other, are read as one that has the fields of both.
    pub fn merge(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self
    }

    fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value.to_le_bytes()[0] | 0x80);
            value >>= 7;
        }
        self.0.push(value.to_le_bytes()[0]);
    }

    fn fields(&self, wanted: u64) -> Vec<Field> {
        let mut rest = self.0.as_slice();
        let mut found = Vec::new();

        while !rest.is_empty() {
            let key = take_varint(&mut rest);
            let number = take_varint(&mut rest);
            let field = match key & 7 {
                0 => Field::Number(number),
                2 => Field::Bytes(
                    rest.split_off(..number.try_into().unwrap())
                        .unwrap()
                        .to_vec(),
                ),
                other => panic!("wire type {other} in {self:?}"),
            };
            if key >> 3 == wanted {
                found.push(field);
            }
        }
        found
    }

    /// Each message of a repeated field.
    pub fn all(&self, field: u64) -> Vec<Self> {
        let as_message = |field| match field {
            Field::Bytes(bytes) => Self(bytes),
            Field::Number(number) => panic!("{number} is no message"),
        };
        self.fields(field).into_iter().map(as_message).collect()
    }

    pub fn get(&self, field: u64) -> Self {
        self.all(field).pop().unwrap_or_default()
    }

    pub fn get_text(&self, field: u64) -> String {
        String::from_utf8(self.get(field).0).unwrap()
    }

    pub fn get_number(&self, field: u64) -> u64 {
        match self.fields(field).pop() {
            Some(Field::Number(number)) => number,
            Some(Field::Bytes(bytes)) => panic!("{bytes:?} is no number"),
            None => 0,
        }
    }
}

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().unwrap();
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            break;
        }
    }
    value
}
