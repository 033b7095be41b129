//! Hashes, redacts or partly hides columns. No error may quote a value or the salt.

use std::fmt::Write;
use std::iter::repeat_n;

use hmac::{Hmac, KeyInit, Mac};
use inlet_sdk::{Batch, Edit, Options, Plugin, Result, Shape, Table, TypeKind, Value};
use sha2::{Digest, Sha256};

const METHODS: [(&str, Method); 3] =
    [("hash", Method::Hash), ("redact", Method::Redact), ("partial", Method::Partial)];
const OPTIONS: [&str; 6] = ["hash", "redact", "partial", "salt", "keep-first", "keep-last"];

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Hash,
    Redact,
    Partial,
}

struct Target {
    column: String,
    method: Method,
    option: &'static str,
}

struct Mask {
    targets: Vec<Target>,
    salted: Option<Hmac<Sha256>>,
    keep_first: usize,
    keep_last: usize,
}

impl Plugin for Mask {
    fn open(options: &Options) -> Result<Self> {
        if let Some(name) = options.names().find(|name| !OPTIONS.contains(name)) {
            return Err(format!("there's no option `{name}`; the options are {}", OPTIONS.join(", ")).into());
        }
        let count = |name, default| match options.get(name) {
            Some(text) => text.parse().map_err(|_| format!("`{name}` must be a whole number, 0 or more")),
            None => Ok(default),
        };
        let salted = match options.get("salt") {
            Some("") => return Err("`salt` is empty; give it a value, or remove it".into()),
            salt => salt.map(|salt| Hmac::new_from_slice(salt.as_bytes())).transpose()?,
        };
        Ok(Self {
            targets: targets(options)?,
            salted,
            keep_first: count("keep-first", 0)?,
            keep_last: count("keep-last", 4)?,
        })
    }

    fn reshape(&self, shape: &mut Shape, previous: Option<&Table>) -> Result<()> {
        let table = shape.input();
        for target @ Target { column: name, method, option } in &self.targets {
            let column = table.column(name).ok_or_else(|| target.missing_from(table, previous))?;
            if *method != Method::Hash && table.is_primary_key(name) {
                return Err(format!(
                    "`{name}` is in the primary key of {}, so `{option}` would merge different rows; \
                     list it under `hash` instead",
                    table.full_name()
                )
                .into());
            }
            // Partly hidden text keeps its length, so its type still fits.
            if *method != Method::Partial || column.data_type.kind != TypeKind::Text {
                shape.retype(name, "STRING")?;
            }
        }
        Ok(())
    }

    fn batch(&mut self, batch: &Batch) -> Result<Edit> {
        let mut edit = Edit::new();
        let (mut scratch, mut masked) = (String::new(), String::new());
        for Target { column, method, .. } in &self.targets {
            let mut builder = batch.builder(column)?;
            for value in batch.column(column)?.iter() {
                masked.clear();
                match (method, value) {
                    (_, Value::Null) => {}
                    (Method::Hash, Value::Binary(bytes)) => self.hash(bytes, &mut masked),
                    (Method::Hash, _) => self.hash(text_of(value, &mut scratch)?.as_bytes(), &mut masked),
                    (Method::Redact, _) => masked.push_str("***"),
                    (Method::Partial, _) => self.hide_middle(text_of(value, &mut scratch)?, &mut masked),
                }
                builder.push((!value.is_null()).then_some(&masked))?;
            }
            edit = edit.set_column(builder);
        }
        Ok(edit)
    }
}

impl Mask {
    fn hash(&self, bytes: &[u8], out: &mut String) {
        let digest = match &self.salted {
            Some(salted) => salted.clone().chain_update(bytes).finalize().into_bytes(),
            None => Sha256::digest(bytes),
        };
        for byte in digest {
            out.extend(
                [byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])),
            );
        }
    }

    fn hide_middle(&self, text: &str, out: &mut String) {
        let length = text.chars().count();
        if length <= self.keep_first.saturating_add(self.keep_last) {
            return out.extend(repeat_n('*', length));
        }
        let hidden = self.keep_first..length - self.keep_last;
        out.extend(
            text.chars().enumerate().map(|(at, shown)| if hidden.contains(&at) { '*' } else { shown }),
        );
    }
}

impl Target {
    fn missing_from(&self, table: &Table, previous: Option<&Table>) -> String {
        let (Self { column, option, .. }, table) = (self, table.full_name());
        if previous.is_some_and(|previous| previous.column(column).is_some()) {
            format!(
                "the column `{column}` of {table} was renamed or dropped; \
                 put its new name in the option `{option}`, or remove it from there"
            )
        } else {
            format!(
                "{table} has no column `{column}`; correct the name in the option `{option}`, or remove it"
            )
        }
    }
}

fn targets(options: &Options) -> Result<Vec<Target>> {
    let mut targets = Vec::<Target>::new();
    for (option, method) in METHODS.into_iter().filter(|(option, _)| options.get(option).is_some()) {
        for column in options.list(option)? {
            if targets.iter().any(|target| target.column == column) {
                return Err(format!("the column `{column}` is listed twice; list it once").into());
            }
            targets.push(Target { column, method, option });
        }
    }
    if targets.is_empty() {
        return Err(
            "no column is listed; set at least one of the options `hash`, `redact` and `partial`".into()
        );
    }
    Ok(targets)
}

fn text_of<'a>(value: Value<'a>, scratch: &'a mut String) -> Result<&'a str> {
    if let Value::Text(text) = value {
        return Ok(text);
    }
    scratch.clear();
    write!(scratch, "{value}")?;
    Ok(scratch)
}

inlet_sdk::export_transform!(Mask);
