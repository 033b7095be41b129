//! Functions that build one string from others.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use inlet_core::{DataType, Error, Result};

use super::substrings::{push_units, units};
use crate::bind::types::{Family, MAX_BINARY_LENGTH};
use crate::bind::{Site, Want};
use crate::eval::{Node, Nulls, Values, ensure_room};
use crate::patterns::quoted;
use crate::remark::Checked;
use crate::syntax::Expr;

const MAX_FILLED_MIB: usize = 16;

/// As forgiving as Java's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Appends, unless that makes the batch's result too big.
pub(super) fn push_bounded(out: &mut String, text: &str) -> Result<()> {
    ensure_room(out.len() + text.len()).map(|()| out.push_str(text))
}

pub(super) fn push_lossy(out: &mut String, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        out.push_str(chunk.valid());
        out.extend((!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER));
    }
}

pub(super) fn concat(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.null_aware(DataType::STRING, Nulls::Never, |call| {
        let parts: Vec<_> = call.arguments.iter().map(Values::optional_texts).collect();
        call.texts(|row, out| {
            parts.iter().try_for_each(|part| push_bounded(out, part(row).unwrap_or("null"))).map(|()| true)
        })
    })
}

pub(super) fn concat_ws(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    let nulls = site.arguments[0].nulls;
    site.null_aware(DataType::STRING, nulls, |call| {
        let parts: Vec<_> = call.arguments.iter().map(Values::optional_texts).collect();
        call.texts(|row, out| {
            let Some(separator) = parts[0](row) else { return Ok(false) };
            for (index, part) in parts[1..].iter().filter_map(|part| part(row)).enumerate() {
                out.push_str(if index == 0 { "" } else { separator });
                push_bounded(out, part)?;
            }
            Ok(true)
        })
    })
}

pub(super) fn upper(site: Site) -> Checked<Node> {
    change_case(site, str::make_ascii_uppercase, |out, text| {
        out.extend(text.chars().flat_map(char::to_uppercase))
    })
}

pub(super) fn lower(site: Site) -> Checked<Node> {
    change_case(site, str::make_ascii_lowercase, |out, text| {
        // Sigma is the one letter whose lower case depends on its neighbours.
        if text.contains('Σ') {
            out.push_str(&text.to_lowercase())
        } else {
            out.extend(text.chars().flat_map(char::to_lowercase))
        }
    })
}

fn change_case(mut site: Site, ascii: fn(&mut str), general: fn(&mut String, &str)) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.upstream_fails_on_null(0);
    site.strict(DataType::STRING, move |call| {
        let text = call.arguments[0].texts();
        call.written(|row, out| {
            let (text, start) = (text(row), out.len());
            if !text.is_ascii() {
                return general(out, text);
            }
            out.push_str(text);
            ascii(&mut out[start..]);
        })
    })
}

pub(super) fn trim(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.upstream_fails_on_null(0);
    let side = site.exprs.get(1).and_then(Expr::as_text);
    if side.is_some() {
        site.note_correction(
            "TRIM removed blanks from both ends, whatever side and characters it was given",
            "TRIM(s)",
        );
    }
    let (trims_start, trims_end) = (side != Some("TRAILING"), side != Some("LEADING"));
    site.strict(DataType::STRING, move |call| {
        let (text, characters) = (call.arguments[0].texts(), call.arguments.get(2).map(Values::texts));
        call.written(|row, out| {
            let is_trimmed = |character: char| {
                characters.as_ref().map_or(character <= ' ', |characters| characters(row).contains(character))
            };
            out.push_str(trimmed(text(row), trims_start, trims_end, is_trimmed));
        })
    })
}

fn trimmed(text: &str, trims_start: bool, trims_end: bool, is_trimmed: impl Fn(char) -> bool) -> &str {
    let rest = if trims_start { text.trim_start_matches(&is_trimmed) } else { text };
    if trims_end { rest.trim_end_matches(is_trimmed) } else { rest }
}

