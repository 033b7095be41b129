//! Hadoop's files of settings, such as `hive-site.xml`.

use std::collections::BTreeMap;
use std::path::Path;

use inlet_config::Options;
use inlet_core::{Error, Result};

pub fn read(options: &Options, file: &Path) -> Result<BTreeMap<String, String>> {
    let problem = |cause: String| {
        Error::definition(format!("can't read {}: {cause}", file.display()))
            .with_fix("name the folder that has this file, or give the settings as `catalog.properties.*`")
    };
    let read = || std::fs::read(file).map(Into::into).map_err(|cause| problem(cause.to_string()));
    let bytes = options.named_file(file, read)?;
    let text = str::from_utf8(&bytes).map_err(|cause| problem(cause.to_string()))?;
    // The parser's own message may quote a secret.
    let document =
        roxmltree::Document::parse(text).map_err(|cause| problem(format!("bad XML at {}", cause.pos())))?;
    let setting = |property: roxmltree::Node| {
        let part = |name| {
            Some(property.children().find(|child| child.has_tag_name(name))?.text()?.trim().to_owned())
        };
        Some((part("name")?, part("value")?))
    };
    Ok(document.descendants().filter(|node| node.has_tag_name("property")).filter_map(setting).collect())
}
