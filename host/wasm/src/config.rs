//! An entry of the `plugins` list, or a bundled plugin.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use inlet_core::units::{parse_duration, parse_size};
use inlet_core::{Error, Form, Key, Options, Result};
use sha2::{Digest, Sha256};

const BUNDLED: [(&str, &[u8]); 1] =
    [("SOFT_DELETE", include_bytes!("../../../plugins/dist/soft-delete.wasm"))];
const MAX_FILE_BYTES: u64 = 256 << 20;
const DEFAULT_LIMITS: Limits = Limits { memory: 256 << 20, timeout: Duration::from_secs(10) };

const LIMIT_KEYS: &[Key] = &[
    Key::new("memory", Form::Size, "For each instance.").or("256mb"),
    Key::new("timeout", Form::Duration, "For each call, and for starting an instance.").or("10s"),
];

pub const KEYS: &[Key] = &[
    Key::new("name", Form::Text, "The name that rules use.").required(),
    Key::new("path", Form::Text, "The component, relative to the pipeline file.").required(),
    Key::new("sha256", Form::Text, "Refuses a file with another digest."),
    Key::new("options", Form::Any, "Keys and values for the plugin."),
    Key::new("limits", Form::Section(LIMIT_KEYS), "What the sandbox allows."),
    Key::not_built("allow", "Files, hosts and variables that the plugin may use."),
    Key::not_built("on-error", "What a failure does."),
    Key::not_built("watch", "Swap the plugin when its file changes."),
];

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For each instance.
    pub memory: usize,
    /// For each call, and for starting an instance.
    pub timeout: Duration,
}

/// Has no `Debug`, because options may be secrets.
pub struct PluginConfig {
    pub name: String,
    pub(crate) component: Cow<'static, [u8]>,
    pub(crate) options: Vec<(String, String)>,
    pub(crate) limits: Limits,
}

impl PluginConfig {
    pub fn bundled(name: &str) -> Option<Self> {
        let &(name, component) = BUNDLED.iter().find(|(bundled, _)| *bundled == name)?;
        Some(Self {
            name: name.to_owned(),
            component: component.into(),
            options: Vec::new(),
            limits: DEFAULT_LIMITS,
        })
    }

    pub fn bundled_names() -> impl Iterator<Item = &'static str> {
        BUNDLED.iter().map(|(name, _)| *name)
    }

    /// Reads the component too, whose path is relative to `base`.
    pub fn read(entry: Options, base: &Path) -> Option<Self> {
        let entry = entry.checked(KEYS);
        let options = entry.section("options").prefixed("").into_iter().collect();
        let section = entry.section("limits");
        let limits = Limits {
            memory: section.parsed("memory", parse_size)?,
            timeout: section.parsed("timeout", parse_duration)?,
        };
        let (name, path) = (entry.text("name")?, base.join(entry.text("path")?));
        let component = read_component(&path, entry.text("sha256").as_deref()).map_err(|error| {
            error.within(format!("plugin `{name}`: {}", path.display())).at(entry.mention("path").place)
        });
        Some(Self { component: entry.report.ok(component)?.into(), name, options, limits })
    }
}

fn read_component(path: &Path, pin: Option<&str>) -> Result<Vec<u8>> {
    let unreadable = |cause| {
        Error::definition(format!("can't read it: {cause}"))
            .with_fix("set `path` to the built .wasm file, relative to the pipeline file")
    };
    if std::fs::metadata(path).map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err(Error::definition("a component may be 256 MB at most")
            .with_fix("build it in release mode, without debug information"));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    // The magic, any version, and the layer that tells a component from a core module.
    if !matches!(bytes[..], [0, b'a', b's', b'm', _, _, 1, 0, ..]) {
        return Err(Error::definition("it isn't a WebAssembly component")
            .with_fix("build it with cargo build --target wasm32-wasip2"));
    }
    let digest = hex::encode(Sha256::digest(&bytes));
    match pin {
        Some(pin) if !pin.eq_ignore_ascii_case(&digest) => {
            Err(Error::definition(format!("its sha256 is {digest}, not the pinned one"))
                .with_fix("restore the pinned file, or update `sha256` if you trust this one"))
        }
        _ => Ok(bytes),
    }
}
