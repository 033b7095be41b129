//! Which captured tables a change to another table may have changed, through foreign keys.
//!
//! InnoDB carries out CASCADE and SET NULL by itself, and logs only the parent's rows. So we keep the keys of the
//! captured tables and of all their ancestors, captured or not, and watch those ancestors' rows.

mod catalog;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Result, StateDelta, StateEntries, TableName};
use serde::{Deserialize, Serialize};
pub use watch::Watch;

use crate::binlog::position::Mark;
use crate::ddl::{Action, ForeignKey};
use crate::tables::lower_case;
use crate::tables::saved_map::SavedMap;

const STATE_PREFIX: &str = "foreign-keys/";
/// It says that cascades were followed up to the state's position. Its value is empty.
const FOLLOWED_KEY: &str = "follows-cascades";

/// A table that has foreign keys with actions, or that one refers to. Part of the state's format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Node {
    name: TableName,
    keys: Vec<ForeignKey>,
    /// In lower case. `None` while we don't know their order at the stream's position.
    columns: Option<Vec<String>>,
    /// This user can't see its definition, so any table may be its parent.
    is_hidden: bool,
}

/// What has happened to a table's rows.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Delete,
    /// Of these columns, in lower case. None stand for any.
    Update(Vec<String>),
}

/// Tables are known by their names in lower case: a needless resnapshot does less harm than a missed one.
pub struct ForeignKeys {
    nodes: SavedMap<Node>,
    /// For each parent, its children.
    children: BTreeMap<TableName, BTreeSet<TableName>>,
    hidden: BTreeSet<TableName>,
    /// The tables that the catalog must be asked about.
    stale: BTreeSet<TableName>,
    /// As the catalog has them, which holds once the stream has reached the mark. `None` is a table that's gone.
    described: BTreeMap<TableName, (Option<Node>, Mark)>,
    /// No later than the first place in `described`, which saves a search after each transaction.
    first_described_at: Mark,
    /// The parents whose rows have changed since the engine was last told.
    changed: BTreeSet<(TableName, Change)>,
    /// The server logs the children's rows itself.
    is_needless: bool,
    /// The state comes from a release that missed cascades.
    has_missed_any: bool,
    is_marked: bool,
}

impl ForeignKeys {
    pub fn new() -> Self {
        let (children, hidden, stale, described, changed) = Default::default();
        let nodes = SavedMap::new(STATE_PREFIX);
        Self {
            first_described_at: Mark::default(),
            nodes,
            children,
            hidden,
            stale,
            described,
            changed,
            is_needless: false,
            has_missed_any: false,
            is_marked: false,
        }
    }

    pub fn restore(&mut self, state: &StateEntries) -> Result<()> {
        self.nodes.restore(state)?;
        self.is_marked = state.contains_key(FOLLOWED_KEY);
        self.has_missed_any = !self.is_marked && !state.is_empty();
        self.nodes.values().cloned().collect::<Vec<_>>().iter().for_each(|node| self.index(node));
        Ok(())
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        let mark = (!std::mem::replace(&mut self.is_marked, true))
            .then(|| (FOLLOWED_KEY.to_owned(), Some(Vec::new())));
        std::mem::take(&mut self.nodes.unsaved).into_iter().chain(mark).collect()
    }

    fn node(&self, name: &TableName) -> Option<&Node> {
        self.nodes.get(&lower_case(name).key())
    }

    /// A key that's gone stays in the index, where it only costs a look.
    fn index(&mut self, node: &Node) {
        let name = lower_case(&node.name);
        for key in &node.keys {
            self.children.entry(lower_case(&key.parent_of(&node.name))).or_default().insert(name.clone());
        }
        if node.is_hidden {
            self.hidden.insert(name)
        } else {
            self.hidden.remove(&name)
        };
    }

    fn set(&mut self, name: &TableName, node: Option<Node>) -> Result<()> {
        if self.node(name) == node.as_ref() {
            return Ok(());
        }
        self.hidden.remove(&lower_case(name));
        for node in node.iter() {
            self.index(node);
            let parents = node.keys.iter().map(|key| key.parent_of(name));
            self.stale.extend(parents.filter(|parent| {
                self.nodes.get(&lower_case(parent).key()).is_none()
                    && !self.described.contains_key(&lower_case(parent))
            }));
        }
        self.nodes.set(lower_case(name).key(), node)
    }

    /// Until the catalog's account holds, a table has every key that we've heard of.
    fn add_keys(
        &mut self,
        name: &TableName,
        keys: &[ForeignKey],
        change: impl FnOnce(&mut Node),
    ) -> Result<()> {
        let mut node = Node { name: name.clone(), ..self.node(name).cloned().unwrap_or_default() };
        node.keys.extend(keys.iter().filter(|key| !node.keys.contains(key)).cloned().collect::<Vec<_>>());
        change(&mut node);
        self.set(name, Some(node))
    }

    pub fn is_parent(&self, name: &TableName) -> bool {
        !self.hidden.is_empty() || !self.children.is_empty() && self.children.contains_key(&lower_case(name))
    }

