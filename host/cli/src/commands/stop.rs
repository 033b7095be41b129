//! `inlet stop`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use inlet_core::{Context, Result, Shard, visible};
use inlet_engine::{Savepoint, StateLog, shortfalls, states_by_server};
use serde::{Deserialize, Serialize};

use super::print;
use super::savepoint::{room_at, store_all};
use crate::args::ReportFormat;
use crate::control::client::{Target, send};
use crate::status::stored::may_be_running;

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

/// The answer to `POST /stop`.
#[derive(Serialize, Deserialize)]
pub struct Stopped {
    shard: Option<String>,
    sources: Vec<Source>,
    /// Why a reader that starts there wouldn't give just the missing changes.
    caveats: Vec<String>,
    /// In Base64, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    savepoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    id: u32,
    /// Keys of a `source` section.
    settings: serde_json::Map<String, serde_json::Value>,
}

impl Stopped {
    pub fn at(state: &StateLog, shard: Shard, with_savepoint: bool) -> Result<Self> {
        let (mut sources, mut caveats) = (Vec::new(), Vec::new());
        for (id, own) in states_by_server(state) {
            let Some(handover) = inlet_mysql::handover(&own)? else { continue };
            let settings = handover.settings.into_iter().map(|(key, value)| (key.to_owned(), value.into()));
            sources.push(Source { id, settings: settings.collect() });
            caveats.extend(handover.caveats);
        }
        caveats.extend(shortfalls(state)?);
        let savepoint = with_savepoint.then(|| Savepoint::take(state, shard)).transpose()?;
        Ok(Self {
            shard: (shard != Shard::WHOLE).then(|| shard.to_string()),
            sources,
            caveats,
            savepoint: savepoint.map(|bytes| BASE64_STANDARD.encode(bytes)),
        })
    }

    /// As YAML, to paste into a `source` section.
    fn text(&self) -> String {
        let of_shard = self.shard.as_ref().map(|shard| format!(" of shard {shard}")).unwrap_or_default();
        let mut text = String::new();
        if self.sources.is_empty() {
            text += &format!("# There's no position{of_shard} yet.\n");
        }
        for Source { id, settings } in &self.sources {
            let of_source = if self.sources.len() > 1 { format!(" in source {id}") } else { String::new() };
            text += &format!("# The position{}{of_source}:\n", visible(&of_shard));
            settings.iter().for_each(|(key, value)| text += &format!("{}: {value}\n", visible(key)));
        }
        self.caveats
            .iter()
            .for_each(|why| text += &format!("# Not for another reader to go on from: {}.\n", visible(why)));
        text
    }
}

pub fn stop(Args { savepoint, format, target }: &Args) -> Result<()> {
    let states = target.peek_stopped_states()?;
    let folder = savepoint.as_deref().map(|folder| room_at(folder, target, &states)).transpose()?;
    folder.is_none().then(|| target.warn_of_other_shards());
    let body = serde_json::json!({ "savepoint": folder.is_some() }).to_string();
    let ask = |address: &str| {
        serde_json::from_slice(&send(address, "POST", "/stop", body.as_bytes())?)
            .context(|| format!("the answer of {address}"))
    };
    let mut all: Vec<Stopped> = target.each_address(ask)?;
    for (shard, state) in states {
        let mut stopped = Stopped::at(&state, shard, folder.is_some())?;
        if may_be_running(&state) {
            stopped.caveats.push("its last run has noted no end, so it was killed".to_owned());
        }
        all.push(stopped);
    }
    let encoded: Vec<_> =
        all.iter_mut().map(|stopped| stopped.savepoint.take().unwrap_or_default()).collect();
    print(&match format {
        ReportFormat::Text => all.iter().map(Stopped::text).collect(),
        ReportFormat::Json => format!("{:#}\n", serde_json::json!({ "shards": all })),
    })?;
    let Some(folder) = folder else { return Ok(()) };
    let taken = encoded.iter().map(|text| BASE64_STANDARD.decode(text)).collect::<Result<Vec<_>, _>>();
    let lines = store_all(&taken.context(|| "the savepoint")?, &folder)?;
    let comments: String = lines.iter().map(|line| format!("# {line}\n")).collect();
    if matches!(format, ReportFormat::Text) { print(&comments) } else { Ok(()) }
}
