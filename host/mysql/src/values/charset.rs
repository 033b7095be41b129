//! Character sets.

use encoding_rs::{Encoding, GBK, WINDOWS_1252};
use inlet_core::{Error, Result};
use mysql_common::collations::{Collation, CollationId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Charset {
    /// UTF-8 already, or binary.
    Unchanged,
    Other(&'static Encoding),
}

impl Charset {
    /// A collation's name starts with its character set's.
    pub fn name_in(collation: &str) -> &str {
        collation.split('_').next().unwrap_or(collation)
    }

    pub fn of_collation(collation: &str) -> Result<Self> {
        match Self::name_in(collation) {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" | "binary" => Ok(Self::Unchanged),
            "latin1" => Ok(Self::Other(WINDOWS_1252)),
            "gbk" => Ok(Self::Other(GBK)),
            other => Err(Error::fatal(format!("the character set `{other}` isn't supported yet"))
                .with_fix("convert the column to utf8mb4, or leave the table out with `tables.exclude`")),
        }
    }

    pub fn of_collation_id(id: u16) -> Result<Self> {
        Self::of_collation(collation(id).charset())
    }

    /// Appends the text as UTF-8. `false` when the bytes aren't text in this character set.
    #[inline]
    pub fn append(self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        match self {
            Self::Other(encoding) if !bytes.is_ascii() => {
                let start = out.len();
                // No character of these takes more than three times its bytes.
                out.resize(start + bytes.len() * 3 + 4, 0);
                let (result, _, written) = encoding
                    .new_decoder_without_bom_handling()
                    .decode_to_utf8_without_replacement(bytes, &mut out[start..], true);
                out.truncate(start + written);
                result == encoding_rs::DecoderResult::InputEmpty
            }
            _ => {
                out.extend_from_slice(bytes);
                true
            }
        }
    }

    /// For names and statements, where a wrong character does no harm.
    pub fn decode_lossy(collation_id: u16, bytes: &[u8]) -> String {
        match Self::of_collation_id(collation_id) {
            Ok(Self::Other(encoding)) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        }
    }

    /// The most bytes that one character takes.
    pub fn width(collation_id: u16) -> u32 {
        collation(collation_id).max_len().max(1).into()
    }
}

fn collation(id: u16) -> Collation<'static> {
    Collation::resolve(CollationId::from(id))
}
