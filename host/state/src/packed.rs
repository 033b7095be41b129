//! A value of the state, as it's kept in memory. Each table has a few, and their JSON repeats itself.

/// Below this there's little to gain.
const WORTH_PACKING: usize = 256;

pub enum Packed {
    Plain(Box<[u8]>),
    Snappy(Box<[u8]>),
}

impl Packed {
    pub fn new(value: Vec<u8>) -> Self {
        let packed = (value.len() >= WORTH_PACKING).then(|| snap::raw::Encoder::new().compress_vec(&value));
        match packed {
            // Copied, since shrinking it in place would leave a hole after each.
            Some(Ok(packed)) if packed.len() < value.len() => Self::Snappy(packed.as_slice().into()),
            _ => Self::Plain(value.into()),
        }
    }

    pub fn value(&self) -> Vec<u8> {
        match self {
            Self::Plain(value) => value.to_vec(),
            Self::Snappy(packed) => {
                snap::raw::Decoder::new().decompress_vec(packed).expect("this process compressed it")
            }
        }
    }
}
