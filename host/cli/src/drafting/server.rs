//! The flags that name a MySQL server. None takes a secret.

use std::path::Path;
use std::sync::Arc;

use inlet_config::{OptionValue, Options, Report, expand_variables};
use inlet_connector::Explorer;
use inlet_core::{Error, Result, is_secret};

use crate::args::parse_setting;
use crate::connectors::DRAFTED;

/// A name may have a line break, which `\.` alone doesn't match.
const ALL_TABLES: &str = r"(?s:\.*).(?s:\.*)";
const NOT_FOR_CONF: [&str; 8] =
    ["type", "hostname", "port", "username", "password", "tables", "tables.exclude", "binlog.files"];

#[derive(Clone, clap::Args)]
pub struct ServerArgs {
    /// The MySQL server.
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// Its port.
    #[arg(long, default_value_t = 3306, value_parser = clap::value_parser!(u16).range(1..))]
    pub port: u16,
    /// The MySQL account.
    #[arg(long)]
    pub user: Option<String>,
    /// The environment variable that holds its password.
    #[arg(long, value_name = "NAME", default_value = "MYSQL_PASSWORD")]
    password_env: String,
    /// Look only at these tables, as in `source.tables` [default: all that the account can see].
    #[arg(long, value_name = "PATTERN")]
    pub tables: Option<String>,
    /// Leave these out, as in `source.tables.exclude`.
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Option<String>,
    /// Another key of `source`, such as jdbc.properties.sslMode=VERIFY_CA. Write a secret as '${NAME}'.
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    source_conf: Vec<(String, String)>,
}

impl ServerArgs {
    /// As a file has them, with secrets by their variables.
    pub fn connection_keys(&self) -> Vec<(String, String)> {
        let own = [
            ("hostname", self.host.clone()),
            ("port", self.port.to_string()),
            ("username", self.user.clone().unwrap_or_default()),
            ("password", format!("${{{}}}", self.password_env)),
        ];
        own.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(self.source_conf.clone()).collect()
    }

    /// Connects to nothing yet. Paths are relative to `base`.
    pub fn explorer(&self, base: &Path) -> Result<Arc<dyn Explorer>> {
        self.check_flags()?;
        let mut keys = self.connection_keys();
        keys.push(("tables".to_owned(), self.tables.as_deref().unwrap_or(ALL_TABLES).to_owned()));
        keys.extend(self.exclude.clone().map(|pattern| ("tables.exclude".to_owned(), pattern)));
        let values =
            keys.into_iter().map(|(key, text)| Ok((key, OptionValue::Text(expand_variables(&text)?))));
        let report = Report::default();
        let section = Options::of(values.collect::<Result<Vec<_>>>()?, &report);
        let explorer = DRAFTED.explore.and_then(|explore| explore(section, base));
        report.fail_on_errors()?;
        explorer.ok_or_else(|| Error::definition("the flags name no server"))
    }

    /// No message quotes a value: it may be a password.
    fn check_flags(&self) -> Result<()> {
        if self.user.is_none() {
            return Err(Error::definition("no MySQL account is given")
                .with_fix(format!("add --user NAME, with its password in {}", self.password_env)));
        }
        if !is_variable(&self.password_env) {
            return Err(Error::definition("--password-env takes the name of an environment variable")
                .with_fix("export MYSQL_PASSWORD, and leave the flag out"));
        }
        for (index, (key, value)) in self.source_conf.iter().enumerate() {
            let named = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            let (problem, fix) = match key.as_str() {
                key if NOT_FOR_CONF.contains(&key) => ("can't be set", "use the flags that --help lists"),
                key if is_secret(key) && !named.is_some_and(is_variable) => {
                    ("is a secret", "export it, and write its value as '${NAME}'")
                }
                key if self.source_conf[..index].iter().any(|(earlier, _)| earlier == key) => {
                    ("is given twice", "keep one")
                }
                _ => continue,
            };
            return Err(Error::definition(format!("--source-conf: `{key}` {problem}")).with_fix(fix));
        }
        Ok(())
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
