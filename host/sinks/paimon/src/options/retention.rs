//! How long snapshots, tags and partitions are kept, and when tags are made.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::DateTime;
use inlet_config::units::duration_in;
use inlet_core::{Result, Zone};

use super::unread::Unread;
use crate::catalog::{PARTITIONED_TABLE, TAG_PREVIEW, TAG_TO_PARTITION};
use crate::partition::time::PartitionClock;

pub const MAX_SNAPSHOTS: &str = "snapshot.num-retained.max";
pub const TAG_MODE: &str = "tag.automatic-creation";
pub const TAG_DELAY: &str = "tag.creation-delay";
pub const PARTITION_AGE: &str = "partition.expiration-time";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct SnapshotRetention {
    pub min: i64,
    pub max: i64,
    pub age: Duration,
    pub in_a_pass: i64,
    /// A consumer that hasn't moved for so long is removed.
    pub consumer_age: Option<Duration>,
}

impl SnapshotRetention {
    pub fn read(options: &mut Unread) -> Result<Self> {
        Ok(Self {
            min: options.count("snapshot.num-retained.min", 1)?.unwrap_or(10).into(),
            max: options.count(MAX_SNAPSHOTS, 1)?.unwrap_or(i32::MAX).into(),
            age: options.duration("snapshot.time-retained")?.unwrap_or(HOUR),
            in_a_pass: options.count("snapshot.expire.limit", 1)?.unwrap_or(50).into(),
            consumer_age: options.duration("consumer.expiration-time")?,
        })
    }
}

#[derive(Debug, Clone)]
pub struct AutomaticTags {
    pub period: Duration,
    /// For chrono.
    pub name_format: &'static str,
    pub delay: Duration,
    pub zone: Zone,
    pub max: Option<usize>,
    pub fills_gaps: bool,
}

impl AutomaticTags {
    /// The tags that a catalog may show before they're made. Its options stay unread: only some catalogs use them.
    pub fn read_preview(all: &BTreeMap<String, String>) -> Result<Option<Self>> {
        if !all.keys().any(|key| key.starts_with("metastore.")) {
            return Ok(None);
        }
        let options = &mut Unread(all.clone());
        options.switch(PARTITIONED_TABLE, false)?;
        Ok(Self::read(options, TAG_PREVIEW)?.filter(|_| all.contains_key(TAG_TO_PARTITION)))
    }

    /// The start of the period that an instant is in, in milliseconds on the zone's clocks.
    pub fn period_at(&self, millis: i64) -> i64 {
        let local = self.zone.to_local(millis * 1000) / 1000;
        local - local.rem_euclid((self.period.as_millis() as i64).max(1))
    }

    pub fn name_of(&self, period: i64) -> String {
        DateTime::from_timestamp_millis(period).unwrap_or_default().format(self.name_format).to_string()
    }

    /// `mode` is the option that turns them on.
    pub fn read(options: &mut Unread, mode: &str) -> Result<Option<Self>> {
        let (day, hour) = options.choice(
            "tag.period-formatter",
            [
                ("with-dashes", ("%Y-%m-%d", "%Y-%m-%d %H")),
                ("without-dashes", ("%Y%m%d", "%Y%m%d %H")),
                ("without-dashes-and-spaces", ("%Y%m%d", "%Y%m%d%H")),
            ],
        )?;
        let periods =
            [("daily", (24 * HOUR, day)), ("hourly", (HOUR, hour)), ("two-hours", (2 * HOUR, "%Y-%m-%d %H"))];
        let named = options.choice("tag.creation-period", periods)?;
        let (period, name_format) = options
            .parsed("tag.creation-period-duration", duration_in("1min", "3650d"))?
            .map_or(named, |period| (period, "%Y%m%d%H%M"));
        let read = Self {
            period,
            name_format,
            delay: options.duration(TAG_DELAY)?.unwrap_or_default(),
            zone: options.parsed("sink.process-time-zone", Zone::parse)?.unwrap_or_else(Zone::system),
            max: options.count("tag.num-retained-max", 1)?.map(|max| max as usize),
            fills_gaps: options.switch("tag.automatic-completion", false)?,
        };
        let modes = [("none", false), ("process-time", true), ("watermark", false), ("batch", false)];
        Ok(options.choice(mode, modes)?.then_some(read))
    }
}

#[derive(Debug, Clone)]
pub struct PartitionRetention {
    pub age: Duration,
    pub check_interval: Duration,
    pub in_a_pass: usize,
    /// `None` to go by when its files were last written.
    pub clock: Option<PartitionClock>,
}

impl PartitionRetention {
    pub fn read(options: &mut Unread) -> Result<Option<Self>> {
        let pattern = options.text("partition.timestamp-pattern");
        let format = options.parsed("partition.timestamp-formatter", PartitionClock::read_format)?;
        let by_values = options
            .choice("partition.expiration-strategy", [("values-time", true), ("update-time", false)])?;
        let check_interval = options.duration("partition.expiration-check-interval")?.unwrap_or(HOUR);
        let in_a_pass = options.count("partition.expiration-max-num", 1)?.unwrap_or(100) as usize;
        let clock = by_values.then_some(PartitionClock { pattern, format });
        Ok(options.duration(PARTITION_AGE)?.map(|age| Self { age, check_interval, in_a_pass, clock }))
    }
}
