//! `inlet resnapshot`.

use inlet_control::ResnapshotRequest;
use inlet_core::{Result, visible};

use super::print;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A sink table or a source table, as DATABASE.TABLE, or a pattern as in `source.tables`.
    #[arg(value_name = "PATTERN")]
    table: String,
    /// Replace all its rows, also soft-deleted ones, a plugin's history and the values of dropped columns. Append tables and aggregations need it.
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    target: Target,
}

pub fn resnapshot(Args { table, overwrite, target }: &Args) -> Result<()> {
    let tables =
        target.ask(&ResnapshotRequest { tables: table.clone(), only_sinks: false, overwrite: *overwrite })?;
    let outcome = match target.addr.is_empty() {
        true => "will be copied again by the next run",
        false => "is being copied again; the log says when it's back in step",
    };
    print(&tables.iter().map(|name| format!("{} {outcome}\n", visible(name))).collect::<String>())
}
