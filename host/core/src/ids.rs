//! The numbers that tell servers, readers and staging tables apart.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One of a pipeline's servers, as the `id` of its source gives it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServerId(pub u32);

impl ServerId {
    /// That of a pipeline with one source.
    pub const FIRST: Self = Self(0);
}

impl Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One of a server's readers, in one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReaderId {
    /// `None` for the main reader.
    pub catch_up: Option<usize>,
    pub server: ServerId,
}

impl ReaderId {
    pub fn main(server: ServerId) -> Self {
        Self { catch_up: None, server }
    }
}

/// One of the staging tables that a sink table has had, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagingId(pub u32);
