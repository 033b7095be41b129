//! Takes up the plugins' versions and state from the pipeline's state, and swaps a version there.

use inlet_connector::{FailedTrial, PluginState};
use inlet_core::{Error, Result, StateDelta, Within};
use inlet_state::{Components, PLUGINS, PluginRecord, StateLog, state_of_plugin};

use super::slot::{Slot, Versions};
use super::swap::{Swap, check_pin, rollback_target};
use super::{Plugins, no_such_plugin};

pub fn restore(plugins: &Plugins, state: &StateLog) -> Result<StateDelta> {
    let (components, mut records) = (Components::of(state), PLUGINS.all(state)?);
    for slot in plugins.all() {
        let name = &slot.config.name;
        *slot.state.lock() = PluginState::new(state_of_plugin(name).entries(state));
        let Some(record) = records.remove(name) else { continue };
        let is_newly_pinned =
            slot.config.is_pinned && record.is_pinned == Some(false) && !record.has_given_digest;
        if record.origin == slot.record().origin && !(is_newly_pinned && record.swapped.is_some()) {
            take_up(slot, record, &components)?;
            continue;
        }
        if record.swapped.is_some() {
            tracing::info!(
                kind = "swap",
                "plugin `{name}`: its entry's component or `sha256` has changed, so that one runs in place of the last swap"
            );
        }
        slot.set_versions(Versions { earlier: record.earlier_after_swap(), ..slot.versions() });
    }
    // A plugin that left keeps its state, in case it comes back.
    Ok(records.into_keys().map(|name| (PLUGINS.key(&name), None)).collect())
}

fn take_up(slot: &Slot, record: PluginRecord, components: &Components) -> Result<()> {
    let (name, as_in_file) = (&slot.config.name, slot.versions());
    let load = |digest: &Option<String>| match digest {
        None => Ok(as_in_file.current.clone()),
        Some(digest) => slot.load(components.get(digest).within(|| format!("plugin `{name}`"))?),
    };
    // The swap may be the user's way out of a version that doesn't load.
    let fallback = record.is_on_trial.then(|| load(&record.fallback).ok()).flatten();
    let listed = || record.rollback_targets().into_iter().rev().cloned().collect();
    let (current, fallback, earlier, failed_trial) = match (load(&record.swapped), fallback) {
        (Err(error), Some(old)) => {
            tracing::warn!("{error}. The version before it runs on");
            let failed = FailedTrial {
                sha256: record.running().clone(),
                error: error.without_variables().to_string(),
            };
            (old, None, record.earlier_before(record.proven()), Some(failed))
        }
        (current, fallback) => (current?, fallback, listed(), record.failed_trial.clone()),
    };
    if current.component.digest != as_in_file.in_file.digest {
        tracing::info!(
            "plugin `{name}`: running the swapped-in version {}",
            current.component.short_digest()
        );
    }
    slot.set_versions(Versions { current, fallback, earlier, failed_trial, ..as_in_file });
    Ok(())
}

pub fn saved_record(state: &StateLog, name: &str) -> Result<PluginRecord> {
    let mut records = PLUGINS.all(state)?;
    if records.is_empty() && !state.has_progress() {
        return Err(
            Error::fatal("the pipeline has had no checkpoint yet").with_fix("let it run, and ask again")
        );
    }
    records.remove(name).ok_or_else(|| no_such_plugin(name, records.keys()))
}

/// The next run opens the component. If that or its first batch fails, it goes back to the old one, except after a rollback.
pub fn swap_while_stopped(state: &mut StateLog, name: &str, swap: &Swap) -> Result<()> {
    let (old, components) = (saved_record(state, name)?, Components::of(state));
    let unless_in_file =
        |version: &String| Some(version.clone()).filter(|version| *version != old.origin.component);
    let record = match swap {
        Swap::Component { component, sha256 } => {
            check_pin(name, old.is_pinned == Some(true), component, sha256.as_deref())?;
            components.put(component)?;
            PluginRecord {
                swapped: unless_in_file(&component.digest),
                is_on_trial: true,
                fallback: unless_in_file(old.proven()),
                earlier: old.earlier_after_swap(),
                // Where the state doesn't know of a pin, the next run holds the swap to it.
                is_pinned: old.is_pinned.or(Some(false)),
                has_given_digest: sha256.is_some(),
                ..old.clone()
            }
        }
        Swap::Rollback(wanted) => {
            let version = rollback_target(name, &old, Some(wanted), &components)?;
            PluginRecord {
                swapped: unless_in_file(&version),
                is_on_trial: false,
                fallback: None,
                earlier: old.earlier_before(&version),
                ..old.clone()
            }
        }
    };
    let mut delta = StateDelta::new();
    PLUGINS.put(&mut delta, &name.to_owned(), &PluginRecord { failed_trial: None, ..record })?;
    state.append(delta)
}
