//! `inlet resume`.

use inlet_core::{Error, Result, Selector, visible};
use inlet_engine::{Reach, Resume, request_resume};
use serde_json::json;

use super::print;
use crate::control::client::{Target, call, texts};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inlet resume shop.orders --addr 127.0.0.1:8081
  inlet resume shop.orders --keep-rows --addr 127.0.0.1:8081
  inlet resume shop.orders --copy --state .inlet/pipeline.yaml")]
pub struct Args {
    /// A paused sink table or its source table, as DATABASE.TABLE, or a pattern as in `source.tables`.
    #[arg(value_name = "PATTERN")]
    table: String,
    /// Pass over its binlog, and copy it again: for a change that can't be applied.
    #[arg(long)]
    copy: bool,
    /// Go on with the rows that it has, where its pause offers that, as after a TRUNCATE.
    #[arg(long, conflicts_with_all = ["copy", "overwrite"])]
    keep_rows: bool,
    /// Like --copy, but replace all its rows. Append tables and aggregations need it.
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    target: Target,
}

pub fn how(keeps_rows: bool, copies: bool, overwrites: bool) -> Result<Resume> {
    Ok(match (keeps_rows, copies, overwrites) {
        (false, _, true) => Resume::Overwrite,
        (false, true, false) => Resume::Copy,
        (false, false, false) => Resume::CatchUp,
        (true, false, false) => Resume::KeepRows,
        _ => {
            return Err(Error::definition("a table can't both keep its rows and be copied again")
                .with_fix("ask for one of the two"));
        }
    })
}

pub fn resume(Args { table, copy, keep_rows, overwrite, target }: &Args) -> Result<()> {
    let pattern = Selector::parse(table)?;
    target.warn_of_other_shards();
    let body =
        json!({ "tables": table, "copy": copy, "keep_rows": keep_rows, "overwrite": overwrite }).to_string();
    let mut tables = target
        .each_address(|address| call(address, "POST", "/resume", body.as_bytes(), "tables").map(texts))?
        .concat();
    for mut state in target.open_states()? {
        let resumed = request_resume(&mut state, &pattern, how(*keep_rows, *copy, *overwrite)?);
        tables.extend(
            resumed
                .map_err(|error| Reach::stopped(state.store()).advise(error))?
                .iter()
                .map(ToString::to_string),
        );
    }
    if tables.is_empty() {
        return Err(Error::definition(format!("no paused table matches `{table}`"))
            .with_fix(format!("`inlet status {}` shows those that are", target.flags())));
    }
    let outcome = if target.addr.is_empty() {
        "will be resumed by the next run"
    } else {
        "is resumed; the log says when it has caught up"
    };
    print(&tables.iter().map(|name| format!("{} {outcome}\n", visible(name))).collect::<String>())
}
