//! SASL PLAIN's options. No message here may show their values.

use inlet_sdk::{SinkError, SinkResult};

use super::reader::Reader;

const PROTOCOL: &str = "properties.client.security.protocol";
const MECHANISM: &str = "properties.client.security.sasl.mechanism";
const USER: &str = "properties.client.security.sasl.username";
const PASSWORD: &str = "properties.client.security.sasl.password";
const JAAS: &str = "properties.client.security.sasl.jaas.config";

pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    pub fn read(reader: &mut Reader) -> SinkResult<Option<Self>> {
        if !reader.choose(PROTOCOL, &[("PLAINTEXT", false), ("SASL", true)])? {
            return Ok(None);
        }
        reader.choose(MECHANISM, &[("PLAIN", ())])?;
        // It wins, as in Java's client, so the others are left unread.
        if let Some(config) = reader.text(JAAS) {
            return Self::from_jaas(config).map(Some).ok_or_else(|| {
                SinkError::fatal(format!("`{JAAS}` has no PlainLoginModule with a user name and a password"))
                    .with_fix(format!("give `{USER}` and `{PASSWORD}` instead"))
            });
        }
        match (reader.text(USER), reader.text(PASSWORD)) {
            (Some(user), Some(password)) => Ok(Some(Self { user: user.into(), password: password.into() })),
            (user, _) => {
                let missing = if user.is_none() { USER } else { PASSWORD };
                Err(SinkError::fatal(format!("`{PROTOCOL}` is SASL, but `{missing}` is missing"))
                    .with_fix(format!("give `{USER}` and `{PASSWORD}`, or `{JAAS}`")))
            }
        }
    }

    /// `MODULE FLAG name=value ...;`
    fn from_jaas(config: &str) -> Option<Self> {
        let (module, rest) = config.trim().split_once(char::is_whitespace)?;
        let (_flag, mut rest) = rest.trim_start().split_once(char::is_whitespace)?;
        let (mut user, mut password) = (None, None);
        while let Some((name, after)) = rest.split_once('=') {
            let (value, after) = jaas_value(after.trim_start())?;
            match name.trim() {
                "username" => user = Some(value),
                "password" => password = Some(value),
                _ => {}
            }
            rest = after;
        }
        module.ends_with("PlainLoginModule").then_some(Self { user: user?, password: password? })
    }
}

/// The value, and what follows it.
fn jaas_value(text: &str) -> Option<(String, &str)> {
    let mut letters = text.chars();
    let quote = letters.next()?;
    if !matches!(quote, '"' | '\'') {
        let end = text.find(|letter: char| letter == ';' || letter.is_whitespace()).unwrap_or(text.len());
        return Some((text[..end].into(), &text[end..]));
    }
    let mut value = String::new();
    loop {
        match letters.next()? {
            '\\' => value.push(letters.next()?),
            letter if letter == quote => return Some((value, letters.as_str())),
            letter => value.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_password_may_hold_anything() {
        let login =
            Login::from_jaas(r#"a.PlainLoginModule required password = "x\" username=y;" username=me;"#)
                .unwrap();
        assert_eq!((&*login.user, &*login.password), ("me", "x\" username=y;"));
        assert!(Login::from_jaas(r#"a.Krb5LoginModule required username="a" password="b";"#).is_none());
    }
}
