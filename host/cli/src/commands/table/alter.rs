//! `inlet table alter`.

use inlet_core::{Result, TableName, visible};
use inlet_paimon::maintainer::set_options;

use super::lake::{self, Lake};
use crate::args::parse_setting;
use crate::commands::print;

#[derive(clap::Args)]
pub struct Args {
    /// A table, or patterns such as 'shop.\.*'.
    #[arg(value_name = "DB.TABLE")]
    tables: String,
    #[command(flatten)]
    lake: Lake,
    /// Set a table option.
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting, required_unless_present = "reset")]
    set: Vec<(String, String)>,
    /// Put a table option back to its default.
    #[arg(long, value_name = "KEY")]
    reset: Vec<String>,
}

pub fn alter(args: &Args) -> Result<()> {
    let warehouse = args.lake.warehouse()?;
    let resets = args.reset.iter().map(|key| (key.clone(), None));
    let changes: Vec<_> =
        resets.chain(args.set.iter().map(|(key, value)| (key.clone(), Some(value.clone())))).collect();
    let each = |name: &TableName| {
        let id = set_options(&warehouse, name, &changes)?;
        print(&format!("{}: schema {id} has the new options\n", visible(&name.to_string())))
    };
    lake::for_each(&warehouse, &args.tables, each)
}
