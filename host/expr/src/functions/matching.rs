//! LIKE, SIMILAR TO and the REGEXP functions.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, StringBuilder};
use inlet_core::{DataType, ErrorKind};
use regex::Regex;

use super::constructors::list;
use super::literal_checks::escape_character;
use super::strings::push_bounded;
use super::substrings::units;
use crate::Remark;
use crate::bind::{Site, Want};
use crate::eval::{Node, Nulls, Values, ensure_room};
use crate::patterns::{GroupFinder, Prepared, java_matches, java_regex, like_regex, similar_regex};
use crate::remark::Checked;

/// Also SIMILAR TO.
pub(super) fn like(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    let escape = match site.arguments.get(2).map(Node::constant) {
        None => None,
        Some(None) => {
            return Err(site
                .remark(2, "ESCAPE must be the same for every row")
                .with_fix("write a literal")
                .into());
        }
        Some(Some(escape)) => match escape.optional_texts()(0).map(escape_character) {
            None => return Ok(Node::of_constant(DataType::Boolean, Values::null(DataType::Boolean))),
            Some(Ok(escape)) => Some(escape),
            Some(Err(error)) => return Err(Remark::of_error(site.binder.clause, site.offset, &error).into()),
        },
    };
    if site.name == "LIKE" && escape.is_none() {
        site.upstream_fails_on_null(0);
        let may_have_percent = site.constant(1).is_none_or(|pattern| pattern.texts()(0).contains('%'));
        if may_have_percent && site.exprs[1].as_literal().is_none() {
            site.note_difference(
                "when its pattern has `%` this is SQL's LIKE; Flink CDC always searches by regular expression",
                "for SQL's LIKE always, add ESCAPE; for a search always, use REGEXP_INSTR(…) > 0",
            );
        }
    }
    let compile = if site.name == "LIKE" { like_regex } else { similar_regex };
    let pattern = Prepared::new(&site, 1, move |text| compile(text, escape))?;
    site.strict(DataType::Boolean, move |call| {
        let (text, mut pattern) = (call.arguments[0].texts(), pattern.reader(call));
        call.booleans(|row| Ok(Some(pattern.at(row)?.is_match(text(row)))))
    })
}

/// A pattern that Java too would reject gives NULL, as in Flink CDC.
fn regex_argument(site: &Site) -> Checked<Prepared<Option<Regex>>> {
    Prepared::new(site, 1, |text| match java_regex(text) {
        Err(error) if error.kind() == ErrorKind::Definition => Ok(None),
        compiled => compiled.map(Some),
    })
}

/// NULL where an argument is, or where a pattern that comes from the row is bad.
fn nulls_of(site: &Site) -> Nulls {
    if site.exprs[1].as_text().is_some() { site.any_nulls() } else { Nulls::Anywhere }
}

pub(super) fn replace(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    let regex = regex_argument(&site)?;
    Ok(Node::apply(DataType::STRING, nulls_of(&site), site.arguments, true, move |call| {
        let (text, mut regex, new) =
            (call.arguments[0].texts(), regex.reader(call), call.arguments[2].texts());
        call.texts(|row, out| {
            let (text, mut copied) = (text(row), 0);
            let Some(regex) = regex.at(row)? else { return Ok(false) };
            for found in java_matches(regex, text) {
                out.push_str(&text[copied..found.start]);
                push_bounded(out, new(row))?;
                copied = found.end;
            }
            out.push_str(&text[copied..]);
            Ok(true)
        })
    }))
}

pub(super) fn count(site: Site) -> Checked<Node> {
    measure(site, |regex, text| java_matches(regex, text).count())
}

pub(super) fn position(site: Site) -> Checked<Node> {
    measure(site, |regex, text| regex.find(text).map_or(0, |found| units(&text[..found.start()]) + 1))
}

fn measure(mut site: Site, measure: fn(&Regex, &str) -> usize) -> Checked<Node> {
    site.expect(&[Want::Text])?;
    let regex = regex_argument(&site)?;
    site.partial(DataType::Int, move |call| {
        let (text, mut regex) = (call.arguments[0].texts(), regex.reader(call));
        call.longs(|row| Ok(regex.at(row)?.as_ref().map(|regex| measure(regex, text(row)) as i64)))
    })
}

/// The regex with the group's number, if it has such a group.
fn with_group(regex: Option<&Regex>, group: i64) -> Option<(&Regex, usize)> {
    regex.zip(usize::try_from(group).ok()).filter(|(regex, group)| *group < regex.captures_len())
}

/// Also REGEXP_SUBSTR.
pub(super) fn extract(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text, Want::Text, Want::Integer])?;
    let regex = regex_argument(&site)?;
    site.partial(DataType::STRING, move |call| {
        let (text, mut regex, group) =
            (call.arguments[0].texts(), regex.reader(call), call.integers_or(2, 0));
        let mut finder = GroupFinder::default();
        call.texts(|row, out| {
            let Some((regex, group)) = with_group(regex.at(row)?.as_ref(), group(row)) else {
                return Ok(false);
            };
            Ok(finder.group(regex, text(row), 0, group).map(|found| out.push_str(found)).is_some())
        })
    })
}

pub(super) fn extract_all(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Text, Want::Text, Want::Integer])?;
    let regex = regex_argument(&site)?;
    site.partial(DataType::array(DataType::STRING), move |call| {
        let (text, mut regex, group) =
            (call.arguments[0].texts(), regex.reader(call), call.integers_or(2, 1));
        let mut finder = GroupFinder::default();
        let (offsets, mut groups, nulls) = call.appended(StringBuilder::len, |row, groups| {
            let Some((regex, group)) = with_group(regex.at(row)?.as_ref(), group(row)) else {
                return Ok(false);
            };
            for found in java_matches(regex, text(row)) {
                groups.append_option(finder.group(regex, text(row), found.start, group));
                ensure_room(groups.values_slice().len() + size_of_val(groups.offsets_slice()))?;
            }
            Ok(true)
        })?;
        list(offsets, Arc::new(groups.finish()), nulls)
    })
}
