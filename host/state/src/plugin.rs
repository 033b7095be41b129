//! What the state knows of a plugin.

use std::collections::BTreeSet;

use inlet_connector::{Component, PluginVersion};
use inlet_core::{Error, Result, StateEntries};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use crate::keys::{COMPONENTS, PLUGIN_STATE, PLUGINS};
use crate::keyspace::Keyspace;
use crate::log::StateLog;

/// The digests name stored components. `None` is the one that the pipeline file points to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginRecord {
    pub origin: PluginOrigin,
    pub swapped: Option<String>,
    pub is_on_trial: bool,
    pub fallback: Option<String>,
}

/// A swap holds while this stays the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginOrigin {
    pub pipeline_checksum: u32,
    /// A digest, or a bundled plugin's name.
    pub component: String,
}

impl PluginRecord {
    pub fn version(self, name: String) -> PluginVersion {
        let is_digest = |text: &String| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_swapped = self.swapped.is_some();
        let digest = self.swapped.or(Some(self.origin.component).filter(is_digest));
        PluginVersion { name, digest, is_swapped, is_on_trial: self.is_on_trial }
    }
}

/// The length keeps a name with `/` in it apart from a key.
pub fn state_of_plugin(name: &str) -> Keyspace<String, Vec<u8>> {
    PLUGIN_STATE.within(&format!("{}:{name}/", name.len()))
}

pub fn saved_versions(state: &StateLog) -> Result<Vec<PluginVersion>> {
    Ok(PLUGINS.all(state)?.into_iter().map(|(name, record)| record.version(name)).collect())
}

/// The names and digests in a whole state's entries.
pub fn swapped_in(entries: &StateEntries) -> Result<BTreeSet<(String, String)>> {
    Ok(PLUGINS.all(entries)?.into_iter().filter_map(|(name, record)| Some((name, record.swapped?))).collect())
}

/// The swapped-in components, beside the state's records.
pub struct Components(Store);

impl Components {
    pub fn of(state: &StateLog) -> Self {
        Self(state.store().child("plugins"))
    }

    /// Each file's name and contents.
    pub fn all(&self) -> Result<StateEntries> {
        let names = self.0.list("")?.into_iter().filter(|name| name.ends_with(".wasm"));
        // A swap may remove one that the state no longer names.
        names
            .filter_map(|name| Some(self.0.read_if_exists(&name).transpose()?.map(|bytes| (name, bytes))))
            .collect()
    }

    /// Takes a savepoint's components out of its entries.
    pub fn restore(&self, entries: &mut StateEntries) -> Result<()> {
        let mut components = entries.extract_if(.., |key, _| COMPONENTS.contains(key));
        components.try_for_each(|(_, bytes)| self.put(&Component::new(bytes.into())))
    }

    fn file_name(digest: &str) -> String {
        format!("{digest}.wasm")
    }

    pub fn put(&self, component: &Component) -> Result<()> {
        let name = Self::file_name(&component.digest);
        if !self.0.exists(&name)? {
            self.0.ensure_writable()?;
            self.0.create_if_absent(&name, &component.bytes)?;
        }
        Ok(())
    }

    pub fn get(&self, digest: &str) -> Result<Component> {
        let name = Self::file_name(digest);
        let component = self.0.read_if_exists(&name)?.map(|bytes| Component::new(bytes.into()));
        component.filter(|component| component.digest == digest).ok_or_else(|| {
            Error::fatal(format!(
                "its swapped-in component, {}, is missing or damaged",
                self.0.describe(&name)
            ))
            .with_fix(
                "restore that file, or change the pipeline file to go back to the component that it names",
            )
        })
    }

    pub fn keep_only(&self, digests: &BTreeSet<String>) -> Result<()> {
        let is_kept =
            |name: &String| name.strip_suffix(".wasm").is_some_and(|digest| digests.contains(digest));
        self.0.list("")?.iter().filter(|name| !is_kept(name)).try_for_each(|name| self.0.delete(name))
    }
}
