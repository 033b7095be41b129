//! `inlet stop`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use inlet_control::client::send;
use inlet_control::status::stored::may_be_running;
use inlet_control::{Handover, Stopped};
use inlet_core::{Context, Result, visible};

use super::print;
use super::savepoint::{room_at, store_all};
use crate::args::ReportFormat;
use crate::connectors::REGISTRY;
use crate::target::Target;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inlet stop --addr 127.0.0.1:8081
  inlet stop --addr 127.0.0.1:8081 --savepoint saved/monday
  inlet stop --state .inlet/pipeline.yaml    # only prints where a stopped pipeline stands")]
pub struct Args {
    /// Also write a savepoint of the last checkpoint there.
    #[arg(long, value_name = "DIR|URL")]
    savepoint: Option<String>,
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    #[command(flatten)]
    target: Target,
}

/// As YAML, to paste into a `source` section.
fn text(stopped: &Stopped) -> String {
    let of_shard = stopped.shard.as_ref().map(|shard| format!(" of shard {shard}")).unwrap_or_default();
    let mut text = String::new();
    if stopped.sources.is_empty() {
        text += &format!("# There's no position{of_shard} yet.\n");
    }
    for Handover { id, settings } in &stopped.sources {
        let of_source = if stopped.sources.len() > 1 { format!(" in source {id}") } else { String::new() };
        text += &format!("# The position{}{of_source}:\n", visible(&of_shard));
        settings.iter().for_each(|(key, value)| text += &format!("{}: {value}\n", visible(key)));
    }
    stopped
        .caveats
        .iter()
        .for_each(|why| text += &format!("# Not for another reader to go on from: {}.\n", visible(why)));
    text
}

pub fn stop(Args { savepoint, format, target }: &Args) -> Result<()> {
    let states = target.peek_stopped_states()?;
    let folder = savepoint.as_deref().map(|folder| room_at(folder, target, &states)).transpose()?;
    if folder.is_none() {
        target.warn_of_other_shards();
    }
    let body = serde_json::json!({ "savepoint": folder.is_some() }).to_string();
    let ask = |address: &str| {
        serde_json::from_slice(&send(address, "POST", "/stop", body.as_bytes())?)
            .context(|| format!("the answer of {address}"))
    };
    let mut all: Vec<Stopped> = target.each_address(ask)?;
    for (shard, state) in states {
        let mut stopped = Stopped::at(&state, shard, folder.is_some(), REGISTRY)?;
        if may_be_running(&state) {
            stopped.caveats.push("its last run has noted no end, so it was killed".to_owned());
        }
        all.push(stopped);
    }
    let encoded: Vec<_> =
        all.iter_mut().map(|stopped| stopped.savepoint.take().unwrap_or_default()).collect();
    print(&match format {
        ReportFormat::Text => all.iter().map(text).collect(),
        ReportFormat::Json => format!("{:#}\n", serde_json::json!({ "shards": all })),
    })?;
    let Some(folder) = folder else { return Ok(()) };
    let taken = encoded.iter().map(|text| BASE64_STANDARD.decode(text)).collect::<Result<Vec<_>, _>>();
    let lines = store_all(&taken.context(|| "the savepoint")?, &folder)?;
    let comments: String = lines.iter().map(|line| format!("# {line}\n")).collect();
    if matches!(format, ReportFormat::Text) { print(&comments) } else { Ok(()) }
}
