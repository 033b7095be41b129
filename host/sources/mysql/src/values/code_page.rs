//! A character set as a table, which the server fills by converting every code once.

use encoding_rs::GB18030;
use foldhash::HashMap;
use inlet_core::Result;

use super::charset::{Decoded, push_char, width};
use crate::client::{Connection, quote_name};

/// In the EUC encodings of Japanese, it starts a character of three bytes.
const THIRD_PLANE: u8 = 0x8f;

pub struct CodePage {
    /// By a character's bytes as a number. One that Unicode lacks is absent.
    characters: HashMap<u32, char>,
    /// The bytes of a character that starts with each.
    lengths: [u8; 256],
    keeps_ascii: bool,
    is_gb18030: bool,
}

impl CodePage {
    pub fn load(connection: &mut Connection, name: &str) -> Result<Self> {
        let digits: Vec<_> = (0..16).map(|digit| format!("SELECT {digit} AS d")).collect();
        let digits = digits.join(" UNION ALL ");
        let bytes = format!("(SELECT high.d * 16 + low.d AS b FROM ({digits}) AS high, ({digits}) AS low)");
        let pairs = format!("x.b * 256 + y.b AS n FROM {bytes} AS x, {bytes} AS y WHERE x.b >= 128");
        let mut codes = vec![format!("SELECT b AS n FROM {bytes} AS x")];
        codes.extend((width(name) > 1).then(|| format!("SELECT {pairs}")));
        codes
            .extend((width(name) == 3).then(|| format!("SELECT {} + {pairs}", u32::from(THIRD_PLANE) << 16)));

        let mut page = Self {
            characters: HashMap::default(),
            lengths: [1; 256],
            keeps_ascii: false,
            is_gb18030: name == "gb18030",
        };
        let text = format!("CONVERT(CHAR(n) USING {})", quote_name(name));
        let sql = format!(
            "SELECT n, CONVERT({text} USING utf8mb4) FROM ({}) AS codes \
             WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(CHAR(n))",
            codes.join(" UNION ALL ")
        );
        connection.for_each_row(&sql, |row| {
            let code: u32 = row.number(0)?;
            let length = (code | 1).ilog2() / 8 + 1;
            let longest = &mut page.lengths[(code >> (8 * (length - 1))) as usize];
            *longest = (*longest).max(length as u8);
            let known = row.text(1).chars().next().filter(|&c| c != '?' || code == u32::from(c));
            page.characters.extend(known.map(|c| (code, c)));
            Ok(())
        })?;
        page.keeps_ascii = (0..128u8).all(|byte| page.characters.get(&byte.into()) == Some(&byte.into()));
        Ok(page)
    }

    pub fn append(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Decoded {
        let mut outcome = Decoded::Exactly;
        while let [first, ..] = *bytes {
            if first.is_ascii() && self.keeps_ascii {
                let run = bytes.iter().position(|byte| !byte.is_ascii()).unwrap_or(bytes.len());
                out.extend_from_slice(bytes.split_off(..run).unwrap_or_default());
                continue;
            }
            let is_long = self.is_gb18030 && bytes.get(1).is_some_and(u8::is_ascii_digit);
            let length = if is_long { 4 } else { self.lengths[usize::from(first)].into() };
            let Some(code) = bytes.split_off(..length) else { return Decoded::NotText };
            let found = match is_long {
                // There are a million and a half of these, and a rule gives them.
                true => GB18030
                    .decode_without_bom_handling_and_without_replacement(code)
                    .and_then(|text| text.chars().next()),
                false => self
                    .characters
                    .get(&code.iter().fold(0, |high, &low| high << 8 | u32::from(low)))
                    .copied(),
            };
            outcome = if found.is_some() { outcome } else { Decoded::WithLoss };
            push_char(out, found.unwrap_or('?'));
        }
        outcome
    }
}
