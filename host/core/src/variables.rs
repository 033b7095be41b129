//! The values that files have taken from the environment. Any of them may be a secret.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use parking_lot::Mutex;

/// A shorter value would be found in any text.
const SHORTEST_SECRET: usize = 4;

/// The longest first, because one may be a part of another.
static NAMES: Mutex<BTreeMap<(Reverse<usize>, String), String>> = Mutex::new(BTreeMap::new());

pub fn remember(name: &str, value: &str) {
    if value.len() >= SHORTEST_SECRET {
        NAMES.lock().insert((Reverse(value.len()), value.to_owned()), format!("${{{name}}}"));
    }
}

/// With `${NAME}` in the place of each value.
pub fn hidden(text: &str) -> String {
    NAMES.lock().iter().fold(text.to_owned(), |text, ((_, value), name)| text.replace(value, name))
}
