//! Whether a table that's already there does with rows what the pipeline means.

use inlet_sdk::{RowKind, SinkError, SinkResult};

use super::TableInfo;
use crate::options::Settings;

const MERGE_ENGINE: &str = "table.merge-engine";
const DELETE_BEHAVIOR: &str = "table.delete.behavior";

/// Refuses what can't be written, and gives warnings for the rest.
pub fn review(table: &TableInfo, settings: &Settings) -> SinkResult<Vec<String>> {
    let (path, mut warnings) = (table.path.to_string(), Vec::new());
    table.layout()?;
    table.bucket_format()?;
    if table.has_auto_increment {
        return Err(SinkError::fatal(format!(
            "{path} has an auto-increment column, so it takes no whole rows"
        ))
        .with_fix("write to a table that has none"));
    }
    if table.bucket_keys.iter().any(|&index| table.columns[index].kind.is_nested()) {
        return Err(SinkError::fatal(format!("{path} has an ARRAY, a MAP or a ROW in its bucket key"))
            .with_fix("write to a table with another bucket key"));
    }
    let bucket_keys = table.names(&table.bucket_keys);
    if let Some(wanted) = settings.bucket_keys.get(&path).filter(|&wanted| *wanted != bucket_keys) {
        let (wanted, actual) = (wanted.join(", "), bucket_keys.join(", "));
        return Err(SinkError::fatal(format!(
            "`bucket.key` is ({wanted}) for {path}, but the table has ({actual})"
        ))
        .with_fix("correct or remove its entry in `bucket.key`, or drop the table"));
    }
    if let Some(wanted) = settings.bucket_counts.get(&path).filter(|&&wanted| wanted != table.bucket_count) {
        let count = table.bucket_count;
        warnings.push(format!(
            "`bucket.num` of {wanted} has no effect on {path}, which exists with {count} buckets"
        ));
    }
    match table.property(MERGE_ENGINE) {
        Some("aggregation") if !is_asked_for(table, settings, MERGE_ENGINE) => {
            let effect = "updates and repeated rows would be added to what's there";
            return Err(unasked(table, MERGE_ENGINE, effect, "write to a table without a merge engine"));
        }
        Some(engine) => {
            warnings.push(format!(
                "{path} has `{MERGE_ENGINE}` = {engine}, so its rows may differ from the source's"
            ));
        }
        None => {}
    }
    if let Some(behavior) = table.property(DELETE_BEHAVIOR).filter(|&behavior| behavior != "allow") {
        warnings.push(format!("{path} has `{DELETE_BEHAVIOR}` = {behavior}, so it takes no deletes"));
    }
    Ok(warnings)
}

/// Refuses changes that the table can't take, or would drop in silence.
pub fn admit(table: &TableInfo, settings: &Settings, kinds: &[RowKind]) -> SinkResult<()> {
    let path = &table.path;
    let convert = "set the rule's `converter-after-transform` to IGNORE_DELETE or SOFT_DELETE";
    if kinds.contains(&RowKind::Delete) {
        if !table.has_key() {
            let message =
                format!("{path} has no primary key, so it's a log table, which can't take a delete");
            return Err(SinkError::fatal(message).with_fix(convert));
        }
        match table.property(DELETE_BEHAVIOR) {
            Some("disable") => {
                let message = format!("{path} has `{DELETE_BEHAVIOR}` = disable, so it can't take a delete");
                return Err(SinkError::fatal(message).with_fix(convert));
            }
            Some("ignore") if !is_asked_for(table, settings, DELETE_BEHAVIOR) => {
                return Err(unasked(table, DELETE_BEHAVIOR, "a delete would be lost", convert));
            }
            _ => {}
        }
    }
    if table.property(MERGE_ENGINE) == Some("first_row")
        && !is_asked_for(table, settings, MERGE_ENGINE)
        && kinds.contains(&RowKind::UpdateAfter)
    {
        let fix = "write to a table without a merge engine";
        return Err(unasked(table, MERGE_ENGINE, "an update would be lost", fix));
    }
    Ok(())
}

/// A pipeline that sets the property itself means what it does.
fn is_asked_for(table: &TableInfo, settings: &Settings, key: &str) -> bool {
    let wanted = settings.table_properties.get(key);
    wanted.zip(table.property(key)).is_some_and(|(wanted, actual)| wanted.eq_ignore_ascii_case(actual))
}

fn unasked(table: &TableInfo, key: &str, effect: &str, fix: &str) -> SinkError {
    let value = table.property(key).unwrap_or_default();
    SinkError::fatal(format!("{} has `{key}` = {value}, so {effect}", table.path))
        .with_fix(format!("{fix}; or to accept that, give the sink `properties.{key}: {value}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::options::tests::settings;
    use crate::table::tests::table;

    #[test]
    fn a_change_that_would_be_lost_is_refused_unless_the_pipeline_asks_for_that() {
        let table = table(&["a", "p"], &["a"], json!({MERGE_ENGINE: "FIRST_ROW", DELETE_BEHAVIOR: "IGNORE"}));
        let plain = settings(&[]).unwrap();
        assert_eq!(review(&table, &plain).unwrap().len(), 2);
        assert!(admit(&table, &plain, &[RowKind::Insert]).is_ok());
        assert!(admit(&table, &plain, &[RowKind::UpdateAfter]).is_err());
        assert!(admit(&table, &plain, &[RowKind::Delete]).is_err());
        let asking = settings(&[("properties.table.delete.behavior", "ignore")]).unwrap();
        assert!(admit(&table, &asking, &[RowKind::Delete]).is_ok());
    }
}
