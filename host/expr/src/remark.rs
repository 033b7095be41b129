//! What we have to say about a place in a clause.

use inlet_core::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    Projection,
    Filter,
}

/// A mistake or a difference; `offset` is in bytes into that clause's text.
#[derive(Debug, Clone)]
pub struct Remark {
    pub clause: Clause,
    pub offset: usize,
    pub message: String,
    pub fix: Option<String>,
}

/// Boxed, to keep the frames of recursive functions small.
pub(crate) type Checked<T> = Result<T, Box<Remark>>;

impl Remark {
    pub(crate) fn new(clause: Clause, offset: usize, message: impl Into<String>) -> Self {
        Self { clause, offset, message: message.into(), fix: None }
    }

    pub(crate) fn of_error(clause: Clause, offset: usize, error: &Error) -> Self {
        Self { clause, offset, message: error.to_string(), fix: error.fix().map(str::to_owned) }
    }

    pub(crate) fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn closest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_uppercase();
    candidates
        .map(|candidate| {
            (strsim::normalized_damerau_levenshtein(&name, &candidate.to_uppercase()), candidate)
        })
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}
