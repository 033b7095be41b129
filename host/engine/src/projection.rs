//! A transform's `projection`: which columns go on, under which names.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, StringArray};
use inlet_core::{ChangeBatch, Column, DataType, Error, Result, Table, Transform};
use regex::Regex;

const EVENT_TYPE: &str = "__data_event_type__";
const OTHER_METADATA: [&str; 4] = ["__namespace_name__", "__schema_name__", "__table_name__", "op_ts"];

/// `*`, or a name with an optional alias, up to the next comma.
static ITEM: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let name = r"`(?:[^`]|``)+`|[\p{Alphabetic}_$][\w$]*";
    Regex::new(&format!(r"^\s*(?:\\?\*|({name})(?:\s+(?i:AS\s+)?({name}))?)\s*(,|$)"))
});

#[derive(Debug, PartialEq)]
enum Item {
    AllColumns,
    Named { source: String, alias: String },
}

#[derive(Debug, PartialEq)]
pub struct Projection(Vec<Item>);

impl Projection {
    pub fn parse(text: &str) -> Result<Self> {
        let pattern = ITEM.as_ref().map_err(Error::fatal)?;
        let unquote = |name: regex::Match<'_>| match name.as_str().strip_prefix('`') {
            Some(quoted) => quoted[..quoted.len() - 1].replace("``", "`"),
            None => name.as_str().to_owned(),
        };
        let mut items = Vec::new();
        let mut rest = text;
        loop {
            let found = pattern.captures(rest).ok_or_else(|| not_built(rest.trim()))?;
            items.push(match found.get(1).map(unquote) {
                Some(source) => Item::Named { alias: found.get(2).map_or(source.clone(), unquote), source },
                None => Item::AllColumns,
            });
            if found[3].is_empty() {
                return Ok(Self(items));
            }
            rest = &rest[found[0].len()..];
        }
    }

    /// The projected columns, and what fills each. A repeated name replaces the earlier column in place.
    pub fn bind(&self, source: &Table) -> Result<(Vec<Column>, Vec<Origin>)> {
        let (mut columns, mut origins) = (Vec::<Column>::new(), Vec::new());
        let mut add = |column: Column, origin| match columns
            .iter()
            .position(|earlier| earlier.name == column.name)
        {
            Some(index) => (columns[index], origins[index]) = (Column { id: index as u32, ..column }, origin),
            None => {
                columns.push(Column { id: columns.len() as u32, ..column });
                origins.push(origin);
            }
        };
        for item in &self.0 {
            match item {
                Item::AllColumns => {
                    source
                        .columns
                        .iter()
                        .enumerate()
                        .for_each(|(index, column)| add(column.clone(), Origin::Column(index)));
                }
                Item::Named { source: name, alias } => match source.require_column(name) {
                    Ok(index) => add(
                        Column { name: alias.clone(), ..source.columns[index].clone() },
                        Origin::Column(index),
                    ),
                    Err(_) if name == EVENT_TYPE => {
                        add(
                            Column {
                                id: 0,
                                name: alias.clone(),
                                data_type: DataType::STRING,
                                nullable: false,
                            },
                            Origin::EventType,
                        );
                    }
                    Err(_) if OTHER_METADATA.contains(&name.as_str()) => return Err(not_built(name)),
                    Err(unknown) => return Err(unknown),
                },
            }
        }
        Ok((columns, origins))
    }
}

fn not_built(text: &str) -> Error {
    let problem = if text.is_empty() {
        "a column is missing".to_owned()
    } else {
        format!("`{text}` isn't supported yet")
    };
    Error::definition(problem).with_fix(format!(
        r"a projection may have `\*`, columns, `column AS name` and `{EVENT_TYPE} AS name`"
    ))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Column(usize),
    EventType,
}

/// A projection, bound to one source table.
pub struct Project {
    pub output: Arc<Table>,
    pub origins: Vec<Origin>,
}

impl Transform for Project {
    fn apply(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let fill = |origin: &Origin| -> ArrayRef {
            match *origin {
                Origin::Column(index) => batch.columns[index].clone(),
                Origin::EventType => {
                    Arc::new(StringArray::from_iter_values(batch.kinds.iter().map(|kind| kind.symbol())))
                }
            }
        };
        Ok(ChangeBatch {
            table: self.output.clone(),
            columns: self.origins.iter().map(fill).collect(),
            ..batch
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_be_quoted_and_aliased() {
        let named = |source: &str, alias: &str| Item::Named { source: source.into(), alias: alias.into() };
        assert_eq!(
            Projection::parse("\\*, `a,``b` as 数量,\n id, __data_event_type__ AS op").unwrap(),
            Projection(vec![
                Item::AllColumns,
                named("a,`b", "数量"),
                named("id", "id"),
                named(EVENT_TYPE, "op")
            ])
        );
    }

    #[test]
    fn an_expression_is_refused_by_name() {
        let message = Projection::parse("id, UPPER(name) AS n").unwrap_err().to_string();
        assert_eq!(message, "`UPPER(name) AS n` isn't supported yet");
    }
}
