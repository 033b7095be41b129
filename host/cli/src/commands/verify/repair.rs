//! `--repair`: has the pipeline copy the tables that differ again, so that it stays their only writer.

use std::collections::BTreeSet;
use std::net::TcpStream;

use inlet_core::{Error, Result, Selector, TableName};
use inlet_engine::{Judgement, Onlooker, StateLog, Verification, resnapshot_while_stopped};
use serde_json::json;

use super::{Aftermath, Args, assemble};
use crate::commands::run;
use crate::control::client::{call, host_of};

pub fn check_target(args: &Args, is_running: bool) -> Result<()> {
    if is_running && args.addr.is_none() {
        return Err(Error::definition("the pipeline is running, so only it may repair its tables")
            .with_fix("add --addr with its --listen address, or stop it first"));
    }
    Ok(())
}

pub fn repair(args: &Args, found: &Verification, onlooker: &Onlooker) -> Result<Aftermath> {
    let (mut wrong, mut needing_overwrite) = (BTreeSet::new(), Vec::new());
    for table in found.with(Judgement::Different) {
        match table.has_key {
            true => _ = wrong.insert(table.name.clone()),
            false => needing_overwrite.push(table.name.clone()),
        }
    }
    let wrong = Vec::from_iter(wrong);
    let behind = found.with(Judgement::Behind).map(|table| table.name.clone());
    let taken_on: Vec<_> = wrong.iter().cloned().chain(behind).collect();
    if taken_on.is_empty() {
        return Ok(Aftermath { needing_overwrite, is_ok: found.is_ok(), ..Aftermath::default() });
    }
    check_target(args, found.is_running)?;
    match &args.addr {
        Some(address) => {
            check_alive(address)?;
            if !wrong.is_empty() {
                let body = json!({ "tables": pattern_of(&wrong), "overwrite": false }).to_string();
                call(address, "POST", "/resnapshot", body.as_bytes(), "tables")?;
                tracing::info!(
                    "the pipeline is copying the tables again, and goes on if this command is ended"
                );
            }
            onlooker.await_copies(&wrong, || check_alive(address))?;
        }
        None => {
            if !wrong.is_empty() {
                let state = StateLog::open(assemble(args, None)?.state)?;
                resnapshot_while_stopped(state, &Selector::parse(&pattern_of(&wrong))?, false)?;
            }
            tracing::info!("running the pipeline until it has caught up");
            run::catch_up(args.pipeline.clone())?;
        }
    }
    let again = assemble(args, Some(Selector::parse(&pattern_of(&taken_on))?))?;
    let mut second_look = again.run()?;
    // The pattern may also match a source table, or another letter case.
    second_look.comparisons.retain(|table| taken_on.contains(&table.name));
    // A busy source has moved on again, and that's no fault of the repair.
    let is_right = |judgement| !matches!(judgement, Judgement::Different | Judgement::Failed);
    let is_ok = second_look.comparisons.iter().all(|table| is_right(second_look.judge(table)))
        && needing_overwrite.is_empty()
        && found.with(Judgement::Failed).next().is_none();
    Ok(Aftermath { second_look: Some(second_look), needing_overwrite, is_ok })
}

fn check_alive(address: &str) -> Result<()> {
    TcpStream::connect(host_of(address)).map(drop).map_err(|cause| {
        Error::fatal(format!("no answer from {address}: {cause}")).with_fix(
            "give the address that `inlet run --listen` has, or no --addr if the pipeline is stopped",
        )
    })
}

/// Matches these names, whatever characters they have.
fn pattern_of(names: &[TableName]) -> String {
    let escaped = |c: char| match c.is_ascii_alphanumeric() || c == '_' {
        true => c.to_string(),
        false => format!("\\x{{{:x}}}", u32::from(c)),
    };
    let literal = |text: &str| text.chars().map(escaped).collect::<String>();
    let entry = |name: &TableName| format!("{}.{}", literal(&name.database), literal(&name.table));
    names.iter().map(entry).collect::<Vec<_>>().join(",")
}
