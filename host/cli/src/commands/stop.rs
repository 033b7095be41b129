//! `inlet stop`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use inlet_core::{Context, Result, Shard};
use inlet_engine::{Savepoint, StateLog, states_by_server, waiting_tables};
use serde::{Deserialize, Serialize};

use super::savepoint::{room_at, store_all};
use super::{print, visible};
use crate::control::client::{Target, send};
use crate::status::stored::may_be_running;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inlet stop --addr 127.0.0.1:8081
  inlet stop --addr 127.0.0.1:8081 --savepoint backups/before-upgrade
  inlet stop --state .inlet/pipeline.yaml    only prints where a stopped pipeline stands")]
pub struct Args {
    /// Also write a savepoint of the last checkpoint there.
    #[arg(long, value_name = "DIR|URL")]
    savepoint: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// The answer to `POST /stop`.
#[derive(Serialize, Deserialize)]
pub struct Stopped {
    shard: String,
    servers: Vec<Server>,
    /// Why a reader that starts there wouldn't give just the missing changes.
    caveats: Vec<String>,
    /// In Base64, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    savepoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Server {
    id: u32,
    /// Keys of a `source` section.
    settings: serde_json::Map<String, serde_json::Value>,
}

impl Stopped {
    pub fn at(state: &StateLog, shard: Shard, with_savepoint: bool) -> Result<Self> {
        let (mut servers, mut caveats) = (Vec::new(), Vec::new());
        for (id, own) in states_by_server(state) {
            let Some(handover) = inlet_mysql::handover(&own)? else { continue };
            let settings = handover.settings.into_iter().map(|(key, value)| (key.to_owned(), value.into()));
            servers.push(Server { id, settings: settings.collect() });
            caveats.extend(handover.caveats);
        }
        let behind = waiting_tables(state)?.into_iter().flat_map(|waiting| waiting.tables);
        caveats.extend(behind.map(|table| format!("{table} was paused, and is at an earlier position")));
        let savepoint = with_savepoint.then(|| Savepoint::take(state, shard)).transpose()?;
        Ok(Self {
            shard: shard.to_string(),
            servers,
            caveats,
            savepoint: savepoint.map(|bytes| BASE64_STANDARD.encode(bytes)),
        })
    }

    /// As YAML, to paste into a `source` section.
    fn text(&self) -> String {
        let of_shard = if self.shard == Shard::WHOLE.to_string() {
            String::new()
        } else {
            format!(" of shard {}", self.shard)
        };
        let mut text = String::new();
        if self.servers.is_empty() {
            text += &format!("# There's no position{of_shard} yet.\n");
        }
        for Server { id, settings } in &self.servers {
            let of_server = if self.servers.len() > 1 { format!(" in source {id}") } else { String::new() };
            text += &format!("# The position{}{of_server}:\n", visible(&of_shard));
            settings.iter().for_each(|(key, value)| text += &format!("{}: {value}\n", visible(key)));
        }
        self.caveats
            .iter()
            .for_each(|why| text += &format!("# Not for another reader to go on from: {}.\n", visible(why)));
        text
    }
}

pub fn stop(Args { savepoint, target }: &Args) -> Result<()> {
    let folder = savepoint.as_deref().map(room_at).transpose()?;
    let body = serde_json::json!({ "savepoint": folder.is_some() }).to_string();
    let ask = |address: &str| {
        serde_json::from_slice(&send(address, "POST", "/stop", body.as_bytes())?)
            .context(|| format!("the answer of {address}"))
    };
    let mut all: Vec<Stopped> = target.each_address(ask)?;
    for (shard, state) in target.peek_stopped_states()? {
        let mut stopped = Stopped::at(&state, shard, folder.is_some())?;
        if may_be_running(&state) {
            stopped.caveats.push("its last run has noted no end, so it's running or was killed".to_owned());
        }
        all.push(stopped);
    }
    print(&all.iter().map(Stopped::text).collect::<String>())?;
    let Some(folder) = folder else { return Ok(()) };
    let decode = |stopped: &Stopped| BASE64_STANDARD.decode(stopped.savepoint.as_deref().unwrap_or_default());
    let taken = all.iter().map(decode).collect::<Result<Vec<_>, _>>().context(|| "the savepoint")?;
    print(&format!("# {}", store_all(&taken, &folder)?))
}
