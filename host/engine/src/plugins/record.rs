//! What the state knows of a plugin.

use inlet_connector::PluginVersion;
use serde::{Deserialize, Serialize};

use crate::state::{PLUGIN_STATE, PLUGINS};

/// The digests name stored components. `None` is the one that the pipeline file points to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub origin: Origin,
    pub swapped: Option<String>,
    pub is_on_trial: bool,
    pub fallback: Option<String>,
}

/// A swap holds while this stays the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub pipeline_checksum: u32,
    /// A digest, or a bundled plugin's name.
    pub component: String,
}

impl Record {
    pub(super) fn version(self, name: String) -> PluginVersion {
        let is_digest = |text: &String| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_swapped = self.swapped.is_some();
        let digest = self.swapped.or(Some(self.origin.component).filter(is_digest));
        PluginVersion { name, digest, is_swapped, is_on_trial: self.is_on_trial }
    }
}

pub fn record_key(name: &str) -> String {
    format!("{PLUGINS}{name}")
}

/// The length keeps a name with `/` in it apart from a key.
pub fn state_prefix(name: &str) -> String {
    format!("{PLUGIN_STATE}{}:{name}/", name.len())
}
