//! Looks at one parent's row events, for deletes and for updates of the columns that its children refer to.

use inlet_core::{RowKind, TableName};

use super::{Change, ForeignKeys};
use crate::binlog::event::RowsEvent;
use crate::binlog::images::changes_any;
use crate::binlog::table_map::TableMap;
use crate::tables::lower_case;

pub struct Watch {
    parent: TableName,
    /// `None` when no key acts on an update. It's empty when any column may count.
    referenced: Option<Vec<String>>,
    /// With those columns' indexes. Without it, every update counts.
    layout: Option<(TableMap, Vec<usize>)>,
}

impl ForeignKeys {
    /// `tracked` are a captured table's columns, in lower case, which are exact where the catalog's may not be yet.
    pub fn watch(&self, parent: &TableName, map: Option<TableMap>, tracked: Option<Vec<String>>) -> Watch {
        let lower = lower_case(parent);
        let keys: Vec<_> =
            self.keys_to(&lower).map(|(_, key)| key).filter(|key| key.on_update.is_some()).collect();
        let is_any = !self.hidden.is_empty() || keys.iter().any(|key| key.referenced.is_empty());
        let mut referenced: Vec<_> =
            keys.iter().filter(|_| !is_any).flat_map(|key| key.referenced.clone()).collect();
        referenced.sort();
        referenced.dedup();
        let layout = map.filter(|_| !is_any).and_then(|map| {
            let logged = map
                .columns
                .iter()
                .map(|column| Some(column.name.as_ref()?.to_lowercase()))
                .collect::<Option<Vec<_>>>();
            let names = logged.or(tracked).or_else(|| self.node(parent)?.columns.clone());
            let names = names.filter(|names| names.len() == map.columns.len())?;
            let indexes = referenced
                .iter()
                .map(|name| names.iter().position(|column| column == name))
                .collect::<Option<_>>()?;
            Some((map, indexes))
        });
        Watch {
            parent: parent.clone(),
            referenced: (is_any || !keys.is_empty()).then_some(referenced),
            layout,
        }
    }
}

impl Watch {
    pub fn look_at(&self, rows: &RowsEvent<'_>, keys: &mut ForeignKeys) {
        let is_update = rows.kind != RowKind::Delete;
        if !rows.checks_foreign_keys {
            return;
        }
        let change = match &self.referenced {
            _ if !is_update => Change::Delete,
            Some(columns)
                if self
                    .layout
                    .as_ref()
                    .is_none_or(|(map, indexes)| changes_any(map, rows, indexes).unwrap_or(true)) =>
            {
                Change::Update(columns.clone())
            }
            _ => return,
        };
        keys.note_change(&self.parent, change);
    }
}