    fn keys_to<'a>(&'a self, parent: &'a TableName) -> impl Iterator<Item = (&'a TableName, &'a ForeignKey)> {
        let children =
            self.children.get(parent).into_iter().flatten().filter_map(|child| self.nodes.get(&child.key()));
        let keys = children.flat_map(|node| node.keys.iter().map(move |key| (&node.name, key)));
        keys.filter(|(child, key)| lower_case(&key.parent_of(child)) == *parent)
    }

    /// For DDL on any table, with the keys that it adds. `is_selected` says that the table is or may become captured.
    pub fn note_ddl(&mut self, name: &TableName, added: &[ForeignKey], is_selected: bool) -> Result<()> {
        let lower = lower_case(name);
        let is_known = self.node(name).is_some() || self.children.contains_key(&lower);
        if self.is_needless || !is_known && (added.is_empty() || !is_selected) {
            return Ok(());
        }
        // Its children may name its columns otherwise now.
        let children: Vec<_> = self.keys_to(&lower).map(|(child, _)| child.clone()).collect();
        for name in children.into_iter().chain([name.clone()]) {
            self.described.remove(&lower_case(&name));
            self.stale.insert(name);
        }
        self.add_keys(name, added, |node| node.columns = None)
    }

    /// The table takes its own keys along, and those that refer to it follow it.
    pub fn note_rename(&mut self, from: &TableName, to: &TableName, is_selected: bool) -> Result<()> {
        let with_parent = |key: &ForeignKey, parent| ForeignKey { parent, ..key.clone() };
        let own = self.node(from).map(|node| {
            node.keys.iter().map(|key| with_parent(key, key.parent_of(from))).collect::<Vec<_>>()
        });
        let former = lower_case(from);
        let referring: Vec<_> =
            self.keys_to(&former).map(|(child, key)| (child.clone(), with_parent(key, to.clone()))).collect();
        for (child, key) in referring {
            self.add_keys(&child, &[key], |_| {})?;
        }
        if is_selected && !self.is_needless {
            self.stale.insert(to.clone());
        }
        self.note_ddl(to, &own.unwrap_or_default(), is_selected)?;
        self.note_ddl(from, &[], false)
    }

    pub fn note_change(&mut self, parent: &TableName, change: Change) {
        if self.is_parent(parent) {
            self.changed.insert((parent.clone(), change));
        }
    }

    /// For a write whose rows the binlog doesn't have.
    pub fn note_any_change(&mut self, parent: &TableName) {
        self.note_change(parent, Change::Delete);
        self.note_change(parent, Change::Update(Vec::new()));
    }

    /// Each table that may have changed unseen since the last call, with how, and the table whose change led to it.
    pub fn take_cascades(&mut self) -> BTreeMap<(TableName, Change), TableName> {
        let (mut reached, mut queue) = (BTreeMap::new(), Vec::new());
        for (origin, change) in std::mem::take(&mut self.changed) {
            let hidden = self
                .hidden
                .iter()
                .flat_map(|name| [Change::Delete, Change::Update(Vec::new())].map(|it| (name.clone(), it)));
            queue.extend(
                hidden
                    .chain([(lower_case(&origin), change)])
                    .map(|(table, change)| (table, change, origin.clone())),
            );
        }
        while let Some((parent, change, origin)) = queue.pop() {
            for (child, key) in self.keys_to(&parent) {
                let is_moved = |columns: &[String]| {
                    columns.is_empty()
                        || key.referenced.is_empty()
                        || key.referenced.iter().any(|name| columns.contains(name))
                };
                let effect = match (&change, key.on_delete, key.on_update) {
                    (Change::Delete, Some(Action::Cascade), _) => Change::Delete,
                    (Change::Delete, Some(Action::Set), _) => Change::Update(key.columns.clone()),
                    (Change::Update(columns), _, Some(_)) if is_moved(columns) => {
                        Change::Update(key.columns.clone())
                    }
                    _ => continue,
                };
                if reached.insert((child.clone(), effect.clone()), origin.clone()).is_none() {
                    queue.push((lower_case(child), effect, origin.clone()));
                }
            }
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ddl::{CreateBody, Session, Statement, parse_statement};

    fn keys_of(tables: &[&str]) -> Result<ForeignKeys> {
        let (mut keys, session) =
            (ForeignKeys::new(), Session { database: "d".to_owned(), ..Session::default() });
        for table in tables {
            let Statement::Create { name, body: CreateBody::Defined(written), .. } =
                parse_statement(&format!("CREATE TABLE {table}"), &session)
            else {
                panic!("{table} isn't understood");
            };
            keys.note_ddl(&name, &written.foreign_keys, true)?;
        }
        Ok(keys)
    }

    fn reached(keys: &mut ForeignKeys, parent: &str, change: Change) -> Vec<String> {
        keys.note_change(&TableName::new("d", parent), change);
        keys.take_cascades()
            .into_keys()
            .map(|(table, change)| format!("{} {change:?}", table.table))
            .collect()
    }

    #[test]
    fn an_action_goes_on_for_as_long_as_each_level_has_one() -> Result<()> {
        let mut keys = keys_of(&[
            "b (id INT, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE)",
            "c (b INT, CONSTRAINT k FOREIGN KEY i (B) REFERENCES d.B (id) ON UPDATE RESTRICT ON DELETE SET NULL)",
            "e (c INT, FOREIGN KEY (c) REFERENCES c (id) ON DELETE CASCADE)",
            "f (a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE NO ACTION)",
        ])?;
        assert_eq!(reached(&mut keys, "a", Change::Delete), ["b Delete", r#"c Update(["b"])"#]);
        assert_eq!(reached(&mut keys, "a", Change::Update(vec!["id".to_owned()])), [r#"b Update(["a"])"#]);
        assert_eq!(reached(&mut keys, "a", Change::Update(vec!["name".to_owned()])), [""; 0]);
        Ok(())
    }

    #[test]
    fn a_key_follows_its_renamed_parent_and_may_lead_to_its_own_table() -> Result<()> {
        let mut keys =
            keys_of(&["tree (id INT, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)"])?;
        assert_eq!(reached(&mut keys, "tree", Change::Delete), ["tree Delete"]);
        keys.note_rename(&TableName::new("d", "tree"), &TableName::new("d", "oak"), true)?;
        assert!(reached(&mut keys, "oak", Change::Delete).contains(&"oak Delete".to_owned()));
        Ok(())
    }
}
