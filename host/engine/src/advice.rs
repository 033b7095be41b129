//! Turns an error's fix into commands that can be pasted, with the real table and the way to reach the pipeline.

use inlet_core::{COPY_AGAIN, Error, OVERWRITE, Progress, RESUME, Selector, TableName};
use inlet_store::Store;

use crate::lanes::records::Pause;
use crate::state::shards::shard_in;

const RESUME_KEEPING_ROWS: &str = "`inlet resume DB.TABLE --keep-rows --state DIR`";

/// How a command gets to the pipeline.
#[derive(Clone)]
pub enum Reach {
    /// It's stopped, or about to.
    State(String),
    /// It runs, and has no control API.
    LockedState(String),
    Address(String),
}

impl Reach {
    /// Takes one shard's state.
    pub fn stopped(state: &Store) -> Self {
        Self::State(root_of(state))
    }

    pub(crate) fn running(state: &Store, progress: &Progress) -> Self {
        progress.address.get().cloned().map_or_else(|| Self::LockedState(root_of(state)), Self::Address)
    }

    /// For a fix that may be about one table.
    pub(crate) fn fill_in(&self, fix: &str, table: Option<&TableName>, needs_overwrite: bool) -> String {
        let flag = match self {
            Self::State(root) | Self::LockedState(root) => format!("--state {}", quoted(root)),
            Self::Address(address) => format!("--addr {}", quoted(address)),
        };
        let mut filled = if needs_overwrite { fix.replace(COPY_AGAIN, OVERWRITE) } else { fix.to_owned() };
        if let Some(table) = table {
            filled = filled.replace("DB.TABLE", &quoted(&Selector::literal(table)));
        }
        let is_locked = matches!(self, Self::LockedState(_)) && fix.contains("--state DIR");
        filled.replace("--state DIR", &flag)
            + if is_locked { ". Stop the run first, since it has no --listen" } else { "" }
    }

    /// For an error that ends a command.
    pub fn advise(&self, errors: Error) -> Error {
        let fill_in = |error: Error| {
            let fix = error.fix().map(|fix| self.fill_in(fix, error.culprit().map(|it| it.table()), false));
            fix.into_iter().fold(error, Error::with_fix)
        };
        Error::all_of(errors.clone().into_all().into_iter().map(fill_in).collect()).unwrap_or(errors)
    }

    /// The error's own fix was written for a run that stops.
    pub(crate) fn for_paused(&self, table: &TableName, pause: &Pause) -> String {
        let mut fix = match pause.fix.as_deref() {
            None => RESUME.to_owned(),
            Some(fix) if fix.contains("DB.TABLE") => fix.to_owned(),
            Some(fix) => format!("{fix}. A new start tries it again, and so does {RESUME}"),
        };
        if pause.may_keep_rows {
            fix += &format!("; or keep the rows that it has, with {RESUME_KEEPING_ROWS}");
        }
        let table = pause.culprit_for(Some(table));
        self.fill_in(&fix, Some(&table), pause.why_rows_count.iter().any(|(counted, _)| *counted == table))
    }
}

fn root_of(state: &Store) -> String {
    let own = state.describe("");
    let own = if own.contains("://") {
        own
    } else {
        std::path::absolute(&own).map_or(own, |path| path.display().to_string())
    };
    let own = own.trim_end_matches('/');
    let root =
        own.rsplit_once('/').filter(|(_, last)| shard_in(last, "shard").is_some_and(|shard| shard.count > 1));
    root.map_or(own, |(root, _)| root).to_owned()
}

/// For a shell.
pub(crate) fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_alphanumeric() || "_-./:@".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_its_table_and_state_as_a_shell_takes_them() {
        let (reach, table) =
            (Reach::stopped(&Store::folder("/jobs/it's here/shard-2-of-4")), TableName::new("shop", "a.b"));
        assert_eq!(
            reach.fill_in(COPY_AGAIN, Some(&table), true),
            r"`inlet resnapshot 'shop.a\x{2e}b' --overwrite --state '/jobs/it'\''s here'`"
        );
        assert!(Selector::parse(&Selector::literal(&table)).is_ok_and(|pattern| pattern.matches(&table)));
    }
}
