//! The pipeline's plugins: which version of each runs, their state, and the rows that they fail on.

mod dead_letters;
mod saved;
mod slot;
mod stage;
mod swap;
mod swapper;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_connector::PluginVersion;
use inlet_core::{Error, Result, StateDelta, Table};
use inlet_expr::PluginFunctions;
use inlet_state::StateLog;

pub use dead_letters::{DeadLetters, KEYS as PLUGIN_KEYS};
pub use saved::swap_while_stopped;
pub use slot::{Slot, SlotConfig};
pub use stage::Stage;
pub use swap::{SwapRequest, Swapped};
pub use swapper::{RunControl, Swapper};
pub use version::Version;

/// By the names that rules use.
#[derive(Clone, Default)]
pub struct Plugins(BTreeMap<String, Arc<Slot>>);

impl Plugins {
    /// Opens the plugin's component.
    pub fn add(&mut self, config: SlotConfig) -> Result<()> {
        let slot = Slot::open(config)?;
        for function in slot.current().function_names() {
            if let Some(other) = self.all().find(|other| other.current().function_names().contains(&function))
            {
                let names = format!("`{}` and `{}`", other.config.name, slot.config.name);
                return Err(Error::definition(format!(
                    "the plugins {names} both offer the function `{function}`"
                ))
                .with_fix("rename it in one of them"));
            }
        }
        self.0.insert(slot.config.name.clone(), Arc::new(slot));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Slot>> {
        self.0.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.0.values()
    }

    pub(crate) fn versions(&self) -> Vec<PluginVersion> {
        self.0.iter().map(|(name, slot)| slot.record().version(name.clone())).collect()
    }

    pub(crate) fn functions(&self) -> PluginFunctions {
        self.all().flat_map(|slot| slot.current().functions()).collect()
    }

    /// Each once.
    pub(crate) fn dead_letter_tables(&self) -> Vec<Arc<Table>> {
        let tables =
            self.all().filter_map(|slot| slot.config.dead_letters.as_ref()).map(|letters| &letters.table);
        tables.map(|table| (&table.name, table.clone())).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// Takes up each plugin's state, and the swaps that still hold. Gives what must be saved.
    pub(crate) fn restore(&self, state: &StateLog) -> Result<StateDelta> {
        saved::restore(self, state)
    }

    pub(crate) fn take_unsaved(&self) -> Result<StateDelta> {
        let mut delta = StateDelta::new();
        for slot in self.all() {
            delta.append(&mut slot.take_unsaved()?);
        }
        Ok(delta)
    }
}

fn no_such_plugin<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let known: Vec<_> = known.map(String::as_str).collect();
    let fix = match known.is_empty() {
        true => "name one in the pipeline file first".to_owned(),
        false => format!("use one of {}", known.join(", ")),
    };
    Error::definition(format!("the pipeline has no converter or transform named `{name}`"))
        .with_fix(format!("{fix}. A sink isn't swapped: it needs a restart, which takes up its new file"))
}
