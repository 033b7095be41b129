//! `inlet resnapshot`.

use inlet_core::{ErrorCode, Result, Selector, visible};
use inlet_engine::{Reach, Resnapshot, request_resnapshot};
use serde_json::json;

use super::print;
use crate::control::client::{Target, call, texts};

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
    let wish = Resnapshot { pattern: Selector::parse(table)?, only_sinks: false, overwrites: *overwrite };
    target.warn_of_other_shards();
    let body = json!({ "tables": table, "overwrite": overwrite }).to_string();
    let mut outcomes = target.each_address(|address| {
        Ok(call(address, "POST", "/resnapshot", body.as_bytes(), "tables").map(texts))
    })?;
    for mut state in target.open_states()? {
        let granted = request_resnapshot(&mut state, &wish)
            .map_err(|error| Reach::stopped(state.store()).advise(error));
        outcomes.push(granted.map(|granted| granted.tables().iter().map(ToString::to_string).collect()));
    }
    // Most shards have none of the tables.
    let is_elsewhere =
        |outcome: &Result<_>| outcome.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::NoMatch));
    if !outcomes.iter().all(is_elsewhere) {
        outcomes.retain(|outcome| !is_elsewhere(outcome));
    }
    let tables = outcomes.into_iter().collect::<Result<Vec<Vec<String>>>>()?.concat();
    let outcome = match target.addr.is_empty() {
        true => "will be copied again by the next run",
        false => "is being copied again; the log says when it's back in step",
    };
    print(&tables.iter().map(|name| format!("{} {outcome}\n", visible(name))).collect::<String>())
}
