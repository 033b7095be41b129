//! Thrift's values as a tree, so that an entry goes back to the metastore with the fields that Inlet doesn't know.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

const MAX_DEPTH: usize = 32;
/// In one reply. The largest is the list of all locks, or of a database's tables.
const MAX_VALUES: usize = 4_000_000;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Record(Record),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// A struct's fields, by their ids. One that's absent, or of another type, reads as empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record(BTreeMap<i16, Value>);

static EMPTY: Record = Record::new();

impl Record {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    #[must_use]
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    #[must_use]
    pub fn with_some(self, id: i16, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(id, value),
            None => self,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = i16> {
        self.0.keys().copied()
    }

    pub fn text(&self, id: i16) -> Option<&str> {
        self.0.get(&id)?.text()
    }

    pub fn number(&self, id: i16) -> Option<i64> {
        match *self.0.get(&id)? {
            Value::I32(number) => Some(number.into()),
            Value::I64(number) => Some(number),
            _ => None,
        }
    }

    pub fn record(&self, id: i16) -> &Self {
        self.0.get(&id).and_then(Value::record).unwrap_or(&EMPTY)
    }

    pub fn records(&self, id: i16) -> impl Iterator<Item = &Self> {
        self.items(id).iter().filter_map(Value::record)
    }

    pub fn texts(&self, id: i16) -> Vec<String> {
        self.items(id).iter().filter_map(Value::text).map(str::to_owned).collect()
    }

    pub fn properties(&self, id: i16) -> BTreeMap<String, String> {
        let Some(Value::Map(.., pairs)) = self.0.get(&id) else { return BTreeMap::new() };
        pairs.iter().filter_map(|(key, value)| Some((key.text()?.into(), value.text()?.into()))).collect()
    }

    fn items(&self, id: i16) -> &[Value] {
        match self.0.get(&id) {
            Some(Value::List(_, items)) => items,
            _ => &[],
        }
    }

    pub fn read(input: &mut dyn TInputProtocol) -> thrift::Result<Self> {
        Reader { input, values: 0 }.record(0)
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        for (&id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier {
                name: None,
                field_type: value.kind(),
                id: Some(id),
            })?;
            value.write(output)?;
        }
        output.write_field_stop()
    }
}

impl Value {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    fn record(&self) -> Option<&Record> {
        match self {
            Self::Record(record) => Some(record),
            _ => None,
        }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Record(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    /// For the binary protocol, which marks the end of nothing but a struct's fields.
    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Record(record) => record.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(keys, values, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
        }
    }
}

struct Reader<'a> {
    input: &'a mut dyn TInputProtocol,
    values: usize,
}

impl Reader<'_> {
    fn record(&mut self, depth: usize) -> thrift::Result<Record> {
        let mut record = Record::new();
        loop {
            let field = self.input.read_field_begin()?;
            if field.field_type == TType::Stop {
                return Ok(record);
            }
            record.0.insert(field.id.unwrap_or_default(), self.value(field.field_type, depth)?);
        }
    }

    fn items(&mut self, kind: TType, count: i32, depth: usize) -> thrift::Result<Vec<Value>> {
        (0..count).map(|_| self.value(kind, depth)).collect()
    }

    fn value(&mut self, kind: TType, outer: usize) -> thrift::Result<Value> {
        let depth = outer + 1;
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES {
            return Err(new_protocol_error(
                ProtocolErrorKind::SizeLimit,
                "it's too large, or nested too deeply",
            ));
        }
        Ok(match kind {
            TType::Bool => Value::Bool(self.input.read_bool()?),
            TType::I08 => Value::I8(self.input.read_i8()?),
            TType::I16 => Value::I16(self.input.read_i16()?),
            TType::I32 => Value::I32(self.input.read_i32()?),
            TType::I64 => Value::I64(self.input.read_i64()?),
            TType::Double => Value::Double(self.input.read_double()?),
            TType::String => Value::Bytes(self.input.read_bytes()?),
            TType::Struct => Value::Record(self.record(depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = self.input.read_list_begin()?;
                Value::List(element_type, self.items(element_type, size, depth)?)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = self.input.read_set_begin()?;
                Value::Set(element_type, self.items(element_type, size, depth)?)
            }
            TType::Map => {
                let map = self.input.read_map_begin()?;
                let (keys, values) =
                    (map.key_type.unwrap_or(TType::Void), map.value_type.unwrap_or(TType::Void));
                let pairs = (0..map.size).map(|_| Ok((self.value(keys, depth)?, self.value(values, depth)?)));
                Value::Map(keys, values, pairs.collect::<thrift::Result<_>>()?)
            }
            other => {
                return Err(new_protocol_error(ProtocolErrorKind::InvalidData, format!("it has a {other}")));
            }
        })
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::I32(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::I64(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Record> for Value {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl From<Vec<Record>> for Value {
    fn from(records: Vec<Record>) -> Self {
        Self::List(TType::Struct, records.into_iter().map(Self::from).collect())
    }
}

impl From<Vec<String>> for Value {
    fn from(texts: Vec<String>) -> Self {
        Self::List(TType::String, texts.into_iter().map(Self::from).collect())
    }
}

impl From<BTreeMap<String, String>> for Value {
    fn from(properties: BTreeMap<String, String>) -> Self {
        let pairs = properties.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

#[cfg(test)]
mod tests {
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    fn read(bytes: &[u8]) -> thrift::Result<Record> {
        Record::read(&mut TBinaryInputProtocol::new(bytes, true))
    }

    fn written(record: &Record) -> Vec<u8> {
        let mut bytes = Vec::new();
        record.write(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        bytes
    }

    #[test]
    fn every_kind_of_field_is_kept_and_a_cut_reply_is_an_error() {
        let scalars =
            [Value::I8(-1), Value::I16(2), Value::Double(0.5), Value::Bytes(vec![255]), true.into()];
        let inner = scalars.into_iter().zip(1..).fold(Record::new(), |all, (value, id)| all.with(id, value));
        let record = Record::new()
            .with(1, vec![inner])
            .with(2, Value::Set(TType::I64, vec![Value::I64(7)]))
            .with(99, Value::Map(TType::List, TType::I32, vec![(vec!["é".to_owned()].into(), 1.into())]));
        let bytes = written(&record);
        assert_eq!(read(&bytes).unwrap(), record);
        assert!((0..bytes.len()).all(|length| read(&bytes[..length]).is_err()));
    }

    #[test]
    fn nesting_and_claimed_sizes_are_bounded() {
        let nested = |depth| (0..depth).fold(Record::new(), |inner, _| Record::new().with(1, inner));
        assert!(read(&written(&nested(MAX_DEPTH))).is_ok());
        assert!(read(&written(&nested(MAX_DEPTH + 1))).is_err());
        assert!(read(&[15, 0, 1, 1, 0, 255, 255, 255]).is_err(), "a list of nothings");
        assert!(read(&[11, 0, 1, 127, 255, 255, 255]).is_err(), "a text of 2 GB");
    }
}
