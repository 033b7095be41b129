//! `using.built-in-catalog`: connection keys that several pipelines share.

use std::path::Path;

use inlet_config::{Files, OptionValue, Options};
use inlet_core::{Error, Result, closest};

pub const KEY: &str = "using.built-in-catalog";

/// Gives the section the keys of the catalog that it names. Its own beat them.
pub fn fill_in(section: &mut Options, path: &Path, files: &Files) -> Result<()> {
    let Some(name) = section.text(KEY).filter(|name| !name.is_empty()) else { return Ok(()) };
    let (report, mention) = (section.report.clone(), section.mention(KEY));
    if !files.has(path) {
        let problem = Error::definition(format!("there's no {} to find `{name}` in", path.display()));
        return Err(
            mention.blame(problem.with_fix("put catalogs.yaml beside the pipeline, or give --catalogs FILE"))
        );
    }
    let mut catalogs = match files.read_raw(path, &report)?.value {
        OptionValue::Map(catalogs) => catalogs,
        _ => Default::default(),
    };
    let Some(mut catalog) = catalogs.remove(&name) else {
        let fix = closest(&name, catalogs.keys().map(String::as_str))
            .map_or(format!("add a section `{name}:` with the connection's keys"), |near| {
                format!("did you mean `{near}`?")
            });
        let problem = Error::definition(format!("{} has no catalog `{name}`", path.display()));
        return Err(mention.blame(problem.with_fix(fix)));
    };
    inlet_config::substitute(&mut catalog, None, &report);
    section.fill_in(Options::new(name, catalog, &report));
    Ok(())
}
