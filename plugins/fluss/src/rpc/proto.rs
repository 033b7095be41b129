//! As much of protobuf as Fluss's messages need. Record batches are copied only once, into the request.

use inlet_sdk::{SinkError, SinkResult};

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const BYTES: u64 = 2;
const FIXED_32: u64 = 5;

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn int(mut self, field: u64, number: i64) -> Self {
        self.varint(field << 3 | VARINT);
        self.varint(number as u64);
        self
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.header(field, bytes.as_ref().len()).raw(bytes.as_ref())
    }

    pub fn message(self, field: u64, message: Self) -> Self {
        self.bytes(field, message.0)
    }

    /// Starts a field whose `size` bytes follow through `raw`.
    pub fn header(mut self, field: u64, size: usize) -> Self {
        self.varint(field << 3 | BYTES);
        self.varint(size as u64);
        self
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

#[derive(Default)]
pub struct Message<'a> {
    ints: Vec<(u64, i64)>,
    blobs: Vec<(u64, &'a [u8])>,
}

impl<'a> Message<'a> {
    pub fn parse(mut rest: &'a [u8]) -> SinkResult<Self> {
        let mut message = Self::default();
        while !rest.is_empty() {
            message.read_field(&mut rest).ok_or_else(malformed)?;
        }
        Ok(message)
    }

    fn read_field(&mut self, rest: &mut &'a [u8]) -> Option<()> {
        let tag = varint(rest)?;
        let size = match tag & 7 {
            VARINT => return varint(rest).map(|number| self.ints.push((tag >> 3, number as i64))),
            BYTES => usize::try_from(varint(rest)?).ok()?,
            FIXED_64 => 8,
            FIXED_32 => 4,
            _ => return None,
        };
        self.blobs.push((tag >> 3, rest.split_off(..size)?));
        Some(())
    }

    pub fn optional_int(&self, field: u64) -> Option<i64> {
        self.ints.iter().find(|entry| entry.0 == field).map(|entry| entry.1)
    }

    pub fn int<T: TryFrom<i64>>(&self, field: u64) -> SinkResult<T> {
        self.optional_int(field).and_then(|number| number.try_into().ok()).ok_or_else(malformed)
    }

    /// Empty when it's absent, as is `text`.
    pub fn bytes(&self, field: u64) -> &'a [u8] {
        self.blobs.iter().find(|entry| entry.0 == field).map_or(&[], |entry| entry.1)
    }

    pub fn text(&self, field: u64) -> String {
        String::from_utf8_lossy(self.bytes(field)).into_owned()
    }

    pub fn messages(&self, field: u64) -> SinkResult<Vec<Message<'a>>> {
        self.blobs.iter().filter(|entry| entry.0 == field).map(|entry| Self::parse(entry.1)).collect()
    }
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

fn malformed() -> SinkError {
    SinkError::fatal("a Fluss server sent a malformed answer")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_go_both_ways_and_unknown_ones_are_skipped() {
        let float = [6 << 3 | 5, 0, 0, 0, 0];
        let bytes = Writer::default().int(1, -1).raw(&float).message(2, Writer::default().bytes(1, "é")).0;
        let message = Message::parse(&bytes).unwrap();
        assert_eq!((message.int(1), message.messages(2).unwrap()[0].text(1)), (Ok(-1), "é".into()));
        assert!(message.int::<i32>(3).is_err() && Message::parse(&bytes[..bytes.len() - 1]).is_err());
    }
}
