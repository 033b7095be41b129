//! How one key's records become one row.

use std::collections::BTreeMap;

use inlet_config::units::split_list;
use inlet_core::Result;

use super::refused::not_built;
use super::unread::Unread;

pub const SEQUENCE_FIELD: &str = "sequence.field";
pub const ROWKIND_FIELD: &str = "rowkind.field";
pub const REMOVING_GROUPS: &str = "partial-update.remove-record-on-sequence-group";
pub const FIELDS: &str = "fields.";
const DEFAULT_FUNCTION: &str = "fields.default-aggregate-function";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeEngine {
    Deduplicate,
    PartialUpdate,
    Aggregation,
    FirstRow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Sum,
    Product,
    Max,
    Min,
    LastValue,
    LastNonNull,
    FirstValue,
    FirstNonNull,
    ListAgg,
    BoolAnd,
    BoolOr,
}

const FUNCTIONS: [(&str, Function); 12] = [
    ("sum", Function::Sum),
    ("product", Function::Product),
    ("max", Function::Max),
    ("min", Function::Min),
    ("last_value", Function::LastValue),
    ("last_non_null_value", Function::LastNonNull),
    ("first_value", Function::FirstValue),
    ("first_non_null_value", Function::FirstNonNull),
    ("listagg", Function::ListAgg),
    ("bool_and", Function::BoolAnd),
    ("bool_or", Function::BoolOr),
    ("first_not_null_value", Function::FirstNonNull),
];

impl Function {
    pub fn name(self) -> &'static str {
        FUNCTIONS.iter().find(|(_, function)| *function == self).map_or("", |(name, _)| name)
    }
}

#[derive(Debug, Clone, Default)]
pub struct FieldOptions {
    pub function: Option<Function>,
    pub ignores_retractions: bool,
    pub delimiter: Option<String>,
    pub is_distinct: bool,
}

#[derive(Debug, Clone)]
pub struct MergeOptions {
    pub engine: MergeEngine,
    pub sequence_fields: Vec<String>,
    pub is_descending: bool,
    pub rowkind_field: Option<String>,
    pub ignores_deletes: bool,
    pub ignores_update_before: bool,
    pub removes_on_delete: bool,
    pub default_function: Option<Function>,
    pub fields: BTreeMap<String, FieldOptions>,
    /// The ordering columns, and those that they protect.
    pub sequence_groups: Vec<(Vec<String>, Vec<String>)>,
    /// Ordering columns whose group's delete removes the row.
    pub removing_groups: Vec<String>,
}

impl MergeOptions {
    /// Why a key's row isn't just its last record.
    pub fn why_rows_count(&self) -> Option<&'static str> {
        match self.engine {
            MergeEngine::Aggregation => Some("its merge engine is aggregation"),
            MergeEngine::PartialUpdate => Some("its merge engine is partial-update"),
            MergeEngine::FirstRow => Some("its merge engine is first-row"),
            MergeEngine::Deduplicate if !self.sequence_fields.is_empty() => Some("it has `sequence.field`"),
            MergeEngine::Deduplicate => self.rowkind_field.as_ref().map(|_| "it has `rowkind.field`"),
        }
    }

    pub fn read(options: &mut Unread) -> Result<Self> {
        use MergeEngine::*;
        let engine = options.choice(
            "merge-engine",
            [
                ("deduplicate", Deduplicate),
                ("partial-update", PartialUpdate),
                ("aggregation", Aggregation),
                ("first-row", FirstRow),
            ],
        )?;
        let mut ignored_by_old_name = false;
        for old in ["partial-update", "deduplicate", "first-row"] {
            ignored_by_old_name = options.switch(&format!("{old}.ignore-delete"), ignored_by_old_name)?;
        }
        let merges_fields = matches!(engine, PartialUpdate | Aggregation);
        let mut read = Self {
            engine,
            sequence_fields: options.names(SEQUENCE_FIELD),
            is_descending: options
                .choice("sequence.field.sort-order", [("ascending", false), ("descending", true)])?,
            rowkind_field: options.text(ROWKIND_FIELD),
            ignores_deletes: options.switch("ignore-delete", ignored_by_old_name)?,
            ignores_update_before: options.switch("ignore-update-before", false)?,
            removes_on_delete: match engine {
                PartialUpdate => options.switch("partial-update.remove-record-on-delete", false)?,
                Aggregation => options.switch("aggregation.remove-record-on-delete", false)?,
                Deduplicate | FirstRow => false,
            },
            default_function: merges_fields
                .then(|| read_function(options, DEFAULT_FUNCTION))
                .transpose()?
                .flatten(),
            fields: BTreeMap::new(),
            sequence_groups: Vec::new(),
            removing_groups: if engine == PartialUpdate {
                options.names(REMOVING_GROUPS)
            } else {
                Vec::new()
            },
        };
        let keys: Vec<_> = options.0.keys().filter(|key| key.starts_with(FIELDS)).cloned().collect();
        keys.iter().try_for_each(|key| read.read_field_option(options, key))?;
        Ok(read)
    }

    fn read_field_option(&mut self, options: &mut Unread, key: &str) -> Result<()> {
        let (name, setting) = key[FIELDS.len()..].rsplit_once('.').unwrap_or_default();
        let is_for_another_engine = match setting {
            "sequence-group" => self.engine != MergeEngine::PartialUpdate,
            "aggregate-function" | "ignore-retract" | "list-agg-delimiter" | "distinct" => {
                matches!(self.engine, MergeEngine::Deduplicate | MergeEngine::FirstRow)
            }
            _ => key == DEFAULT_FUNCTION,
        };
        if is_for_another_engine {
            return Ok(());
        }
        if setting == "sequence-group" {
            self.sequence_groups.push((split_list(name, ","), options.names(key)));
            return Ok(());
        }
        let field = self.fields.entry(name.to_owned()).or_default();
        match setting {
            "aggregate-function" => field.function = read_function(options, key)?,
            "ignore-retract" => field.ignores_retractions = options.switch(key, false)?,
            "list-agg-delimiter" => field.delimiter = options.text(key),
            "distinct" => field.is_distinct = options.switch(key, false)?,

            _ => return Err(not_built(key, &options.0[key], "remove it")),
        }
        Ok(())
    }
}

fn read_function(options: &mut Unread, key: &str) -> Result<Option<Function>> {
    let Some(text) = options.text(key) else { return Ok(None) };
    let found = FUNCTIONS.iter().find(|(name, _)| *name == text.trim());
    found.map(|(_, function)| Some(*function)).ok_or_else(|| {
        let names: Vec<_> = FUNCTIONS[..FUNCTIONS.len() - 1].iter().map(|(name, _)| *name).collect();
        not_built(key, &text, &format!("use one of: {}", names.join(", ")))
    })
}
