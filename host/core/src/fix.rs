//! Commands that errors offer as their fix, and what fills in their placeholders so that they can be pasted.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::{Selector, TableName};

/// It gets `--overwrite` for a table that needs that.
pub const RESNAPSHOT_COMMAND: &str = "`inlet resnapshot DB.TABLE --state DIR`";
pub const OVERWRITE: &str = "`inlet resnapshot DB.TABLE --overwrite --state DIR`";
pub const RESUME: &str = "`inlet resume DB.TABLE --state DIR`";
pub const SHOW_TABLE: &str = "`inlet table show DB.TABLE --pipeline FILE`";
pub const LIST_TABLES: &str = "`inlet table list --pipeline FILE`";
/// The key of the `pipeline` section that lets shards overwrite each other's rows.
pub const SHARED_KEYS: &str = "shared-keys.tables";

/// What a command has in the place of something that only the process as a whole knows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placeholder {
    /// The flags that say where the tables are.
    Lake,
    /// The arguments of `inlet check`.
    Pipeline,
    /// How to reach the pipeline, up to the command's closing backtick.
    CommandTarget,
}

static KNOWN: Mutex<BTreeMap<Placeholder, String>> = Mutex::new(BTreeMap::new());

impl Placeholder {
    pub fn text(self) -> &'static str {
        match self {
            Self::Lake => "--pipeline FILE",
            Self::Pipeline => "PIPELINE.yaml",
            Self::CommandTarget => "--state DIR`",
        }
    }

    /// For the rest of the process.
    pub fn stands_for(self, real: String) {
        KNOWN.lock().insert(self, real);
    }

    pub fn real(self) -> Option<String> {
        KNOWN.lock().get(&self).cloned()
    }

    fn fill_in(self, fix: String) -> String {
        // A command that works on tables knows of no pipeline.
        let vague = (self == Self::CommandTarget)
            .then(|| (format!(" {}", self.text()), "` and the pipeline's --state or --addr".to_owned()));
        let replacement = self.real().map(|real| (self.text().to_owned(), real)).or(vague);
        replacement.into_iter().fold(fix, |fix, (text, real)| fix.replace(&text, &real))
    }
}

/// Another process may show the fix, and only the way to the pipeline may have changed by then.
pub(crate) fn with_files(fix: impl std::fmt::Display) -> String {
    Placeholder::Lake.fill_in(Placeholder::Pipeline.fill_in(fix.to_string()))
}

/// Fills in the rest.
pub(crate) fn pasteable(fix: &str, table: Option<&TableName>) -> String {
    table
        .into_iter()
        .fold(Placeholder::CommandTarget.fill_in(fix.to_owned()), |fix, table| with_table(&fix, table))
}

pub fn with_table(fix: &str, table: &TableName) -> String {
    fix.replace("DB.TABLE", &quoted(&Selector::literal(table)))
}

/// For a shell.
pub fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./:@=,".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// So that a command works in any folder.
pub fn quoted_path(path: &std::path::Path) -> String {
    quoted(&std::path::absolute(path).unwrap_or(path.to_owned()).to_string_lossy())
}
