//! What an edit of the pipeline file means for the rows that the sink already has.

use inlet_core::{Error, Mention, Table, TableName, Zone};
use inlet_expr::{Clause, Formula, Origin};
use serde::{Deserialize, Serialize};

use super::Rules;
use super::plan::TablePlan;

const SHOWN_TABLES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Safe,
    NeedsCopy,
    Refused,
}

#[derive(Debug, Clone, Serialize)]
pub struct Edit {
    pub change: String,
    pub verdict: Verdict,
    pub reason: &'static str,
    /// The source tables that it touches.
    pub tables: Vec<String>,
    #[serde(skip)]
    mention: Option<Mention>,
}

/// How one source table's rows were written. Part of the state's format.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    sinks: Vec<SinkKeys>,
    /// With no digest, a column is the source's of that name.
    columns: Vec<(String, Option<Digest>)>,
    filter: Option<Digest>,
    converters: Vec<String>,
    /// When a digest uses it.
    zone: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct SinkKeys {
    name: TableName,
    primary_key: Vec<String>,
    partition_keys: Vec<String>,
}

/// Stands for an expression, whose text may hold a secret from the environment.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Digest {
    crc: u32,
    uses_zone: bool,
}

impl Digest {
    fn of(formula: &Formula) -> Self {
        Self { crc: crc32fast::hash(formula.text.as_bytes()), uses_zone: formula.uses_zone }
    }
}

impl Recipe {
    /// `sinks` are the plan's output, as each of its sink tables would have it alone.
    pub fn of(plan: &TablePlan, sinks: &[Table], rules: &Rules) -> Self {
        let digest = |index: usize, name: &str| match &plan.program.as_ref()?.origins()[index] {
            Origin::Computed(formula) => Some(Digest::of(formula)),
            &Origin::Source(source) => Some(&plan.source.columns[source].name)
                .filter(|source| *source != name)
                .map(|source| Digest { crc: crc32fast::hash(source.as_bytes()), uses_zone: false }),
        };
        let columns = plan.output.columns.iter().enumerate();
        let columns: Vec<_> =
            columns.map(|(index, column)| (column.name.clone(), digest(index, &column.name))).collect();
        let filter = plan.program.as_ref().and_then(|program| program.filter()).map(Digest::of);
        let uses_zone =
            columns.iter().filter_map(|(_, digest)| *digest).chain(filter).any(|digest| digest.uses_zone);
        let keys = |table: &Table| SinkKeys {
            name: table.name.clone(),
            primary_key: table.column_names(&table.primary_key),
            partition_keys: table.column_names(&table.partition_keys),
        };
        Self {
            sinks: sinks.iter().map(keys).collect(),
            columns,
            filter,
            converters: rules
                .transform_of(&plan.source.name)
                .map(|rule| rule.converters.value.clone())
                .unwrap_or_default(),
            zone: uses_zone.then(|| rules.settings.zone.name().to_owned()),
        }
    }
}

/// Edits, each with all the tables that it touches.
#[derive(Default)]
pub struct Edits {
    pub all: Vec<Edit>,
    /// Whether an old zone differs from ours. Finding out takes a while.
    zones: Vec<(String, bool)>,
}

