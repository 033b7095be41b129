//! Whether a command's addresses reach all of a pipeline's shards.

use inlet_config::Severity;
use inlet_core::{Error, Result, Shard};
use serde_json::Value;

use super::client::{Target, get};
use crate::problems;

/// Each must be there, and once.
pub fn check_all(given: &[Shard]) -> Result<()> {
    let count = given.iter().map(|shard| shard.count).max().unwrap_or(0);
    let refuse = |problem: String| {
        Err(Error::definition(problem)
            .with_fix("give one --addr for each shard, or --state once each has run"))
    };
    if given.len() > 1 && given.iter().any(|shard| shard.count == 1 || shard.count != count) {
        return refuse("--addr names processes that aren't shards of one pipeline".to_owned());
    }
    for shard in (1..=count).map(|number| Shard { number, count }) {
        match given.iter().filter(|other| **other == shard).count() {
            1 => {}
            0 => return refuse(format!("the shard {shard} is left out")),
            _ => return refuse(format!("the shard {shard} is given twice")),
        }
    }
    Ok(())
}

impl Target {
    /// None with --state.
    pub fn running_shards(&self) -> Result<Vec<Shard>> {
        self.each_address(|address| {
            let status: Value = serde_json::from_slice(&get(address, "/status")?).unwrap_or_default();
            status["shard"].as_str().map_or(Ok(Shard::WHOLE), str::parse)
        })
    }

    /// For a command that may be meant for only some. It tells of an address that doesn't answer by itself.
    pub fn warn_of_other_shards(&self) {
        if let Ok(Err(doubt)) = self.running_shards().map(|shards| check_all(&shards)) {
            eprint!("{}", problems::render(Severity::Warning, &doubt));
        }
    }
}