/// LTRIM, RTRIM and BTRIM.
pub(super) fn trim_characters(mut site: Site) -> Checked<Node> {
    site.default_text(1, " ");
    site.expect(&[Want::Text])?;
    let (trims_start, trims_end) = (site.name != "RTRIM", site.name != "LTRIM");
    site.strict(DataType::STRING, move |call| {
        let (text, characters) = (call.arguments[0].texts(), call.arguments[1].texts());
        call.written(|row, out| {
            out.push_str(trimmed(text(row), trims_start, trims_end, |character| {
                characters(row).contains(character)
            }));
        })
    })
}

/// LPAD and RPAD.
pub(super) fn pad(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text, Want::Integer, Want::Text])?;
    let is_left = site.name == "LPAD";
    let is_total = site.constant(1).is_some_and(|length| length.integers()(0) >= 0)
        && site.constant(2).is_some_and(|filler| !filler.texts()(0).is_empty());
    let nulls = if is_total { site.any_nulls() } else { Nulls::Anywhere };
    Ok(Node::apply(DataType::STRING, nulls, site.arguments, true, move |call| {
        let (text, length, filler) =
            (call.arguments[0].texts(), call.arguments[1].integers(), call.arguments[2].texts());
        call.texts(|row, out| {
            let (text, filler) = (text(row), filler(row));
            let (Ok(length), false) = (usize::try_from(length(row)), filler.is_empty()) else {
                return Ok(false);
            };
            let (missing, unit) = (length.saturating_sub(units(text)), units(filler));
            if !is_left {
                push_units(out, text, 0..length);
            }
            push_repeated(out, filler, missing / unit)?;
            push_units(out, filler, 0..missing % unit);
            if is_left {
                push_units(out, text, 0..length);
            }
            Ok(true)
        })
    }))
}

pub(super) fn repeat(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text, Want::Integer])?;
    site.strict(DataType::STRING, |call| {
        let (text, times) = (call.arguments[0].texts(), call.arguments[1].integers());
        call.texts(|row, out| {
            push_repeated(out, text(row), times(row).try_into().unwrap_or(0)).map(|()| true)
        })
    })
}

fn push_repeated(out: &mut String, text: &str, times: usize) -> Result<()> {
    let (start, total) = (out.len(), text.len().saturating_mul(times));
    if total > MAX_FILLED_MIB << 20 {
        return Err(Error::fatal(format!("the result would be longer than {MAX_FILLED_MIB} MiB"))
            .with_fix("use a smaller count, or bound it with IF"));
    }
    out.push_str(if total == 0 { "" } else { text });
    while out.len() - start < total {
        let done = out.len() - start;
        out.extend_from_within(start..start + done.min(total - done));
    }
    Ok(())
}

pub(super) fn replace(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.strict(DataType::STRING, |call| {
        let [text, old, new] = [0, 1, 2].map(|index| call.arguments[index].texts());
        call.texts(|row, out| {
            for (index, kept) in text(row).split(old(row)).enumerate() {
                push_bounded(out, if index == 0 { "" } else { new(row) })?;
                out.push_str(kept);
            }
            Ok(true)
        })
    })
}

pub(super) fn to_base64(mut site: Site) -> Checked<Node> {
    if site.family_of(0) != Family::Binary {
        site.expect(&[Want::Text])?;
    }
    site.strict(DataType::STRING, |call| {
        let bytes = call.arguments[0].bytes();
        call.written(|row, out| BASE64.encode_string(bytes(row), out))
    })
}

pub(super) fn from_base64(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.strict(DataType::STRING, |call| {
        let (text, mut bytes) = (call.arguments[0].texts(), Vec::new());
        call.texts(|row, out| {
            bytes.clear();
            decode_base64(text(row), &mut bytes)?;
            push_lossy(out, &bytes);
            Ok(true)
        })
    })
}

pub(super) fn from_base64_binary(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    site.strict(DataType::VarBinary(MAX_BINARY_LENGTH), |call| {
        let text = call.arguments[0].texts();
        call.binaries(|row, out| decode_base64(text(row), out).map(|()| true))
    })
}

fn decode_base64(text: &str, out: &mut Vec<u8>) -> Result<()> {
    BASE64.decode_vec(text, out).map_err(|_| Error::fatal(format!("{} isn't base64", quoted(text))))
}
