//! A swap: what's asked for, whether it's allowed, and how the run carries it out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use inlet_connector::Component;
use inlet_core::{Error, Result};
use inlet_state::{Components, PluginRecord};

use super::Plugins;
use super::slot::{Slot, Versions};
use super::version::Version;

/// As a user asks for it, of a running or a stopped pipeline.
pub enum Swap {
    /// `sha256` is the digest that the user expects.
    Component { component: Component, sha256: Option<String> },
    /// To this earlier version: a bundled plugin's name, or a digest or its start.
    Rollback(String),
}

#[derive(Clone, PartialEq)]
pub(super) enum Cause {
    Command,
    /// The pipeline file points to the new component now.
    WatchedFile,
    /// It gets no trial, since the version that it leaves is the one in doubt.
    Rollback(String),
}

pub struct SwapRequest {
    pub slot: Arc<Slot>,
    pub(super) version: Arc<Version>,
    pub(super) cause: Cause,
    /// Answered once the checkpoint that holds the swap is stored.
    pub reply: Sender<Result<Swapped>>,
}

pub struct Swapped {
    /// How long the source was held up.
    pub pause: Duration,
    /// The digests that the checkpoint refers to.
    pub(crate) in_use: BTreeSet<String>,
}

pub(super) fn check_pin(
    name: &str,
    is_pinned: bool,
    component: &Component,
    given: Option<&str>,
) -> Result<()> {
    let digest = &component.digest;
    let problem = match given {
        Some(given) if given.eq_ignore_ascii_case(digest) => return Ok(()),
        None if !is_pinned => return Ok(()),
        Some(_) => format!("the component's sha256 is {digest}, not the given one"),
        None => format!("the entry of `{name}` has a `sha256`, so another component needs its own"),
    };
    Err(Error::definition(problem).with_fix(format!("if you trust this file, add --sha256 {digest}")))
}

/// Without `wanted`, it's the version before the running one. The running one may be wanted, so that asking twice does no harm.
pub(super) fn rollback_target(
    name: &str,
    record: &PluginRecord,
    wanted: Option<&str>,
    components: &Components,
) -> Result<String> {
    let mut targets = record.rollback_targets();
    if let Some(wanted) = wanted {
        for version in [record.running(), &record.origin.component] {
            if !targets.contains(&version) {
                targets.push(version);
            }
        }
        targets.retain(|version| version.starts_with(wanted));
    }
    let problem = match (&targets[..], wanted) {
        ([], None) => format!("`{name}` has no earlier version"),
        ([], Some(wanted)) => {
            format!("`{name}` has no version `{wanted}` among the last few, which the state keeps")
        }
        ([_, _, ..], Some(wanted)) => format!("several versions of `{name}` start with `{wanted}`"),
        ([version, ..], _) if **version == record.origin.component || components.has(version)? => {
            return Ok((*version).clone());
        }
        ([version, ..], _) => format!(
            "the state doesn't have the version {version} of `{name}`, since the pipeline file named it"
        ),
    };
    Err(Error::definition(problem).with_fix("name a whole digest with --to, or swap in that version's file"))
}

impl Versions {
    pub(super) fn proven(&self) -> Arc<Version> {
        self.fallback.as_ref().unwrap_or(&self.current).clone()
    }
}

impl SwapRequest {
    /// Makes the new version current, unless `replan` fails with it.
    pub(crate) fn switch<T>(&self, replan: impl FnOnce(&Slot) -> Result<T>) -> Result<T> {
        let (old, record, component) = (self.slot.versions(), self.slot.record(), &self.version.component);
        let in_file = if self.cause == Cause::WatchedFile { component } else { &old.in_file }.clone();
        let (fallback, earlier, verb) = match &self.cause {
            Cause::Rollback(version) => (None, record.earlier_before(version), "rolled back"),
            Cause::Command | Cause::WatchedFile => {
                (Some(old.proven()), record.earlier_after_swap(), "swapped")
            }
        };
        self.slot.set_versions(Versions {
            current: self.version.clone(),
            fallback,
            in_file,
            earlier,
            failed_trial: None,
        });
        replan(&self.slot)
            .inspect(|_| {
                tracing::info!(
                    kind = "swap",
                    "plugin `{}`: {verb} to version {}",
                    self.slot.config.name,
                    component.short_digest()
                )
            })
            .inspect_err(|_| self.slot.set_versions(old))
    }
}

impl Swapped {
    pub(crate) fn new(pause: Duration, plugins: &Plugins) -> Self {
        let digests = |record: PluginRecord| {
            record
                .earlier
                .into_iter()
                .chain(record.swapped)
                .chain(record.fallback)
                .chain([record.origin.component])
        };
        Self { pause, in_use: plugins.all().flat_map(|slot| digests(slot.record())).collect() }
    }
}
