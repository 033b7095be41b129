//! The keys as docs/options.md has them.

use inlet_config::{Form, Key, Support};

use super::{connectors, file_keys};

const OPENING: &str = "# Options

Every key of a pipeline file. `inlet schema --format markdown` prints this page from the definitions that the parser reads.
A key that has no effect is reported once. One that isn't supported, and an unknown one, are errors.
";

pub fn render() -> String {
    let mut page = OPENING.to_owned();
    for connector in connectors() {
        page += &table(&format!("`{}`", connector.section), connector.common);
        for (name, keys) in connector.types {
            page += &table(&format!("`{}`, of type `{name}`", connector.section), keys);
        }
        page.extend(
            connector
                .of_plugins
                .map(|keys| table(&format!("`{}`, of your own plugin", connector.section), keys)),
        );
    }
    page + &sections("", &file_keys())
}

fn sections(parent: &str, keys: &[Key]) -> String {
    let section = |key: &Key| match key.form {
        Form::Section(inner) | Form::Sections(inner) => {
            let path = format!("{parent}{}", key.name);
            table(&format!("`{path}`"), inner) + &sections(&format!("{path}."), inner)
        }
        _ => String::new(),
    };
    keys.iter().map(section).collect()
}

fn table(title: &str, keys: &[Key]) -> String {
    let row = |key: &Key| {
        let name = match key.name {
            "" => "any other".to_owned(),
            name => format!("`{name}{}`", if key.is_prefix() { "*" } else { "" }),
        };
        let default = key
            .default
            .map_or(if key.is_required { "required" } else { "" }.to_owned(), |text| format!("`{text}`"));
        let choices = match key.form {
            Form::Choice(choices) => format!(" One of `{}`.", choices.join("`, `")),
            _ => String::new(),
        };
        format!("| {name} | {default} | {}{choices} |\n", meaning(key))
    };
    format!(
        "\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{}",
        keys.iter().map(row).collect::<String>()
    )
}

pub fn meaning(key: &Key) -> String {
    match key.support {
        Support::Honoured => key.about.to_owned(),
        Support::Needless => format!("No effect: {}.", key.about),
        Support::NotBuilt => format!("Not supported yet. {}", key.about),
        Support::Refused => format!("Not supported: {}.", key.about),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_has_the_present_options() {
        let is_current = super::render() == include_str!("../../../../../docs/options.md");
        assert!(is_current, "run: cargo run -- schema --format markdown > docs/options.md");
    }
}
