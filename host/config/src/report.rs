//! Gathers problems, so that the user hears of all of them at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use inlet_core::{Culprit, Error, ErrorKind, Result};
use parking_lot::Mutex;

/// For each severity. Past this they're only counted.
const MAX_PROBLEMS: usize = 200;

static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The pipeline can't run.
    Error,
    /// It runs, perhaps not as its author meant, and there's something to do about that.
    Warning,
    /// A key is needless, or Inlet differs from Flink CDC.
    Note,
}

#[derive(Debug, Clone)]
pub struct Problem {
    pub severity: Severity,
    pub detail: Error,
}

/// Clones share their problems.
#[derive(Clone, Default)]
pub struct Report(Arc<Mutex<Gathered>>);

#[derive(Default)]
struct Gathered {
    problems: Vec<Problem>,
    counts: [usize; 3],
    /// Of the errors that are only counted. `None` is one about no table.
    more_culprits: Vec<Option<Culprit>>,
}

impl Report {
    pub fn error(&self, detail: Error) {
        self.add(Severity::Error, detail);
    }

    /// Without a fix, it's a note.
    pub fn warn(&self, detail: Error) {
        self.add(if detail.fix().is_some() { Severity::Warning } else { Severity::Note }, detail);
    }

    pub fn note(&self, detail: Error) {
        self.add(Severity::Note, detail);
    }

    /// Gives the value, or keeps the error.
    pub fn ok<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|errors| errors.into_all().into_iter().for_each(|error| self.error(error))).ok()
    }

    fn add(&self, severity: Severity, detail: Error) {
        let Gathered { problems, counts, more_culprits } = &mut *self.0.lock();
        let culprit = (severity == Severity::Error).then(|| detail.culprit().cloned());
        if let Some(known) = problems.iter_mut().find(|known| known.detail.message() == detail.message()) {
            if let Some(Some(culprit)) = culprit.filter(|_| known.detail.culprit().is_some()) {
                known.detail.blame_too(culprit);
            }
            return;
        }
        counts[severity as usize] += 1;
        if counts[severity as usize] <= MAX_PROBLEMS {
            problems.push(Problem { severity, detail });
        } else {
            more_culprits.extend(culprit);
        }
    }

    /// Further errors are only counted, so there's no need to work out their details.
    pub fn is_full(&self) -> bool {
        self.count(Severity::Error) > MAX_PROBLEMS
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.0.lock().counts[severity as usize]
    }

    /// Empties the report. Problems come in the order of their places, and those without one last.
    pub fn take(&self) -> Vec<Problem> {
        let Gathered { mut problems, counts, mut more_culprits } = std::mem::take(&mut *self.0.lock());
        problems.sort_by_key(|problem| problem.detail.place().map_or(usize::MAX, |place| place.offset));
        for severity in [Severity::Error, Severity::Warning, Severity::Note] {
            if let more @ 1.. = counts[severity as usize].saturating_sub(MAX_PROBLEMS) {
                let culprits = std::mem::take(&mut more_culprits).into_iter().collect::<Option<_>>();
                let detail =
                    Error::definition(format!("and {more} more")).about_all(culprits.unwrap_or_default());
                problems.push(Problem { severity, detail });
            }
        }
        problems
    }

    /// For a run: logs the warnings and notes, and fails with all the errors.
    pub fn log_or_fail(&self) -> Result<()> {
        let mut errors = Vec::new();
        for Problem { severity, detail } in self.take() {
            // Each restart within a process reads the same file.
            let is_about_file = detail.kind() == ErrorKind::Definition;
            match severity {
                Severity::Error => errors.push(detail),
                _ if is_about_file && !LOGGED.lock().insert(detail.to_string()) => {}
                Severity::Warning => tracing::warn!("{}", detail.with_its_fix()),
                Severity::Note => tracing::info!("note: {}", detail.with_its_fix()),
            }
        }
        Error::all_of(errors).map_or(Ok(()), Err)
    }
}
