//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use configparser::ini::Ini;
use inlet_core::{Error, Result};

use crate::environment::Environment;

/// Has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Section(BTreeMap<String, String>);

/// By headings as the config file has them, such as `profile default` or `services local`.
#[derive(Default)]
pub struct Profiles(BTreeMap<String, Section>);

impl Profiles {
    pub fn read(environment: &Environment) -> Result<Self> {
        let mut all = Self::default();
        for (variable, name) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let given = environment.get(variable).unwrap_or_else(|| format!("~/.aws/{name}"));
            let path = match (given.strip_prefix("~/"), environment.get("HOME")) {
                (None, _) => PathBuf::from(given),
                (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
                (Some(_), None) => continue,
            };
            let problem = match std::fs::read_to_string(&path) {
                Ok(text) => all.add(text, name == "config").err(),
                // A service's account often has a home that it can't enter.
                Err(cause) if cause.kind() != ErrorKind::InvalidData => None,
                Err(cause) => Some(cause.to_string()),
            };
            if let Some(problem) = problem {
                return Err(Error::definition(format!("can't read {}: {problem}", path.display()))
                    .with_fix(format!("correct it, or name another file in {variable}")));
            }
        }
        Ok(all)
    }

    /// Its settings beat those of an earlier file. The error names a line, and quotes nothing.
    pub fn add(&mut self, text: String, is_config: bool) -> Result<(), String> {
        let mut ini = Ini::new_cs();
        ini.set_multiline(true);
        ini.set_inline_comment_symbols(Some(&[]));
        for (heading, settings) in ini.read(text)? {
            let heading = match heading.split_once(char::is_whitespace).filter(|_| is_config) {
                Some((kind, name)) => format!("{kind} {}", name.trim().trim_matches(['"', '\''])),
                None if is_config && heading != "default" => continue,
                None => format!("profile {heading}"),
            };
            let settings = settings.into_iter().filter_map(|(key, value)| Some((key.to_lowercase(), value?)));
            self.0.entry(heading).or_default().0.extend(settings);
        }
        Ok(())
    }

    pub fn section(&self, kind: &str, name: &str) -> Option<&Section> {
        self.0.get(&format!("{kind} {name}"))
    }

    pub fn profile(&self, name: &str) -> Result<&Section> {
        self.section("profile", name).ok_or_else(|| {
            Error::definition(format!("there's no AWS profile {name:?}")).with_fix(
                "check AWS_PROFILE, and that this user can read ~/.aws/config and ~/.aws/credentials",
            )
        })
    }
}

impl Section {
    pub fn get(&self, key: &str) -> Option<String> {
        self.0.get(key).filter(|value| !value.is_empty()).cloned()
    }

    /// One of the indented lines under a key such as `s3`.
    pub fn nested(&self, key: &str, inner: &str) -> Option<String> {
        let mut pairs = self.0.get(key)?.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == inner).map(|(_, value)| value.trim().to_owned())
    }
}
