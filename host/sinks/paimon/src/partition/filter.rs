//! Partitions that a user names, such as `day=2024-01-31,hour=7;day=2024-02-01`.

use std::str::FromStr;

use inlet_config::units::split_list;
use inlet_core::json::from_json;
use inlet_core::{Error, Result, Within};

use crate::format::binary_row::StoredRow;
use crate::format::datum::{Cells, Datum};
use crate::layout::Layout;

/// Any of the alternatives, each of which gives values for some of the partition columns.
#[derive(Debug, Clone)]
pub struct PartitionNames(Vec<Vec<(String, String)>>);

impl FromStr for PartitionNames {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |part: &str| {
            Error::definition(format!("`{part}` names no partition"))
                .with_fix("write COLUMN=VALUE, with `,` between columns and `;` between partitions")
        };
        let pair = |part: &String| match part.split_once('=') {
            Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
            None => Err(wrong(part)),
        };
        let alternatives =
            split_list(text, ";").into_iter().map(|one| split_list(&one, ",").iter().map(pair).collect());
        let alternatives: Vec<Vec<_>> = alternatives.collect::<Result<_>>()?;
        if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
            return Err(wrong(text));
        }
        Ok(Self(alternatives))
    }
}

/// For one table. Each value is a row of one field, after its place among the partition columns.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct PartitionFilter(Vec<Vec<(usize, StoredRow)>>);

impl PartitionNames {
    pub fn bind(&self, layout: &Layout) -> Result<PartitionFilter> {
        let keys = &layout.schema.partition_keys;
        let bind = |(name, text): &(String, String)| {
            let exact = keys.iter().position(|key| key == name);
            let place =
                exact.or(keys.iter().position(|key| key.eq_ignore_ascii_case(name))).ok_or_else(|| {
                    Error::definition(format!("`{name}` isn't a partition column")).with_fix(
                        match keys.as_slice() {
                            [] => "name no partitions: the table has none".to_owned(),
                            keys => format!("use {}", keys.join(", ")),
                        },
                    )
                })?;
            let data_type = layout.partition.types[place];
            let value = Some(text.as_str()).filter(|text| *text != layout.options.default_partition_name);
            let values = from_json(&[&value.into()], data_type)
                .map_err(Error::definition)
                .within(|| format!("the partition column `{name}`"))?;
            Ok((place, StoredRow::new(&[data_type], &[Cells::new(values.as_ref(), data_type).get(0)])))
        };
        self.0
            .iter()
            .map(|pairs| pairs.iter().map(bind).collect())
            .collect::<Result<_>>()
            .map(PartitionFilter)
    }
}

impl PartitionFilter {
    /// Passes every partition.
    pub fn all() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn exactly<'a>(layout: &Layout, partitions: impl Iterator<Item = &'a StoredRow>) -> Result<Self> {
        let field = |(place, value): (usize, Datum<'_>)| {
            (place, StoredRow::new(&layout.partition.types[place..=place], &[value]))
        };
        let split = |row: &StoredRow| {
            Ok(row.values(&layout.partition.types)?.into_iter().enumerate().map(field).collect())
        };
        partitions.map(split).collect::<Result<_>>().map(Self)
    }

    pub fn passes(&self, layout: &Layout, partition: &StoredRow) -> bool {
        let types = &layout.partition.types;
        let values = partition.values(types).unwrap_or_default();
        let holds = |(place, wanted): &(usize, StoredRow)| {
            wanted.values(&types[*place..=*place]).is_ok_and(|wanted| values.get(*place) == wanted.first())
        };
        self.0.iter().any(|conditions| conditions.iter().all(holds))
    }
}
