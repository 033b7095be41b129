//! `inlet savepoint`.

use std::path::Path;

use inlet_core::{Result, Shard};
use inlet_engine::Savepoint;
use inlet_store::Store;

use super::print;
use crate::control::client::{Target, send};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inlet savepoint backups/monday --addr 127.0.0.1:8081
  inlet savepoint s3://lake/savepoints/monday --state s3://lake/state
  inlet run pipeline.yaml -s backups/monday")]
pub struct Args {
    /// A folder without a savepoint, as this machine reaches it.
    #[arg(value_name = "DIR|URL")]
    folder: String,
    #[command(flatten)]
    target: Target,
}

pub fn savepoint(Args { folder, target }: &Args) -> Result<()> {
    let folder = room_at(folder)?;
    let mut taken = target.each_address(|address| send(address, "POST", "/savepoint", &[]))?;
    for (shard, state) in target.peek_states()? {
        taken.push(Savepoint::take(&state, shard)?);
    }
    print(&store_all(&taken, &folder)?)
}

pub fn room_at(folder: &str) -> Result<Store> {
    let folder = Store::at(folder, Path::new(""))?;
    Savepoint::check_room(&folder).map(|()| folder)
}

/// Gives a line that says so.
pub fn store_all(taken: &[Vec<u8>], folder: &Store) -> Result<String> {
    let shards = taken.iter().map(|bytes| Savepoint::store(bytes, folder)).collect::<Result<Vec<Shard>>>()?;
    let count = shards.first().map_or(1, |shard| shard.count as usize);
    if shards.len() < count {
        let problem = format!(
            "the savepoint in {} has only {} of the {count} shards",
            folder.describe(""),
            shards.len()
        );
        return Err(inlet_core::Error::fatal(problem)
            .with_fix("take another, with an --addr for each shard, or with --state"));
    }
    Ok(format!("The savepoint is in {}\n", folder.describe("")))
}