impl Edits {
    pub fn compare(&mut self, table: &TableName, old: &Recipe, new: &Recipe, rules: &Rules) {
        use Verdict::*;
        let has_new_zone =
            old.zone.as_ref().is_some_and(|zone| self.zone_differs(zone, &rules.settings.zone));
        let rule = rules.transform_of(table);
        let clause = |clause| rule.map(|rule| rule.mention_of(clause));
        let mut add = |change: String, verdict, reason, mention: Option<&Mention>| match self
            .all
            .iter_mut()
            .find(|edit| edit.change == change && edit.verdict == verdict)
        {
            Some(edit) => edit.tables.push(table.to_string()),
            None => self.all.push(Edit {
                change,
                verdict,
                reason,
                tables: vec![table.to_string()],
                mention: mention.cloned(),
            }),
        };

        for sink in &new.sinks {
            let Some(was) = old.sinks.iter().find(|was| was.name == sink.name) else {
                let route = rules
                    .routes_of(table)
                    .into_iter()
                    .find(|route| route.sink_of(table).is_ok_and(|name| name == sink.name));
                let change = format!("a route now leads to {}", sink.name);
                add(
                    change,
                    NeedsCopy,
                    "that table lacks the rows so far",
                    route.map(|route| &route.sink_mention),
                );
                continue;
            };
            let keys = [
                ("primary", &was.primary_key, &sink.primary_key, rule.map(|rule| &rule.primary_keys.mention)),
                (
                    "partition",
                    &was.partition_keys,
                    &sink.partition_keys,
                    rule.map(|rule| &rule.partition_keys.mention),
                ),
            ];
            for (kind, was, now, mention) in keys.into_iter().filter(|(_, was, now, _)| was != now) {
                let change =
                    format!("the {kind} key was ({}), and is now ({})", was.join(", "), now.join(", "));
                add(change, Refused, "a table's key can't be changed in place", mention);
            }
        }
        for was in old.sinks.iter().filter(|was| !new.sinks.iter().any(|sink| sink.name == was.name)) {
            add(
                format!("no route leads to {} any more", was.name),
                Safe,
                "its rows stay, and fall behind",
                None,
            );
        }

        let zone_change = || {
            format!(
                "the time zone was {}, and is now {}",
                old.zone.as_deref().unwrap_or_default(),
                rules.settings.zone.name()
            )
        };
        let zone_mention = rules.settings.zone_mention.as_ref();
        for (name, digest) in &new.columns {
            let is_key = old
                .sinks
                .iter()
                .any(|sink| sink.primary_key.contains(name) || sink.partition_keys.contains(name));
            let (verdict, reason) = match is_key {
                true => (Refused, "a key would get other values, so changes would miss the rows so far"),
                false => (NeedsCopy, "the rows so far have the old values"),
            };
            match old.columns.iter().find(|(was, _)| was == name) {
                None => add(
                    format!("the projection adds `{name}`"),
                    NeedsCopy,
                    "the rows so far have no value in it",
                    clause(Clause::Projection),
                ),
                Some((_, was)) if was != digest => add(
                    format!("the projection computes `{name}` differently"),
                    verdict,
                    reason,
                    clause(Clause::Projection),
                ),
                Some((_, Some(Digest { uses_zone: true, .. }))) if has_new_zone => {
                    add(format!("{}, which changes `{name}`", zone_change()), verdict, reason, zone_mention)
                }
                Some(_) => {}
            }
        }
        for (name, _) in
            old.columns.iter().filter(|(was, _)| !new.columns.iter().any(|(name, _)| name == was))
        {
            add(
                format!("the projection drops `{name}`"),
                Safe,
                "the sink keeps the column, and new rows have NULL in it",
                clause(Clause::Projection),
            );
        }

        let chosen_by_old_filter = "the rows so far were chosen by the old filter";
        if old.filter != new.filter {
            add("the filter has changed".to_owned(), NeedsCopy, chosen_by_old_filter, clause(Clause::Filter));
        } else if has_new_zone && new.filter.is_some_and(|digest| digest.uses_zone) {
            add(
                format!("{}, which changes the filter", zone_change()),
                NeedsCopy,
                chosen_by_old_filter,
                zone_mention,
            );
        }
        if old.converters != new.converters {
            let mention = rule.map(|rule| &rule.converters.mention);
            add(
                "the converters have changed".to_owned(),
                Safe,
                "the rows so far stay as they were converted",
                mention,
            );
        }
    }

    fn zone_differs(&mut self, old: &str, zone: &Zone) -> bool {
        if !self.zones.iter().any(|(name, _)| name == old) {
            self.zones.push((old.to_owned(), !Zone::parse(old).is_ok_and(|old| old.agrees_with(zone))));
        }
        self.zones.iter().any(|(name, differs)| name == old && *differs)
    }
}

impl Edit {
    pub fn as_error(&self) -> Error {
        let mut tables = self.tables[..self.tables.len().min(SHOWN_TABLES)].join(", ");
        if let more @ 1.. = self.tables.len().saturating_sub(SHOWN_TABLES) {
            tables += &format!(" and {more} more");
        }
        let verdict = match self.verdict {
            Verdict::Safe => "is safe",
            Verdict::NeedsCopy => "needs the table copied again",
            Verdict::Refused => "is refused",
        };
        let error = Error::definition(format!(
            "since the state's last run, {} (for {tables}). This edit {verdict}: {}",
            self.change, self.reason
        ))
        .at(self.mention.as_ref().and_then(|mention| mention.place.clone()));
        match self.verdict {
            Verdict::Safe => error,
            Verdict::NeedsCopy | Verdict::Refused => error.with_fix(
                "undo the edit, or start over with a new --state and new or empty sink tables. For these tables \
                 alone: run once with them in `tables.exclude`, remove their sink tables, and include them again",
            ),
        }
    }
}
