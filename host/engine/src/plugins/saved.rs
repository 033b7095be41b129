//! Takes up the plugins' versions and state from the pipeline's state, and swaps a version there.

use inlet_connector::{Component, PluginState};
use inlet_core::{Result, StateDelta, Within};
use inlet_state::{Components, PLUGINS, PluginRecord, StateLog, state_of_plugin};

use super::slot::Versions;
use super::{Plugins, Slot, Version, no_such_plugin};

pub fn restore(plugins: &Plugins, state: &StateLog) -> Result<StateDelta> {
    let (components, mut records) = (Components::of(state), PLUGINS.all(state)?);
    for slot in plugins.all() {
        let name = &slot.config.name;
        *slot.state.lock() = PluginState::new(state_of_plugin(name).entries(state));
        let Some(record) = records.remove(name) else {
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
    Ok(records.into_keys().map(|name| (PLUGINS.key(&name), None)).collect())
}

fn versions_of(slot: &Slot, record: &PluginRecord, components: &Components) -> Result<Versions> {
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
    let mut records = PLUGINS.all(&state)?;
    let old = records.remove(name).ok_or_else(|| no_such_plugin(name, records.keys()))?;
    Components::of(&state).put(component)?;
    let fallback = if old.is_on_trial { old.fallback } else { old.swapped };
    let record = PluginRecord {
        origin: old.origin,
        swapped: Some(component.digest.clone()),
        is_on_trial: true,
        fallback,
    };
    let mut delta = StateDelta::new();
    PLUGINS.put(&mut delta, &name.to_owned(), &record)?;
    state.append(delta)
}
