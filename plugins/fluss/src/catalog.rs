//! The tables that this instance has met.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use inlet_sdk::{SinkError, SinkResult, Table};

use crate::admin::gone;
use crate::cluster::Cluster;
use crate::intake;
use crate::options::Settings;
use crate::table::descriptor::name_fault;
use crate::table::{Path, TableInfo, rules};

pub struct Catalog {
    pub settings: Settings,
    tables: BTreeMap<Path, Rc<TableInfo>>,
    warned: BTreeSet<String>,
    has_reported_strays: bool,
}

impl Catalog {
    pub fn new(settings: Settings) -> Self {
        Self { settings, tables: BTreeMap::new(), warned: BTreeSet::new(), has_reported_strays: false }
    }

    /// Reads the table from the server.
    pub fn load(&mut self, cluster: &mut Cluster, path: &Path) -> SinkResult<Option<Rc<TableInfo>>> {
        self.forget(path);
        let Some(table) = cluster.table(path)?.map(Rc::new) else { return Ok(None) };
        for warning in rules::review(&table, &self.settings)? {
            warn_once(&mut self.warned, warning.clone(), &warning);
        }
        for (key, wanted) in &self.settings.table_properties {
            if table.property(key).is_none_or(|actual| actual != wanted.to_lowercase()) {
                let warning =
                    format!("`properties.{key}` has no effect on tables that already exist, such as {path}");
                warn_once(&mut self.warned, key.clone(), &warning);
            }
        }
        self.tables.insert(path.clone(), table.clone());
        Ok(Some(table))
    }

    /// The table for a batch, and for each of its columns, the batch's.
    pub fn resolve(
        &mut self,
        cluster: &mut Cluster,
        given: &Table,
    ) -> SinkResult<(Rc<TableInfo>, Vec<Option<usize>>)> {
        let path = Path::new(&given.database, &given.name);
        let matched =
            |table: Rc<TableInfo>| Ok::<_, SinkError>((intake::match_columns(&table, given)?, table));
        // A column that's unknown here may have been added by someone else.
        let (sources, table) = match self.tables.get(&path).cloned().map(matched) {
            Some(Ok(found)) => found,
            _ => matched(self.load(cluster, &path)?.ok_or_else(|| gone(&path))?)?,
        };
        Ok((table, sources))
    }

    pub fn forget(&mut self, path: &Path) {
        self.tables.remove(path);
    }

    /// Warns once of the entries of `bucket.key` and `bucket.num` whose tables don't exist, as after a misspelling.
    pub fn report_strays(&mut self, cluster: &mut Cluster) {
        if self.tables.is_empty() || std::mem::replace(&mut self.has_reported_strays, true) {
            return;
        }
        let keys = self.settings.bucket_keys.keys().map(|name| ("bucket.key", name));
        let counts = self.settings.bucket_counts.keys().map(|name| ("bucket.num", name));
        for (key, name) in keys.chain(counts) {
            let Some((database, table)) = name.split_once('.') else { continue };
            let path = Path::new(database, table);
            let is_impossible = name_fault(database).or(name_fault(table)).is_some();
            let may_ask = !self.tables.contains_key(&path) && !cluster.budget.is_spent();
            if is_impossible || (may_ask && matches!(cluster.table(&path), Ok(None))) {
                inlet_sdk::warn(&format!(
                    "`{key}` names {name}, which isn't in Fluss, so it has no effect yet"
                ));
            }
        }
    }

    pub fn report_table_options(&mut self, table: &Table) {
        if !table.options.is_empty() {
            let names: Vec<_> = table.options.iter().map(|option| option.0.as_str()).collect();
            let (names, name) = (names.join(", "), table.full_name());
            let warning = format!(
                "the rule's `table-options` ({names}) has no effect in Fluss, as on {name}; \
                 use the sink's `properties.table.*`, `bucket.key` and `bucket.num`"
            );
            warn_once(&mut self.warned, format!("table-options {names}"), &warning);
        }
    }
}

fn warn_once(warned: &mut BTreeSet<String>, subject: String, warning: &str) {
    if warned.insert(subject) {
        inlet_sdk::warn(warning);
    }
}
