//! How a table that the sink already has differs from the one that the pipeline would make.

use std::collections::BTreeSet;

use inlet_core::{Alteration, Column, DataType, Error, OVERWRITE, Position, Table};

pub enum Difference {
    /// The pipeline's column has no place.
    Missing(Column),
    Narrow {
        theirs: Column,
        ours: DataType,
    },
    /// The pipeline's column may be NULL.
    NotNull(Column),
    /// It's NOT NULL, and the pipeline has no such column.
    Unfilled(Column),
    Key {
        kind: &'static str,
        theirs: Vec<String>,
        ours: Vec<String>,
    },
}

pub fn differences(theirs: &Table, ours: &Table) -> Vec<Difference> {
    let mut found = Vec::new();
    for column in &ours.columns {
        let Some(target) = theirs.column(&column.name) else {
            found.push(Difference::Missing(column.clone()));
            continue;
        };
        if !target.data_type.holds(column.data_type) {
            found.push(Difference::Narrow { theirs: target.clone(), ours: column.data_type });
        }
        if column.nullable && !target.nullable {
            found.push(Difference::NotNull(target.clone()));
        }
    }
    let unfilled =
        theirs.columns.iter().filter(|column| !column.nullable && ours.column(&column.name).is_none());
    found.extend(unfilled.cloned().map(Difference::Unfilled));

    // A sink may have added partition columns to the primary key.
    let partitions = [theirs, ours].map(|table| table.column_names(&table.partition_keys));
    let primary = [theirs, ours].map(|table| {
        let names = table.column_names(&table.primary_key).into_iter();
        names.filter(|name| !partitions.iter().flatten().any(|partition| partition == name)).collect()
    });
    let declared =
        [Some(("primary", primary)), (!ours.partition_keys.is_empty()).then_some(("partition", partitions))];
    for (kind, [theirs, ours]) in declared.into_iter().flatten() {
        if BTreeSet::from_iter(&theirs) != BTreeSet::from_iter(&ours) {
            found.push(Difference::Key { kind, theirs, ours });
        }
    }
    found
}

/// Whether rows that the pipeline tells apart stay apart.
pub fn keeps_rows_apart(theirs: &Table, ours: &Table) -> bool {
    let their_key = theirs.column_names(&theirs.identity());
    theirs.primary_key.is_empty()
        || ours.column_names(&ours.identity()).iter().all(|name| their_key.contains(name))
}

/// The narrowest type that holds the values of both, if one does.
pub fn widened(theirs: DataType, ours: DataType) -> Option<DataType> {
    [theirs, ours, theirs.merged_with(ours)].into_iter().find(|wide| wide.holds(theirs) && wide.holds(ours))
}

impl Difference {
    pub fn describe(&self) -> String {
        match self {
            Self::Missing(column) => format!("it has no column `{}` ({})", column.name, column.data_type),
            Self::Narrow { theirs, ours } => {
                format!("its `{}` is {}, not {ours}", theirs.name, theirs.data_type)
            }
            Self::NotNull(column) => {
                format!("its `{}` is NOT NULL, and the pipeline's may be NULL", column.name)
            }
            Self::Unfilled(column) => {
                format!("its `{}` is NOT NULL, and the pipeline has no such column", column.name)
            }
            Self::Key { kind, theirs, ours } => {
                format!("its {kind} key is ({}), not ({})", theirs.join(", "), ours.join(", "))
            }
        }
    }

    /// What removes the difference and loses nothing. A key is never touched.
    pub fn safe_repair(&self, theirs: &Table) -> Option<Alteration> {
        let is_key = |column: &Column| theirs.column_names(&theirs.identity()).contains(&column.name);
        match self {
            Self::Missing(column) => {
                Some(Alteration::Add(Column { nullable: true, ..column.clone() }, Position::Last))
            }
            Self::Narrow { theirs: column, ours } if !is_key(column) => {
                Some(Alteration::Retype(column.name.clone(), widened(column.data_type, *ours)?))
            }
            Self::NotNull(column) | Self::Unfilled(column) if !is_key(column) => {
                Some(Alteration::AllowNull(column.name.clone()))
            }
            _ => None,
        }
    }
}

/// Lists the differences, with the Flink SQL that repairs those that can be repaired.
pub fn refusal(theirs: &Table, differences: &[&Difference]) -> Error {
    let quote = |name: &str| format!("`{}`", name.replace('`', "``"));
    let (mut repaired, mut statements, mut is_beyond_repair) = (theirs.clone(), Vec::new(), false);
    for difference in differences {
        let repair = difference.safe_repair(theirs).or_else(|| match difference {
            Difference::Narrow { theirs: column, ours }
                if !theirs.column_names(&theirs.identity()).contains(&column.name) =>
            {
                Some(Alteration::Retype(column.name.clone(), column.data_type.merged_with(*ours)))
            }
            _ => None,
        });
        is_beyond_repair |= repair.is_none();
        repaired = repair.and_then(|repair| repair.apply_to(&repaired).ok()).unwrap_or(repaired);
    }
    for column in repaired.columns.iter().filter(|&column| theirs.column(&column.name) != Some(column)) {
        let verb = if theirs.column(&column.name).is_some() { "MODIFY" } else { "ADD" };
        let table = format!("{}.{}", quote(&theirs.name.database), quote(&theirs.name.table));
        statements.push(format!(
            "ALTER TABLE {table} {verb} {} {};",
            quote(&column.name),
            column.full_type()
        ));
    }
    let keys = is_beyond_repair.then(|| {
        format!("a key can't be changed in place: make the transform's keys and types agree with the table's, or route to a new table, or replace its primary key and all its rows with {OVERWRITE}")
    });
    let repairs = (!statements.is_empty()).then(|| format!("in Flink SQL, run {}", statements.join(" ")));
    let all: Vec<_> = differences.iter().map(|difference| difference.describe()).collect();
    Error::fatal(format!("the sink's table doesn't fit the pipeline: {}", all.join("; ")))
        .with_fix(keys.into_iter().chain(repairs).collect::<Vec<_>>().join(". For the rest, "))
}
