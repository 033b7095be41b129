//! The sink's tables in one run: altering and removing them, and fitting rows to what they really are.

mod opening;

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{
    Alteration, ChangeBatch, DataType, Error, ErrorKind, Report, Result, Sink, StateDelta, StateEntries,
    Table, TableName, Within, Zone,
};

use super::existing::{Difference, differences, widened};
use super::{Behavior, ChangeKind, EXPANSION, Expansion, Policy, fit};
use crate::state::{StateLog, TABLES, UPKEEP, key};

/// What the router asks of a sink's table. The table in it is as the pipeline's rows are from then on.
pub enum Order {
    Open(Arc<Table>),
    /// The policy has passed these. A merged table `only_grows`.
    Alter {
        table: Arc<Table>,
        alterations: Vec<Alteration>,
        only_grows: bool,
    },
    Truncate(TableName),
    Drop(TableName),
}

pub struct SinkTables {
    pub sink: Box<dyn Sink>,
    policy: Policy,
    zone: Zone,
    report: Report,
    /// As the sink has them. One that's just as the pipeline wants it is the router's own copy.
    open: HashMap<TableName, Arc<Table>>,
    /// The state's tables that haven't been opened.
    unopened: StateEntries,
    owing_upkeep: StateEntries,
    has_checkpointed: bool,
    unsaved: StateDelta,
}

impl SinkTables {
    pub fn new(sink: Box<dyn Sink>, policy: Policy, zone: Zone, state: &StateLog, report: Report) -> Self {
        let (unopened, owing_upkeep) = (state.entries_under(TABLES), state.entries_under(UPKEEP));
        Self {
            sink,
            policy,
            zone,
            report,
            open: HashMap::new(),
            unopened,
            owing_upkeep,
            has_checkpointed: false,
            unsaved: StateDelta::new(),
        }
    }

    pub fn carry_out(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Open(wanted) => self.open(&wanted).map(drop),
            Order::Alter { table, alterations, only_grows } => {
                self.alter(&table, alterations, only_grows).within(|| &table.name)
            }
            Order::Truncate(name) => {
                tracing::info!("{name}: removing all its rows");
                self.sink.truncate_table(&name).within(|| &name)
            }
            Order::Drop(name) => {
                tracing::info!("{name}: dropping the table");
                self.open.remove(&name);
                self.unsaved.extend([TABLES, UPKEEP].map(|prefix| (key(prefix, &name), None)));
                self.sink.drop_table(&name).within(|| &name)
            }
        }
    }

    fn alter(&mut self, wanted: &Arc<Table>, alterations: Vec<Alteration>, only_grows: bool) -> Result<()> {
        let name = &wanted.name;
        let mut actual = self.sink.describe_table(name)?;
        for alteration in alterations {
            for step in steps_for(alteration, &actual, only_grows) {
                match check_merging(&step, &actual, only_grows)
                    .and_then(|()| self.sink.alter_table(name, &step))
                {
                    Ok(()) => tracing::info!("{name}: schema change: {step}"),
                    Err(error) => self.forgive(error, &step, &actual)?,
                }
                actual = self.sink.describe_table(name)?;
            }
        }
        self.warn_of(&actual, &differences(&actual, wanted));
        self.open.insert(name.clone(), shared_if_alike(actual, wanted));
        Ok(())
    }

    fn forgive(&self, error: Error, step: &Alteration, actual: &Table) -> Result<()> {
        let error = error.within(format!("can't {step}"));
        // Staying wider loses nothing.
        let is_needless = matches!(step, Alteration::Retype(name, narrow)
            if actual.column(name).is_some_and(|column| column.data_type.holds(*narrow)));
        match error.kind() {
            ErrorKind::Unsupported if is_needless || self.policy.behavior == Behavior::TryEvolve => {
                self.report.warn(Error::fatal(format!("{}: {error}. The table stays as it is", actual.name)));
                Ok(())
            }
            ErrorKind::Unsupported => Err(error.with_fix(format!(
                "to go on with the table as it is, add {} to `exclude.schema.changes`, beside truncate.table and \
                 drop.table, or use `schema.change.behavior: TRY_EVOLVE`. Then run again: nothing is lost",
                ChangeKind::of(step).tag()
            ))),
            _ => Err(error),
        }
    }

    fn warn_of(&self, actual: &Table, differences: &[Difference]) {
        for difference in differences {
            let (effect, fix) = match difference {
                Difference::Missing(_) => ("the column's values are left out", true),
                Difference::Narrow { theirs, .. } if theirs.data_type == DataType::STRING => continue,
                Difference::Narrow { .. } => ("a value that doesn't fit will stop the run", true),
                Difference::NotNull(_) | Difference::Unfilled(_) => {
                    ("a row without a value will stop the run", false)
                }
                Difference::Key { .. } => ("its own key is used", false),
            };
            let warning =
                Error::fatal(format!("{} in the sink: {}, so {effect}", actual.name, difference.describe()));
            let can_expand = fix && self.policy.expansion != Expansion::Expand;
            let fix = can_expand.then(|| format!("alter the table, or set `{}: EXPAND`", EXPANSION.name));
            self.report.warn(fix.into_iter().fold(warning, Error::with_fix));
        }
    }

    pub fn write(&mut self, mut batch: ChangeBatch) -> Result<()> {
        let wanted = batch.table.clone();
        let unopened = || Error::fatal(format!("rows of {} came before its schema", wanted.name));
        let actual = self.open.get(&wanted.name).ok_or_else(unopened)?;
        if !Arc::ptr_eq(actual, &wanted) {
            batch = ChangeBatch { columns: fit(&batch, actual, &self.zone)?, table: actual.clone(), ..batch };
            let is_split =
                |index: usize| wanted.column_names(&wanted.identity()).contains(&actual.columns[index].name);
            batch.split_updates_of(
                &actual.identity().into_iter().filter(|&index| !is_split(index)).collect::<Vec<_>>(),
            )?;
        }
        self.sink.write(batch)
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    pub fn take_unsaved(&mut self) -> Result<StateDelta> {
        if !std::mem::replace(&mut self.has_checkpointed, true) {
            self.note_those_that_left()?;
        }
        Ok(std::mem::take(&mut self.unsaved))
    }
}

