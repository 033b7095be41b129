//! A pipeline file, read and checked as far as the engine's own keys go.

mod environment;
mod rule;
mod settings;
mod yaml;

use std::io::Read;
use std::path::Path;

use inlet_core::OptionNote::NotBuilt;
use inlet_core::{Error, Options, Result};

pub use rule::TransformRule;
pub use settings::Settings;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The source, the sink and the plugins read their own sections.
pub struct Definition {
    pub source: Options,
    pub sink: Options,
    pub plugins: Vec<Options>,
    pub transforms: Vec<TransformRule>,
    pub settings: Settings,
}

impl Definition {
    /// `overrides` are keys of the `pipeline` section, from the command line.
    pub fn read(path: &Path, overrides: Vec<(String, String)>) -> Result<Self> {
        let mut tree = yaml::parse(&read_text(path)?)?;
        environment::substitute(&mut tree)?;
        let mut file = Options::new("", tree)?;
        if let Some(section) = ["source", "sink"].into_iter().find(|section| !file.contains(section)) {
            return Err(file.missing(section));
        }
        let mut pipeline = file.section("pipeline")?;
        for (key, value) in overrides {
            pipeline.set(key, value);
        }
        let definition = Self {
            source: file.section("source")?,
            sink: file.section("sink")?,
            plugins: file.sections("plugins")?,
            transforms: file
                .sections("transform")?
                .into_iter()
                .map(TransformRule::read)
                .collect::<Result<_>>()?,
            settings: Settings::read(pipeline)?,
        };
        file.finish(&[NotBuilt("route")])?;
        Ok(definition)
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| {
            Error::definition(format!("can't read it: {cause}")).with_fix("give the path of a pipeline file")
        })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::definition("a pipeline file may be 16 MB at most")
            .with_fix("select tables by pattern, not one by one"));
    }
    String::from_utf8(bytes).map_err(|cause| {
        let valid = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Error::definition(format!("line {line} isn't UTF-8 text")).with_fix("save the file as UTF-8")
    })
}
