//! What the server says of foreign keys. It may be ahead of the stream.

use std::collections::BTreeSet;

use inlet_core::{Diagnostic, ErrorCode, ErrorKind, Result, TableName};

use super::{ForeignKeys, Node};
use crate::binlog::position::Mark;
use crate::client::{Connection, Link, quote_table};
use crate::ddl::{CreateBody, Session, Statement, parse_statement};
use crate::schema::catalog::tables_with_actions;
use crate::server::{Head, logs_cascades};
use crate::tables::lower_case;

impl ForeignKeys {
    /// Before the stream starts. `names` are the selected tables, and `is_new` says that the state lacks one. Gives
    /// those whose cascades an earlier release may have missed.
    pub fn connect(
        &mut self,
        link: &mut Link,
        names: &[TableName],
        is_new: impl Fn(&TableName) -> bool,
    ) -> Result<Vec<TableName>> {
        self.is_needless = link.run(logs_cascades)?;
        if self.is_needless {
            return Ok(Vec::new());
        }
        let selected: BTreeSet<_> = names.iter().collect();
        match link.run(tables_with_actions)? {
            Some(children) => {
                self.stale.extend(children.into_iter().filter(|child| selected.contains(child)))
            }
            None => {
                self.stale.extend(names.iter().filter(|name| self.has_missed_any || is_new(name)).cloned())
            }
        }
        self.stale.extend(self.nodes.values().map(|node| node.name.clone()));
        self.describe_stale(link)?;
        let has_missed =
            |name: &&TableName| !is_new(name) && self.node(name).is_some_and(|node| !node.keys.is_empty());
        Ok(names.iter().filter(|_| self.has_missed_any).filter(has_missed).cloned().collect())
    }

    pub fn is_settled(&self) -> bool {
        self.stale.is_empty() && self.described.is_empty()
    }

    /// Call it between transactions. Gives whether anything has changed.
    pub fn settle(&mut self, link: &mut Link, mark: Mark) -> Result<bool> {
        let was_stale = !self.stale.is_empty();
        self.describe_stale(link)?;
        if mark < self.first_described_at {
            return Ok(was_stale);
        }
        let reached: Vec<_> =
            self.described.extract_if(.., |_, (_, described_at)| *described_at <= mark).collect();
        self.first_described_at = self.described.values().map(|(_, mark)| *mark).min().unwrap_or_default();
        let has_changed = was_stale || !reached.is_empty();
        for (name, (node, _)) in reached {
            // A parent that's gone keeps an empty node, or it would be asked about again and again.
            let node = node.unwrap_or(Node { name: name.clone(), ..Node::default() });
            let is_needed = !node.keys.is_empty() || self.children.contains_key(&name);
            self.set(&node.name.clone(), is_needed.then_some(node))?;
        }
        Ok(has_changed)
    }

    fn describe_stale(&mut self, link: &mut Link) -> Result<()> {
        let mut found = Vec::new();
        while let Some(name) = self.stale.pop_first() {
            let mut node = link.run(|connection| describe(connection, &name))?;
            // Only an ancestor's keys are missed. A captured table that can't be read fails for that.
            node.take_if(|node| node.is_hidden && !self.children.contains_key(&lower_case(&name)));
            if node.as_ref().is_some_and(|node| node.is_hidden) && !self.hidden.contains(&lower_case(&name)) {
                Diagnostic::new(format!("this user can't see the foreign keys of {name}, so any delete or update on the server leads to a backfill of \
                     its captured children")).with_fix(format!("GRANT SELECT ON {} to this user",
                    quote_table(&name)
                )).log();
            }
            let is_needed =
                |node: &&Node| !node.keys.is_empty() || self.children.contains_key(&lower_case(&name));
            self.described.insert(lower_case(&name), (None, Mark::default()));
            if let Some(node) = node.as_ref().filter(is_needed) {
                self.add_keys(&name, &node.keys, |known| known.is_hidden = node.is_hidden)?;
            }
            found.push((name, node));
        }
        if !found.is_empty() {
            let head = link.run(Head::read)?.mark();
            self.described.extend(found.into_iter().map(|(name, node)| (lower_case(&name), (node, head))));
        }
        Ok(())
    }
}

/// `None` for a table that isn't there. Unlike `information_schema`, the statement needs only SELECT on every server.
fn describe(connection: &mut Connection, name: &TableName) -> Result<Option<Node>> {
    let hidden = Node { name: name.clone(), is_hidden: true, ..Node::default() };
    let row = match connection.query_row(&format!("SHOW CREATE TABLE {}", quote_table(name))) {
        Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
        Err(error) if matches!(error.code(), Some(ErrorCode::NoSuchTable | ErrorCode::NoSuchDatabase)) => {
            return Ok(None);
        }
        Err(_) => return Ok(Some(hidden)),
        Ok(row) => row,
    };
    let session = Session {
        database: name.database.clone(),
        is_mariadb: connection.flavor.is_mariadb,
        ..Session::default()
    };
    Ok(Some(match parse_statement(row.text(1), &session) {
        Statement::Create { body: CreateBody::Defined(written), .. } => Node {
            columns: Some(written.column_names()),
            keys: written.foreign_keys,
            is_hidden: false,
            ..hidden
        },
        _ => hidden,
    }))
}
