//! Brings the entries of an older state or savepoint up to the present format.

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Result, StagingId, StateEntries, TableName, decode_state, encode_state};
use serde::Deserialize;
use serde_json::Value;

use super::keys::{CATCH_UPS, PAUSED, RESNAPSHOTS, without_pause};
use crate::request::RequestedResnapshot;
use crate::sync::{Due, Initiator, Reason, Running, SyncEvent, TableSync, Urgency};

#[derive(Deserialize)]
struct OutOfStep {
    since: i64,
    why: String,
}

#[derive(Deserialize)]
struct Stale {
    reported: BTreeSet<TableName>,
    reported_at: i64,
    is_urgent: bool,
    overwrites: bool,
    last_instance: u32,
}

#[derive(Deserialize)]
struct OldResnapshot {
    instance: u32,
    overwrites: bool,
    unasked: BTreeSet<TableName>,
    under_way: BTreeSet<TableName>,
}

#[derive(Deserialize)]
struct OldRequest {
    id: String,
    tables: BTreeSet<TableName>,
    overwrites: bool,
}

/// Format 1 kept a table's sync under three keys, and a request had no reason.
pub fn from_format_1(entries: &mut StateEntries) -> Result<()> {
    let mut syncs: BTreeMap<String, TableSync> = BTreeMap::new();
    for (key, value) in take(entries, "out-of-step/") {
        let OutOfStep { since, why } = decode_state(&value)?;
        let reason =
            Reason { since, deletes: true, ..Reason::new(why, Initiator::Backfill, Urgency::Rolling) };
        syncs.insert(key, TableSync::OutOfStep(reason));
    }
    for (key, value) in take(entries, "recopies/") {
        let OldResnapshot { instance, overwrites, unasked, under_way } = decode_state(&value)?;
        let running = Running {
            reason: Reason::requested(overwrites),
            staging: StagingId(instance),
            unasked,
            under_way,
        };
        syncs.insert(key, TableSync::Copying { running, next: None });
    }
    for (key, value) in take(entries, "stale/") {
        let Stale { reported, reported_at, is_urgent, overwrites, last_instance } = decode_state(&value)?;
        let urgency = if is_urgent { Urgency::Now } else { Urgency::Rolling };
        let reason = Reason { urgency, ..Reason::requested(overwrites) };
        let sync = match syncs.remove(&key) {
            Some(copying @ TableSync::Copying { .. }) => copying.after(SyncEvent::Reported(reason, None)),
            _ => TableSync::Due(Due { reason, reported, reported_at, last_instance }),
        };
        syncs.insert(key, sync);
    }
    for (key, sync) in syncs {
        entries.insert(key, encode_state(&sync)?);
    }
    let mut owed = Vec::new();
    for (key, value) in entries.iter_mut() {
        if RESNAPSHOTS.contains(without_pause(key)) {
            let OldRequest { id, tables, overwrites } = decode_state(value)?;
            *value =
                encode_state(&RequestedResnapshot { id, tables, reason: Reason::requested(overwrites) })?;
        } else if PAUSED.contains(key) || CATCH_UPS.contains(key) {
            let mut record: Value = decode_state(value)?;
            // A resume then stood for all the tables of its pause.
            let named = match record["resume"].as_str() {
                Some("copy") => Some("copied"),
                Some("overwrite") => Some("overwritten"),
                _ => None,
            };
            if let Some(named) = named {
                record[named] = record["tables"].clone();
                *value = encode_state(&record)?;
            }
            let copy = record.get("resumed").unwrap_or(&record).get("owed_copy").cloned();
            let requests = PAUSED.parse(key)?.map_or(RESNAPSHOTS, |id| RESNAPSHOTS.paused(&id));
            owed.extend(
                copy.and_then(|copy| OldRequest::deserialize(copy).ok()).map(|copy| (requests, copy)),
            );
        }
    }
    for (requests, OldRequest { tables, overwrites, .. }) in owed {
        let request = RequestedResnapshot::new(tables, Reason::requested(overwrites));
        entries.extend([requests.entry(&request.id, &request)?]);
    }
    Ok(())
}

/// Removes the entries under an old prefix, a paused table's too, and gives them under the key of their table's sync.
fn take(entries: &mut StateEntries, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let renamed = |(key, value): (String, _)| {
        let (parking, own) = key.split_at(key.len() - without_pause(&key).len());
        (format!("{parking}sync/{}", &own[prefix.len()..]), value)
    };
    entries.extract_if(.., |key, _| without_pause(key).starts_with(prefix)).map(renamed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paused_tables_three_keys_become_its_sync() -> Result<()> {
        let entry = |key: &str, value: &str| (format!("parked/p/{key}/4:shop.t"), value.as_bytes().to_vec());
        let mut entries = StateEntries::from([
            entry("out-of-step", r#"{"since":1,"why":"a default","fix":null}"#),
            entry("recopies", r#"{"instance":3,"overwrites":true,"unasked":[],"under_way":[]}"#),
            entry(
                "stale",
                r#"{"reported":[],"reported_at":2,"is_urgent":true,"overwrites":false,"last_instance":0}"#,
            ),
        ]);
        from_format_1(&mut entries)?;

        assert_eq!(Vec::from_iter(entries.keys()), ["parked/p/sync/4:shop.t"]);
        let sync: TableSync = decode_state(&entries["parked/p/sync/4:shop.t"])?;
        assert!(sync.must_start_over());
        assert!(
            matches!(sync.after(SyncEvent::GivenUp), TableSync::Due(due) if due.last_instance == 3 && due.reason.overwrites)
        );
        Ok(())
    }
}
