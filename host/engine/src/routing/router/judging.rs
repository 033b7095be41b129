//! What an edit of the pipeline file leads to for one source table: a refusal, a resnapshot, or nothing.

use inlet_core::{Result, Table};
use inlet_state::{Initiator, PlanFingerprint, Reason, SyncEvent, Urgency};

use super::Router;
use crate::routing::edits::{Edits, Verdict};
use crate::routing::plan::TablePlan;
use crate::routing::plan_fingerprint::corrected_since;

impl Router {
    /// An edit does no harm to a table that's about to get a resnapshot.
    pub(super) fn judge_edits(
        &mut self,
        plan: &TablePlan,
        old: &PlanFingerprint,
        new: &PlanFingerprint,
        own: &[Table],
    ) -> Result<()> {
        let merged: Vec<_> =
            own.iter().filter_map(|own| Some(&*self.routing.targets.get(&own.name)?.table)).collect();
        let will_overwrite = own
            .iter()
            .map(|own| self.syncs.will_overwrite(&own.name).filter(|_| self.syncs.is_requested(&own.name)))
            .min()
            .flatten();
        // What is masked is for the user to confirm.
        let is_resumed = !self.spec.accepts_edits
            && old.masks == new.masks
            && own.iter().all(|own| self.catching_up.contains(&own.name));
        let mut found = Edits::default();
        if will_overwrite.is_some() || is_resumed {
            found.compare(plan, old, new, &merged, &self.spec);
        }
        let has = |verdict| found.all.iter().find(|edit| edit.verdict == verdict);
        let is_made_good =
            will_overwrite.is_some_and(|overwrites| overwrites || has(Verdict::Refused).is_none());
        // The edit is what the pause has asked for, so it mustn't stop the run.
        let mending = has(Verdict::NeedsCopy)
            .filter(|_| is_resumed && !is_made_good && has(Verdict::Refused).is_none());
        if let Some(edit) = mending {
            let why = format!("{} was paused, and since then {}", plan.source.name, edit.change);
            let reason = Reason {
                deletes: old.filter != new.filter,
                ..Reason::new(why, Initiator::Automatic, Urgency::Now)
            };
            own.iter().try_for_each(|own| self.report_cause(&own.name, reason.clone(), None))?;
        } else if !is_made_good {
            self.edits.compare(plan, old, new, &merged, &self.spec);
        }
        for left in old.sinks.iter().filter(|was| own.iter().all(|own| own.name != was.name)) {
            self.routing.targets.set_orphans(&left.name, true)?;
        }
        let corrected = corrected_since(old, plan);
        for own in own {
            // The former converters may have kept rows that these wouldn't.
            if !old.converters.is_empty() && old.converters != new.converters {
                self.routing.targets.set_orphans(&own.name, true)?;
            }
            if let Some(reason) = corrected.clone().filter(|_| !self.spec.accepts_edits) {
                self.report_cause(&own.name, reason, None)?;
            } else if let Some(running) = self.syncs.get(&own.name).running() {
                let reason = Reason { urgency: Urgency::Now, ..running.reason.clone() };
                self.syncs.apply(&own.name, SyncEvent::Reported(reason, None));
            }
        }
        Ok(())
    }
}
