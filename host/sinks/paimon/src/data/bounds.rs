//! A finished file's statistics, from those that Parquet has already computed.

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use inlet_core::{Column, Context, DataType, Result};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;

use super::forms;
use crate::format::datum::{Cells, Datum, has_nanos};
use crate::format::field_type::FieldType;
use crate::format::stats::{ColumnStats, Stats, shorten_text_bounds};
use crate::layout::Layout;
use crate::options::stats::StatsMode;

/// One column's bounds in each row group.
struct GroupBounds {
    data_type: DataType,
    mins: ArrayRef,
    maxes: ArrayRef,
    /// The groups that aren't all NULL.
    filled: Vec<usize>,
    nulls: i64,
}

/// The statistics of the key, and of all columns, each in its mode.
pub fn file_stats(
    layout: &Layout,
    schema: &Schema,
    metadata: &ParquetMetaData,
    modes: &[StatsMode],
) -> Result<(Stats, Stats)> {
    let read = |(column, field): (&Column, &FieldType)| {
        let has_bounds = !column.data_type.is_nested() && !has_nanos(column.data_type);
        has_bounds.then(|| GroupBounds::read(&column.name, field, schema, metadata)).transpose()
    };
    let groups = layout.columns.iter().zip(&layout.types).map(read).collect::<Result<Vec<_>>>()?;
    let unknown = ColumnStats { min: Datum::Null, max: Datum::Null, nulls: None };
    let exact: Vec<_> =
        groups.iter().map(|bounds| bounds.as_ref().map_or(unknown, GroupBounds::overall)).collect();
    let types: Vec<_> = layout.columns.iter().map(|column| column.data_type).collect();

    let shorten = |index: usize| match (types[index], exact[index].min, exact[index].max, modes[index]) {
        (
            DataType::Char(_) | DataType::VarChar(_),
            Datum::Bytes(min),
            Datum::Bytes(max),
            StatsMode::Truncate(length),
        ) => shorten_text_bounds(str::from_utf8(min).ok()?, str::from_utf8(max).ok()?, length),
        _ => None,
    };
    let texts: Vec<_> = (0..types.len()).map(shorten).collect();
    let values = exact.iter().zip(&texts).zip(modes).map(|((&stats, text), mode)| match (text, stats.min) {
        _ if *mode == StatsMode::None => unknown,
        _ if *mode == StatsMode::Counts => ColumnStats { nulls: stats.nulls, ..unknown },
        (Some((min, max)), _) => {
            ColumnStats { min: Datum::Bytes(min.as_bytes()), max: Datum::Bytes(max.as_bytes()), ..stats }
        }
        (None, Datum::Bytes(_)) => ColumnStats { min: Datum::Null, max: Datum::Null, ..stats },
        (None, _) => stats,
    });
    let key: Vec<_> = layout.key.columns.iter().map(|&index| exact[index]).collect();
    Ok((Stats::new(&layout.key.types, &key), Stats::new(&types, &values.collect::<Vec<_>>())))
}

impl GroupBounds {
    fn read(name: &str, field: &FieldType, schema: &Schema, metadata: &ParquetMetaData) -> Result<Self> {
        let groups = metadata.row_groups();
        let read = || {
            let converter =
                StatisticsConverter::try_new(name, schema, metadata.file_metadata().schema_descr())?;
            let nulls = converter.row_group_null_counts(groups)?;
            Ok::<_, parquet::errors::ParquetError>((
                converter.row_group_mins(groups)?,
                converter.row_group_maxes(groups)?,
                nulls,
            ))
        };
        let (mins, maxes, nulls) = read().context(|| format!("can't read the statistics of `{name}`"))?;
        Ok(Self {
            data_type: field.data_type,
            mins: forms::held(&mins, field)?,
            maxes: forms::held(&maxes, field)?,
            filled: (0..groups.len())
                .filter(|&group| (nulls.value(group) as i64) < groups[group].num_rows())
                .collect(),
            nulls: nulls.values().iter().sum::<u64>() as i64,
        })
    }

    fn overall(&self) -> ColumnStats<'_> {
        let (mins, maxes) =
            (Cells::new(self.mins.as_ref(), self.data_type), Cells::new(self.maxes.as_ref(), self.data_type));
        let bounds = || self.filled.iter().flat_map(|&group| [mins.get(group), maxes.get(group)]);
        // NULL sorts first, so one group without bounds makes both unknown.
        let min = bounds().min().unwrap_or(Datum::Null);
        // Paimon 1.3 orders binary bounds by signed bytes, and 2.x by unsigned ones: no bound suits both.
        let min = if matches!(self.data_type, DataType::Binary(_) | DataType::VarBinary(_)) {
            Datum::Null
        } else {
            min
        };
        let max = if min == Datum::Null { min } else { bounds().max().unwrap_or(min) };
        ColumnStats { min, max, nulls: Some(self.nulls) }
    }
}
