//! What a key of a pipeline file is. The parser, the JSON Schema and the reference all read this.

use inlet_core::{Error, Result, closest};

use crate::units::{number_in, parse_bool, parse_duration, parse_size};

#[derive(Debug, Clone, Copy)]
pub struct Key {
    /// One that ends in `.` stands for all that start so, and "" for every key.
    pub name: &'static str,
    pub form: Form,
    /// What it does; for a key that isn't honoured, why.
    pub about: &'static str,
    pub default: Option<&'static str>,
    pub is_required: bool,
    pub support: Support,
}

#[derive(Debug, Clone, Copy)]
pub enum Form {
    Text,
    Switch,
    Number(i64, i64),
    Duration,
    Size,
    /// In any letter case.
    Choice(&'static [&'static str]),
    /// A list of values, or a single one.
    Texts,
    Section(&'static [Key]),
    Sections(&'static [Key]),
    /// Its keys depend on its `type`, or it isn't read.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Reported as having no effect.
    Needless,
    /// Refused until it's built.
    NotBuilt,
    Refused,
}

/// Makes one constant list of several.
#[macro_export]
macro_rules! joined_keys {
    ($($list:expr),+) => {
        &$crate::Key::join::<{ 0 $(+ $list.len())+ }>(&[$($list),+])
    };
}

impl Key {
    pub const fn new(name: &'static str, form: Form, about: &'static str) -> Self {
        Self { name, form, about, default: None, is_required: false, support: Support::Honoured }
    }

    pub const fn needless(name: &'static str, form: Form, why: &'static str) -> Self {
        Self { support: Support::Needless, ..Self::new(name, form, why) }
    }

    /// `about` says what it would do.
    pub const fn not_built(name: &'static str, about: &'static str) -> Self {
        Self { support: Support::NotBuilt, ..Self::new(name, Form::Any, about) }
    }

    pub const fn refused(name: &'static str, instead: &'static str) -> Self {
        Self { support: Support::Refused, ..Self::new(name, Form::Any, instead) }
    }

    #[must_use]
    pub const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    #[must_use]
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn is_honoured(&self) -> bool {
        self.support == Support::Honoured
    }

    /// `N` is how many they are together. See `joined_keys`.
    pub const fn join<const N: usize>(lists: &[&[Self]]) -> [Self; N] {
        let (mut all, mut filled, mut list) = ([lists[0][0]; N], 0, 0);
        while list < lists.len() {
            let (_, rest) = all.split_at_mut(filled);
            rest.split_at_mut(lists[list].len()).0.copy_from_slice(lists[list]);
            (filled, list) = (filled + lists[list].len(), list + 1);
        }
        all
    }

    pub fn is_prefix(&self) -> bool {
        self.name.is_empty() || self.name.ends_with('.')
    }

    pub fn covers(&self, name: &str) -> bool {
        name == self.name || (self.is_prefix() && name.starts_with(self.name))
    }
}

impl Form {
    /// The value in its usual spelling.
    pub fn normalize(self, text: &str) -> Result<String> {
        let unchanged = || text.to_owned();
        match self {
            Self::Switch => parse_bool(text).map(|on| on.to_string()),
            Self::Number(min, max) => number_in(min, max)(text).map(|number| number.to_string()),
            Self::Duration => parse_duration(text).map(|_| unchanged()),
            Self::Size => parse_size(text).map(|_| unchanged()),
            Self::Choice(choices) => choose(text, choices).map(|index| choices[index].to_owned()),
            Self::Text | Self::Texts | Self::Section(_) | Self::Sections(_) | Self::Any => Ok(unchanged()),
        }
    }
}

/// The index of the choice that the text names, in any letter case.
pub fn choose(text: &str, choices: &[&str]) -> Result<usize> {
    choices.iter().position(|choice| choice.eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let all = format!("write one of {}", choices.join(", "));
        let fix = closest(text, choices.iter().copied());
        Error::definition(format!("`{text}` isn't a known value"))
            .with_fix(fix.map_or(all.clone(), |choice| format!("did you mean `{choice}`? Otherwise {all}")))
    })
}
