//! `inlet table tag`.

use std::time::Duration;

use inlet_core::{Result, visible};
use inlet_paimon::maintainer::{create_tag, delete_tag};

use super::lake::{self, Lake, When};
use crate::commands::print;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "DB.TABLE")]
    table: String,
    name: String,
    #[command(flatten)]
    lake: Lake,
    #[command(flatten)]
    when: When,
    /// Let it expire after this long [default: tag.default-time-retained, or never].
    #[arg(long, value_name = "DURATION", value_parser = lake::duration)]
    retain: Option<Duration>,
    /// Remove the tag, and the files that only it holds.
    #[arg(long, conflicts_with_all = ["When", "retain"])]
    delete: bool,
}

pub fn tag(args: &Args) -> Result<()> {
    let (warehouse, table, name) = (args.lake.warehouse()?, args.table.parse()?, &args.name);
    let outcome = if args.delete {
        delete_tag(&warehouse, &table, name).map(|()| format!("removed the tag `{name}`"))
    } else {
        create_tag(&warehouse, &table, name, &args.when.version(), args.retain)
            .map(|id| format!("snapshot {id} has the tag `{name}`"))
    };
    print(&(visible(&format!("{table}: {}", outcome?)) + "\n"))
}
