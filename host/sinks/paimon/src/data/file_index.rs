//! A data file's index: a Bloom filter for each chosen column, by which readers skip the file.

use inlet_core::DataType;
use twox_hash::XxHash64;

use super::Records;
use crate::format::binary_row::MAX_MILLIS_PRECISION;
use crate::format::datum::{Cells, Datum};
use crate::layout::Layout;
use crate::options::file_index::{BLOOM_FILTER, FilterSize, can_index};

pub const INDEX_SUFFIX: &str = ".index";
const MAGIC: i64 = 1_493_475_289_347_502;
const VERSION: i32 = 1;
/// A smaller filter has more false positives than its size promises.
const MIN_ITEMS: u32 = 64;

pub struct IndexWriter(Vec<ColumnFilter>);

struct ColumnFilter {
    column: usize,
    size: FilterSize,
    /// While they're few, so that a small file gets a small filter. Readers take its size from the file.
    hashes: Vec<u64>,
    filter: Option<BloomFilter>,
}

struct BloomFilter {
    bytes: Vec<u8>,
    rounds: i32,
}

impl IndexWriter {
    /// `None` when no column is indexed.
    pub fn new(layout: &Layout) -> Option<Self> {
        let filter = |(name, size): &(String, FilterSize)| {
            let column =
                layout.columns.iter().position(|column| column.name == *name && can_index(column))?;
            Some(ColumnFilter { column, size: *size, hashes: Vec::new(), filter: None })
        };
        Some(Self(layout.options.file_index.columns.iter().filter_map(filter).collect()))
            .filter(|all| !all.0.is_empty())
    }

    pub fn add(&mut self, layout: &Layout, records: &Records) {
        for ColumnFilter { column, size, hashes, filter } in &mut self.0 {
            let data_type = layout.columns[*column].data_type;
            let cells = Cells::new(records.columns[*column].as_ref(), data_type);
            hashes.extend((0..records.len()).filter_map(|row| hash(cells.get(row), data_type)));
            if filter.is_some() || size_of_val(&hashes[..]) > size.bytes() {
                let filter = filter.get_or_insert_with(|| BloomFilter::new(*size));
                hashes.drain(..).for_each(|hash| filter.add(hash));
            }
        }
    }

    pub fn finish(self, layout: &Layout) -> Vec<u8> {
        let kind = java_utf(BLOOM_FILTER);
        let names: Vec<_> = self.0.iter().map(|each| java_utf(&layout.columns[each.column].name)).collect();
        let number = size_of::<i32>();
        let head_length = size_of_val(&MAGIC)
            + 4 * number
            + names.iter().map(|name| name.len() + kind.len() + 3 * number).sum::<usize>();
        let (mut head, mut body) = (MAGIC.to_be_bytes().to_vec(), Vec::new());
        head.extend([VERSION, head_length as i32, names.len() as i32].map(i32::to_be_bytes).as_flattened());
        for (name, ColumnFilter { size, hashes, filter, .. }) in names.into_iter().zip(self.0) {
            let items = size.items.min(MIN_ITEMS.max(hashes.len() as u32));
            let mut filter = filter.unwrap_or_else(|| BloomFilter::new(FilterSize { items, ..size }));
            hashes.into_iter().for_each(|hash| filter.add(hash));
            head.extend([&name[..], &1i32.to_be_bytes(), &kind].concat());
            head.extend(
                [head_length + body.len(), number + filter.bytes.len()]
                    .map(|it| (it as i32).to_be_bytes())
                    .as_flattened(),
            );
            body.extend(filter.rounds.to_be_bytes().into_iter().chain(filter.bytes));
        }
        [&head[..], &0i32.to_be_bytes(), &body].concat()
    }
}

impl BloomFilter {
    fn new(size: FilterSize) -> Self {
        let rounds = (8.0 * size.bytes() as f64 / f64::from(size.items) * std::f64::consts::LN_2).round();
        Self { bytes: vec![0; size.bytes()], rounds: (rounds as i32).max(1) }
    }

    fn add(&mut self, hash: u64) {
        let (low, high, bits) = (hash as i32, (hash >> 32) as i32, self.bytes.len() * 8);
        for round in 1..=self.rounds {
            let mixed = low.wrapping_add(round.wrapping_mul(high));
            let bit = if mixed < 0 { !mixed } else { mixed } as usize % bits;
            self.bytes[bit / 8] |= 1 << (bit % 8);
        }
    }
}

/// It must be Java's, or readers would skip files that have the value.
fn hash(value: Datum<'_>, data_type: DataType) -> Option<u64> {
    use DataType::{Float, Timestamp, TimestampLtz};
    Some(mix(match (value, data_type) {
        (Datum::Null, _) => return None,
        (Datum::Bytes(bytes), _) => return Some(XxHash64::oneshot(0, bytes)),
        (Datum::Int(micros), Timestamp(..=MAX_MILLIS_PRECISION) | TimestampLtz(..=MAX_MILLIS_PRECISION)) => {
            micros.div_euclid(1000)
        }
        (Datum::Int(number), _) => number,
        (Datum::Decimal(nanos), _) => nanos.div_euclid(1000) as i64,
        // Java has one NaN.
        (Datum::Float(number), Float) if number.get().is_nan() => 0x7fc0_0000,
        (Datum::Float(number), _) if number.get().is_nan() => 0x7ff8 << 48,
        (Datum::Float(number), Float) => ((number.get() as f32).to_bits() as i32).into(),
        (Datum::Float(number), _) => number.get().to_bits() as i64,
    }))
}

/// Thomas Wang's hash, with shifts that keep the sign.
fn mix(key: i64) -> u64 {
    let key = (!key).wrapping_add(key << 21);
    let key = (key ^ (key >> 24)).wrapping_mul(265);
    let key = (key ^ (key >> 14)).wrapping_mul(21);
    let key = key ^ (key >> 28);
    key.wrapping_add(key << 31) as u64
}

/// As `DataOutput.writeUTF` has it: each UTF-16 unit by itself, after the length.
fn java_utf(text: &str) -> Vec<u8> {
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    let encode = |unit: u16| match unit {
        1..0x80 => vec![unit as u8],
        ..0x800 => vec![0xc0 | (unit >> 6) as u8, tail(unit)],
        _ => vec![0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)],
    };
    let bytes: Vec<_> = text.encode_utf16().flat_map(encode).collect();
    [&(bytes.len() as u16).to_be_bytes(), &bytes[..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::datum::OrderedFloat;

    #[test]
    fn hashes_are_those_that_java_gives() {
        let float = |number| Datum::Float(OrderedFloat::new(number));
        for (value, data_type, expected) in [
            (Datum::Int(1), DataType::Int, 0x5bca_7c69_b794_f8ce),
            (Datum::Int(i64::MIN), DataType::BigInt, 0x3be7_d0f7_780d_e548),
            (float(-1.5), DataType::Float, 0x7dd1_4ed7_58d3_81b6),
            (float(-1.5), DataType::Double, 0xe4a8_2539_24e5_fe37),
            (Datum::Bytes(b"inlet"), DataType::STRING, 0x26dd_db89_1266_8f2d),
            (Datum::Int(1_700_000_000_123_000), DataType::Timestamp(3), 0xf52b_5278_fb88_f260),
            (Datum::Decimal(-1), DataType::Timestamp(9), 0x5bca_8684_3795_0d03),
        ] {
            assert_eq!(hash(value, data_type), Some(expected), "{data_type}");
        }
    }
}
