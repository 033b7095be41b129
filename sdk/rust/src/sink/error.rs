use std::fmt::{self, Display, Formatter};

use super::ErrorKind;

pub type SinkResult<T> = Result<T, SinkError>;

/// Says what the host should do next. Users read both texts, so leave secrets out.
///
/// Any other error, or a string, converts to a fatal one with `?` or `.into()`.
#[derive(Debug, Clone, PartialEq)]
pub struct SinkError {
    pub kind: ErrorKind,
    pub message: String,
    /// What the user can do about it; may be empty.
    pub fix: String,
}

impl SinkError {
    /// The host makes the same call again, on the same instance, after a pause.
    pub fn retry(message: impl Display) -> Self {
        Self::new(ErrorKind::Retry, &message)
    }

    /// From `check_change`: `schema.change.behavior` decides what follows. From any other call it's fatal.
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, &message)
    }

    /// The run stops, and its last checkpoint stands.
    pub fn fatal(message: impl Display) -> Self {
        Self::new(ErrorKind::Fatal, &message)
    }

    #[must_use]
    pub fn with_fix(self, fix: impl Display) -> Self {
        Self { fix: fix.to_string(), ..self }
    }

    pub fn is_retry(&self) -> bool {
        self.kind == ErrorKind::Retry
    }

    fn new(kind: ErrorKind, message: &dyn Display) -> Self {
        Self { kind, message: message.to_string(), fix: String::new() }
    }
}

impl Display for SinkError {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.message.fmt(out)
    }
}

// This is why it can't implement `Error` itself.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for SinkError {
    fn from(cause: E) -> Self {
        Self::fatal(cause.into())
    }
}
