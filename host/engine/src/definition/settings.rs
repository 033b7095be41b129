//! The `pipeline` section.

use std::time::Duration;

use inlet_core::OptionNote::{self, NoEffect, NotBuilt};
use inlet_core::units::{number_in, parse_duration, parse_size};
use inlet_core::{Error, MemoryBudget, Options, Result};

const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_secs(7 * 86_400);
const MIN_BUDGET: usize = 1 << 20;
const NO_OPERATORS: &str = "there are no Flink operators";

const OTHER_KEYS: &[OptionNote] = &[
    NoEffect("local-time-zone", "only expressions use it"),
    NoEffect("operator.uid.prefix", NO_OPERATORS),
    NoEffect("schema.operator.uid", NO_OPERATORS),
    NoEffect("schema-operator.rpc-timeout", NO_OPERATORS),
    NoEffect("sink.partitioning.strategy", NO_OPERATORS),
    NotBuilt("route-mode"),
    NotBuilt("transform.decimal.precision.mode"),
    NotBuilt("user-defined-function"),
    NotBuilt("model"),
    NotBuilt("schema.change.backfill"),
    NotBuilt("on-table-error"),
];

#[derive(Debug, Clone)]
pub struct Settings {
    pub name: String,
    /// How many chunks are copied at once.
    pub parallelism: usize,
    pub checkpoint_interval: Duration,
    pub budget: MemoryBudget,
}

impl Settings {
    pub(super) fn read(mut options: Options) -> Result<Self> {
        require_mode(
            &mut options,
            "execution.runtime-mode",
            "STREAMING",
            "remove it, and run with --until-caught-up",
        )?;
        require_mode(
            &mut options,
            "schema.change.behavior",
            "EXCEPTION",
            "remove it or write EXCEPTION: a change to a captured table's schema stops the run",
        )?;
        let settings = Self {
            name: options.text("name")?.unwrap_or_else(|| "Flink CDC Pipeline Job".to_owned()),
            parallelism: options.parsed("parallelism", number_in(1, 1024))?.unwrap_or(1),
            checkpoint_interval: options
                .parsed("execution.checkpointing.interval", parse_interval)?
                .unwrap_or(Duration::from_secs(10)),
            budget: MemoryBudget {
                bytes: options.parsed("memory.budget", parse_budget)?.unwrap_or(512 << 20),
            },
        };
        options.finish(OTHER_KEYS)?;
        Ok(settings)
    }
}

fn require_mode(options: &mut Options, key: &'static str, built: &str, instead: &str) -> Result<()> {
    match options.text(key)? {
        Some(mode) if !mode.eq_ignore_ascii_case(built) => Err(options.not_built(key, &mode, instead)),
        _ => Ok(()),
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    Some(parse_duration(text)?)
        .filter(|interval| (MIN_INTERVAL..=MAX_INTERVAL).contains(interval))
        .ok_or_else(|| {
            Error::definition(format!("`{text}` is out of range"))
                .with_fix("write a duration from 10ms to 7d, with its unit: a bare number is milliseconds")
        })
}

fn parse_budget(text: &str) -> Result<usize> {
    Some(parse_size(text)?).filter(|&bytes| bytes >= MIN_BUDGET).ok_or_else(|| {
        Error::definition(format!("`{text}` is too little"))
            .with_fix("write a size of 1mb or more, such as 512mb")
    })
}
