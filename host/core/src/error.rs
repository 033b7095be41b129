//! One error type, sorted by what happens next.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The call or the pipeline file is wrong: the user edits it.
    Definition,
    /// The same attempt may work later.
    Transient,
    /// The run stops, and its last checkpoint stands.
    Fatal,
}

/// What went wrong and, when we know it, what to do about it.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    fix: Option<String>,
}

impl Error {
    pub fn definition(message: impl Display) -> Self {
        Self::fatal(message).with_kind(ErrorKind::Definition)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::fatal(message).with_kind(ErrorKind::Transient)
    }

    #[cold]
    pub fn fatal(message: impl Display) -> Self {
        Self { kind: ErrorKind::Fatal, message: message.to_string(), fix: None }
    }

    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    #[must_use]
    pub fn with_fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    /// Says where it happened.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn fix(&self) -> Option<&str> {
        self.fix.as_deref()
    }
}

// Not a `std::error::Error`, so that `Context` can't flatten one and lose its kind and fix.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::fatal(error)
    }
}

/// Turns a library's error into a fatal one that says what we were doing.
pub trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::fatal(cause).within(doing()))
    }
}

/// [`Error::within`] for results.
pub trait Within<T> {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T> Within<T> for Result<T> {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.within(place()))
    }
}
