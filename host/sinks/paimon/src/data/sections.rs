//! Groups a bucket's files by their key ranges, so that only those that overlap are merged.

use std::sync::Arc;

use inlet_core::Result;

use crate::format::datum::Datum;
use crate::format::manifest::DataFile;
use crate::layout::Layout;

/// Files in key order that don't overlap.
pub type Run = Vec<Arc<DataFile>>;

/// Runs whose keys overlap no other section's.
pub type Section = Vec<Run>;

/// The sections, in key order.
pub fn sections(layout: &Layout, files: &[Arc<DataFile>]) -> Result<Vec<Section>> {
    let types = &layout.key.types;
    let ranges =
        files.iter().map(|file| Ok((file.min_key.values(types)?, file.max_key.values(types)?, file)));
    let mut ranges = ranges.collect::<Result<Vec<_>>>()?;
    ranges.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));

    let mut sections = Vec::new();
    let mut runs: Vec<(Vec<Datum<'_>>, Run)> = Vec::new();
    for (min, max, file) in ranges {
        if !runs.is_empty() && runs.iter().all(|(end, _)| *end < min) {
            sections.push(runs.drain(..).map(|(_, run)| run).collect());
        }
        match runs.iter_mut().find(|(end, _)| *end < min) {
            Some((end, run)) => {
                *end = max;
                run.push(file.clone());
            }
            None => runs.push((max, vec![file.clone()])),
        }
    }
    if !runs.is_empty() {
        sections.push(runs.into_iter().map(|(_, run)| run).collect());
    }
    Ok(sections)
}
