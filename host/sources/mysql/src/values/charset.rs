//! Character sets. The tables of the rarer ones come from the server, so that text is what a SELECT shows.

use std::collections::HashMap;
use std::sync::Arc;

use encoding_rs::{Encoding, GBK, WINDOWS_1252};
use inlet_core::{Error, ErrorKind, Result, Within};
use mysql_common::collations::{Collation, CollationId};
use parking_lot::Mutex;

use super::code_page::CodePage;
use crate::client::{Link, Login};

pub const BINARY: &str = "binary";

#[derive(Clone)]
pub enum Charset {
    /// UTF-8 already, or binary.
    Unchanged,
    Standard(&'static Encoding),
    Utf16 {
        is_big_endian: bool,
    },
    Utf32,
    Table(Arc<CodePage>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decoded {
    Exactly,
    /// A character has no counterpart in Unicode, and became `?`.
    WithLoss,
    NotText,
}

/// Those that one server has.
pub struct Charsets {
    login: Option<Login>,
    tables: Mutex<HashMap<String, Arc<CodePage>>>,
}

impl Charsets {
    pub fn new(login: Option<Login>) -> Self {
        Self { login, tables: Mutex::default() }
    }

    /// Takes the name of a character set or of a collation.
    pub fn get(&self, name: &str) -> Result<Charset> {
        Ok(match (charset_in(name), &self.login) {
            ("utf8mb4" | "utf8mb3" | "utf8" | BINARY, _) | ("ascii", None) => Charset::Unchanged,
            ("latin1", _) => Charset::Standard(WINDOWS_1252),
            ("ucs2" | "utf16", _) => Charset::Utf16 { is_big_endian: true },
            ("utf16le", _) => Charset::Utf16 { is_big_endian: false },
            ("utf32", _) => Charset::Utf32,
            ("gbk", None) => Charset::Standard(GBK),
            (name, None) => {
                return Err(Error::fatal(format!(
                    "text in the character set `{name}` can't be read without a server"
                ))
                .with_fix("read the binlog from a server, or leave the table out with `tables.exclude`"));
            }
            (name, Some(login)) => {
                let mut tables = self.tables.lock();
                if !tables.contains_key(name) {
                    let page = Link::new(login.clone()).run(|connection| CodePage::load(connection, name));
                    tables.insert(
                        name.to_owned(),
                        Arc::new(page.within(|| format!("the character set `{name}`"))?),
                    );
                }
                Charset::Table(tables[name].clone())
            }
        })
    }

    /// A statement may be about any table, so only a lost server fails it. What can't be decoded is taken for UTF-8.
    pub fn decode_statement(&self, collation: u16, sql: &[u8]) -> Result<String> {
        let ask = |login: &Login| {
            let sql = format!(
                "SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = {collation}"
            );
            Link::new(login.clone()).run(|connection| Ok(connection.query_row(&sql)?.text(0).to_owned()))
        };
        // Most need no table of their character set.
        let name = if sql.is_ascii() {
            None
        } else {
            charset_of_id(collation).map(Ok).or_else(|| self.login.as_ref().map(ask))
        };
        match name.map(|name| self.decode_lossy(&name?, sql)) {
            Some(Ok(text)) => Ok(text),
            Some(Err(error)) if error.kind() == ErrorKind::Transient => Err(error),
            _ => Ok(String::from_utf8_lossy(sql).into_owned()),
        }
    }

    /// For labels and statements, where a wrong character does little harm.
    pub fn decode_lossy(&self, name: &str, bytes: &[u8]) -> Result<String> {
        let charset = match self.get(name) {
            Err(_) if self.login.is_none() => Charset::Unchanged,
            found => found?,
        };
        let mut text = Vec::new();
        let is_text = charset.append(bytes, &mut text) != Decoded::NotText;
        Ok(String::from_utf8_lossy(if is_text { &text } else { bytes }).into_owned())
    }
}

impl Charset {
    /// Appends the text as UTF-8.
    #[inline]
    pub fn append(&self, bytes: &[u8], out: &mut Vec<u8>) -> Decoded {
        match self {
            Self::Unchanged => {}
            Self::Standard(_) if bytes.is_ascii() => {}
            _ => return self.convert(bytes, out),
        }
        out.extend_from_slice(bytes);
        Decoded::Exactly
    }

    fn convert(&self, bytes: &[u8], out: &mut Vec<u8>) -> Decoded {
        let mut push = |c: Option<char>| c.inspect(|&c| push_char(out, c)).is_some();
        let is_text = match self {
            Self::Table(page) => return page.append(bytes, out),
            Self::Unchanged => false,
            Self::Standard(encoding) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .inspect(|text| out.extend_from_slice(text.as_bytes()))
                .is_some(),
            Self::Utf16 { is_big_endian } => {
                let (units, rest) = bytes.as_chunks();
                let unit = if *is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                rest.is_empty() && char::decode_utf16(units.iter().copied().map(unit)).all(|c| push(c.ok()))
            }
            Self::Utf32 => {
                let (units, rest) = bytes.as_chunks();
                rest.is_empty() && units.iter().all(|&unit| push(char::from_u32(u32::from_be_bytes(unit))))
            }
        };
        if is_text { Decoded::Exactly } else { Decoded::NotText }
    }
}

#[inline]
pub fn push_char(out: &mut Vec<u8>, c: char) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

/// A collation's name starts with its character set's.
pub fn charset_in(collation: &str) -> &str {
    collation.split('_').next().unwrap_or(collation)
}

/// `None` for a collation that's newer than we are.
pub fn charset_of_id(collation: u16) -> Option<String> {
    const UNICODE: [&str; 5] = ["utf8mb3", "utf8mb4", "ucs2", "utf16", "utf32"];
    // MariaDB's own come in blocks.
    let name = match collation {
        576..=738 if collation % 32 < 4 => UNICODE[usize::from(collation - 576).div_euclid(32).min(4)],
        1024..2048 => return charset_of_id(collation - 1024),
        2048..3328 => UNICODE[usize::from(collation - 2048) / 256],
        _ => {
            let id =
                Some(CollationId::from(collation)).filter(|id| *id != CollationId::UNKNOWN_COLLATION_ID)?;
            return Some(Collation::resolve(id).charset().to_owned());
        }
    };
    Some(name.to_owned())
}

/// The most bytes that one character takes.
pub fn width(collation: &str) -> u32 {
    match charset_in(collation) {
        "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
        "utf8mb3" | "utf8" | "ujis" | "eucjpms" => 3,
        "ucs2" | "big5" | "sjis" | "cp932" | "euckr" | "gb2312" | "gbk" => 2,
        _ => 1,
    }
}