/// What the alteration comes to on the table as it really is, which may be ahead of the source or behind it.
fn steps_for(alteration: Alteration, actual: &Table, only_grows: bool) -> Vec<Alteration> {
    let grow = |name: &str, ours| {
        let theirs = actual.column(name)?.data_type;
        let wide = widened(theirs, ours).unwrap_or(theirs.merged_with(ours));
        Some(Alteration::Retype(name.to_owned(), wide))
    };
    let steps = match alteration {
        Alteration::Add(column, _) if actual.column(&column.name).is_some() => {
            let allow_null = column.nullable.then(|| Alteration::AllowNull(column.name.clone()));
            grow(&column.name, column.data_type).into_iter().chain(allow_null).collect()
        }
        Alteration::Retype(name, ours) if only_grows => Vec::from_iter(grow(&name, ours)),
        other => vec![other],
    };
    let has_effect = |step: &Alteration| {
        step.subject().is_none_or(|name| actual.column(name).is_some())
            && !step.apply_to(actual).is_ok_and(|altered| altered == *actual)
    };
    steps.into_iter().filter(has_effect).collect()
}

fn check_merging(step: &Alteration, actual: &Table, only_grows: bool) -> Result<()> {
    let is_binary = |name| actual.column(name).is_some_and(|column| column.data_type.is_binary());
    match step {
        Alteration::Retype(name, new) if only_grows && is_binary(name) && !new.is_binary() => {
            Err(Error::unsupported("new binary values would be in base64, and the old ones wouldn't"))
        }
        _ => Ok(()),
    }
}

fn shared_if_alike(actual: Table, wanted: &Arc<Table>) -> Arc<Table> {
    let shape = |table: &Table| {
        let columns =
            table.columns.iter().map(|column| (column.name.clone(), column.data_type, column.nullable));
        (columns.collect::<Vec<_>>(), table.primary_key.clone(), table.partition_keys.clone())
    };
    if shape(&actual) == shape(wanted) { wanted.clone() } else { Arc::new(actual) }
}
