//! Plugins in the state. These types and names are part of the state's format.

use std::collections::BTreeSet;

use inlet_connector::{Component, PluginState, PluginVersion};
use inlet_core::{Error, Result, StateDelta, StateEntries, Within, decode_state, encode_state};
use inlet_store::Store;

use super::record::{Record, record_key, state_prefix};
use super::slot::Versions;
use super::{Plugins, Slot, Version, no_such_plugin};
use crate::state::{PLUGINS, StateLog};

pub fn saved_versions(state: &StateLog) -> Result<Vec<PluginVersion>> {
    let records = state.entries_under(PLUGINS).into_iter();
    records.map(|(name, record)| Ok(decode_state::<Record>(&record)?.version(name))).collect()
}

/// The names and digests in a whole state's entries.
pub fn swapped_in(entries: &StateEntries) -> Result<BTreeSet<(&str, String)>> {
    let mut all = BTreeSet::new();
    for (name, record) in entries.iter().filter_map(|(key, value)| Some((key.strip_prefix(PLUGINS)?, value)))
    {
        all.extend(decode_state::<Record>(record)?.swapped.map(|digest| (name, digest)));
    }
    Ok(all)
}

/// The swapped-in components, beside the state's records.
pub struct Components(Store);

impl Components {
    pub(crate) fn of(state: &StateLog) -> Self {
        Self(state.store().child("plugins"))
    }

    /// Each file's name and contents.
    pub(crate) fn all(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let names = self.0.list("")?.into_iter().filter(|name| name.ends_with(".wasm"));
        // A swap may remove one that the state no longer names.
        names
            .filter_map(|name| Some(self.0.read_if_exists(&name).transpose()?.map(|bytes| (name, bytes))))
            .collect()
    }

    pub(crate) fn restore(&self, bytes: &[u8]) -> Result<()> {
        self.put(&Component::new(bytes.into()))
    }

    fn file_name(digest: &str) -> String {
        format!("{digest}.wasm")
    }

    pub(super) fn put(&self, component: &Component) -> Result<()> {
        let name = Self::file_name(&component.digest);
        if !self.0.exists(&name)? {
            self.0.ensure_writable()?;
            self.0.create_if_absent(&name, &component.bytes)?;
        }
        Ok(())
    }

    fn get(&self, digest: &str) -> Result<Component> {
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

    pub(super) fn keep_only(&self, digests: &BTreeSet<String>) -> Result<()> {
        let is_kept =
            |name: &String| name.strip_suffix(".wasm").is_some_and(|digest| digests.contains(digest));
        self.0.list("")?.iter().filter(|name| !is_kept(name)).try_for_each(|name| self.0.delete(name))
    }
}

pub fn restore(plugins: &Plugins, state: &StateLog) -> Result<StateDelta> {
    let (components, mut records) = (Components::of(state), state.entries_under(PLUGINS));
    for slot in plugins.all() {
        let name = &slot.config.name;
        *slot.state.lock() = PluginState::new(state.entries_under(&state_prefix(name)));
        let Some(record) = records.remove(name).map(|bytes| decode_state::<Record>(&bytes)).transpose()?
        else {
            continue;
        };
        if record.origin == slot.record().origin {
            slot.set_versions(versions_of(slot, &record, &components)?);
        } else if record.swapped.is_some() {
            tracing::warn!(
                "plugin `{name}`: the pipeline file or its component has changed, so the last swap no longer holds"
            );
        }
    }
    // A plugin that left keeps its state, in case it comes back.
    Ok(records.into_keys().map(|name| (record_key(&name), None)).collect())
}

fn versions_of(slot: &Slot, record: &Record, components: &Components) -> Result<Versions> {
    let (name, as_in_file) = (&slot.config.name, slot.versions());
    let load = |digest: &Option<String>| match digest {
        None => Ok(as_in_file.current.clone()),
        Some(digest) => {
            Version::load(&*slot.config.loader, components.get(digest).within(|| format!("plugin `{name}`"))?)
        }
    };
    let fallback = record.is_on_trial.then(|| load(&record.fallback)).transpose()?;
    let (current, fallback) = match (load(&record.swapped), fallback) {
        (Err(error), Some(old)) => {
            tracing::warn!("{error}. The version before it runs on");
            (old, None)
        }
        (current, fallback) => (current?, fallback),
    };
    if current.component.digest != as_in_file.file_digest {
        tracing::info!(
            "plugin `{name}`: running the swapped-in version {}",
            current.component.short_digest()
        );
    }
    Ok(Versions { current, fallback, ..as_in_file })
}

/// The next run opens the component, and goes back to the old one if that or its first batch fails.
pub fn swap_while_stopped(mut state: StateLog, name: &str, component: &Component) -> Result<()> {
    let records = state.entries_under(PLUGINS);
    let old: Record = decode_state(records.get(name).ok_or_else(|| no_such_plugin(name, records.keys()))?)?;
    Components::of(&state).put(component)?;
    let fallback = if old.is_on_trial { old.fallback } else { old.swapped };
    let record =
        Record { origin: old.origin, swapped: Some(component.digest.clone()), is_on_trial: true, fallback };
    state.append([(record_key(name), Some(encode_state(&record)?))].into())
}
