//! `inlet resnapshot`.

use inlet_core::{Result, Selector};
use inlet_engine::resnapshot_while_stopped;
use serde_json::json;

use super::{print, visible};
use crate::control::client::{Target, call};

#[derive(clap::Args)]
pub struct Args {
    /// A sink table or a source table, as DATABASE.TABLE, or a pattern as in `source.tables`.
    table: String,
    /// Replace all its rows, soft-deleted ones too. Append tables and aggregations need it.
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    target: Target,
}

pub fn resnapshot(Args { table, overwrite, target }: &Args) -> Result<()> {
    let pattern = Selector::parse(table)?;
    let (tables, outcome): (Vec<_>, _) = match &target.addr {
        Some(address) => {
            let body = json!({ "tables": table, "overwrite": overwrite }).to_string();
            let tables = call(address, "POST", "/resnapshot", body.as_bytes(), "tables")?;
            let names = tables.as_array().into_iter().flatten().filter_map(|name| name.as_str());
            (names.map(str::to_owned).collect(), "is being copied again; the log says when it's back in step")
        }
        None => {
            let tables = resnapshot_while_stopped(target.open_state()?, &pattern, *overwrite)?;
            (tables.iter().map(ToString::to_string).collect(), "will be copied again by the next run")
        }
    };
    print(&tables.iter().map(|name| format!("{} {outcome}\n", visible(name))).collect::<String>())
}
