//! A partial JSON update: the changes that lead from the old document to the new.

use super::json::{self, MAX_DEPTH, Value};
use crate::cursor::{Cursor, Malformed, Parsed};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// Only the containers on a change's path are opened.
enum Node<'a> {
    Stored(Value<'a>),
    /// An array's keys are empty.
    Open {
        is_object: bool,
        members: Vec<(Vec<u8>, Node<'a>)>,
    },
}

enum PathLeg {
    Key(Vec<u8>),
    Index(usize),
    FromLast(usize),
}

pub fn write_patched(old: &[u8], changes: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    let (mut root, mut input) = (Node::Stored(json::document(old)), Cursor(changes));
    while !input.is_empty() {
        let (operation, path) = (input.u8()?, parse_path(input.packed_bytes()?).ok_or(Malformed)?);
        let value = if operation == REMOVE { &[] } else { input.packed_bytes()? };
        root.change(&path, operation, Node::Stored(json::document(value)))?;
    }
    // Damaged offsets could make values share bytes.
    root.write(out, out.len() + 128 + 16 * (old.len() + changes.len()))
}

impl<'a> Node<'a> {
    fn open(&mut self) -> Parsed<()> {
        if let Self::Stored(value) = *self
            && json::is_container(value.0)
        {
            let mut members = Vec::new();
            let mut key_bytes = 0;
            json::for_each_member(value, |key, member| {
                key_bytes += key.map_or(0, <[u8]>::len);
                members.push((key.unwrap_or_default().to_vec(), Self::Stored(member)));
                if key_bytes > value.1.0.len() { Err(Malformed) } else { Ok(()) }
            })?;
            *self = Self::Open { is_object: json::is_object(value.0), members };
        }
        Ok(())
    }

    fn change(&mut self, path: &[PathLeg], operation: u8, value: Self) -> Parsed<()> {
        let [step, rest @ ..] = path else {
            *self = value;
            return if operation == REPLACE { Ok(()) } else { Err(Malformed) };
        };
        self.open()?;
        let (members, key, place) = match (&mut *self, step) {
            (Self::Open { is_object: true, members }, PathLeg::Key(key)) => {
                // The server's order: by length, then by bytes.
                let place = members.binary_search_by(|(own, _)| (own.len(), own).cmp(&(key.len(), key)));
                (members, key.clone(), place)
            }
            (Self::Open { is_object: false, members }, PathLeg::Index(_) | PathLeg::FromLast(_)) => {
                let count = members.len();
                let place = match *step {
                    PathLeg::FromLast(back) => count.checked_sub(back.saturating_add(1)).ok_or(0),
                    PathLeg::Index(index) if index < count => Ok(index),
                    _ => Err(count),
                };
                (members, Vec::new(), place)
            }
            // Any other value stands for an array of itself.
            (_, PathLeg::Index(0) | PathLeg::FromLast(0)) => return self.change(rest, operation, value),
            _ => return Err(Malformed),
        };
        match (place, operation, rest) {
            (Ok(index), REMOVE, []) => drop(members.remove(index)),
            (Ok(index), INSERT, []) if !matches!(step, PathLeg::Key(_)) => {
                members.insert(index, (key, value))
            }
            (Err(index), INSERT, []) => members.insert(index, (key, value)),
            (Ok(index), ..) => return members[index].1.change(rest, operation, value),
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>, limit: usize) -> Parsed<()> {
        let (is_object, members) = match self {
            _ if out.len() > limit => return Err(Malformed),
            Self::Stored(value) => return json::write_value(*value, out),
            Self::Open { is_object, members } => (*is_object, members),
        };
        out.push(if is_object { b'{' } else { b'[' });
        for (index, (key, member)) in members.iter().enumerate() {
            if index > 0 {
                out.extend(b", ");
            }
            if is_object {
                json::write_string(key, out)?;
                out.extend(b": ");
            }
            member.write(out, limit)?;
        }
        out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }
}

/// Such as `$.a."b c"[2][last-1]`, as the server prints it.
fn parse_path(path: &[u8]) -> Option<Vec<PathLeg>> {
    let (mut rest, mut steps) = (str::from_utf8(path).ok()?.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && steps.len() <= MAX_DEPTH {
        let step;
        (step, rest) = if let Some(inside) = rest.strip_prefix('[') {
            let (index, after) = inside.split_once(']')?;
            match index.strip_prefix("last") {
                Some("") => (PathLeg::FromLast(0), after),
                Some(back) => (PathLeg::FromLast(back.strip_prefix('-')?.parse().ok()?), after),
                None => (PathLeg::Index(index.parse().ok()?), after),
            }
        } else if rest.starts_with(".\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            (PathLeg::Key(strings.next()?.ok()?.into()), &rest[1 + strings.byte_offset()..])
        } else {
            let name = rest.strip_prefix('.')?;
            let (key, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (PathLeg::Key(key.into()), after)
        };
        steps.push(step);
    }
    rest.is_empty().then_some(steps)
}
