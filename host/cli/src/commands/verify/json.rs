//! The findings for programs. Later releases only add members.

use inlet_engine::{Comparison, Finding, Judgement, Verification};
use serde_json::{Value, json};

use super::repair::RepairOutcome;
use super::text::fault_name;

pub fn render(found: &Verification, repaired: Option<&RepairOutcome>, is_ok: bool) -> Value {
    let repair = |RepairOutcome { second_look, needing_overwrite, .. }: &RepairOutcome| {
        json!({
            "tables": tables(second_look),
            "needs_overwrite": needing_overwrite.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })
    };
    json!({
        "ok": is_ok,
        "running": found.is_running(),
        "tables": tables(found),
        "unread_sinks": found.other_sinks,
        "repair": repaired.map(repair),
    })
}

fn tables(found: &Verification) -> Vec<Value> {
    found.comparisons.iter().map(table).collect()
}

fn table(table: &Comparison) -> Value {
    let verdict = match table.judgement() {
        Judgement::Equal => "equal",
        Judgement::Different => "different",
        Judgement::Behind => "behind",
        Judgement::Unjudged => "unjudged",
        Judgement::Failed => "failed",
    };
    let reason = (table.failure.as_ref().map(ToString::to_string))
        .or(table.obstacle.as_ref().map(|obstacle| obstacle.why.clone()))
        .or(table.is_absent.then(|| super::text::ABSENT.to_owned()));
    let key = |it: &Finding| json!({ "kind": fault_name(it.fault), "key": it.key, "columns": it.columns });
    let caveats = table.caveats.iter().map(|it| json!({ "column": it.column, "reason": it.why }));
    json!({
        "name": table.name.to_string(),
        "sink": table.sink,
        "verdict": verdict,
        "reason": reason,
        "rows": table.rows,
        "missing": table.missing,
        "extra": table.extra,
        "different": table.different,
        "behind": table.behind,
        "shared_keys": table.shared,
        "keys": table.findings.iter().map(key).collect::<Vec<_>>(),
        "behind_keys": table.waiting.iter().map(key).collect::<Vec<_>>(),
        "not_compared": caveats.collect::<Vec<_>>(),
    })
}
