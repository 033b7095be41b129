//! Looks at a server's tables and a few of their rows, for those who draft a pipeline. It changes nothing.

use std::sync::Arc;

use inlet_config::Selection;
use inlet_core::{ChangeBatch, Error, ErrorKind, Result, Selector, Table, TableName};

use crate::client::{Link, Login};
use crate::config::{Input, TypeMapping};
use crate::copy::select;
use crate::schema::access::Grants;
use crate::schema::{CapturedTable, catalog};
use crate::server::{Head, ServerInfo};
use crate::tables::{Server, Tables};
use crate::{MySqlSource, server};

const MAX_SAMPLE_BYTES: usize = 16 << 20;

/// Each call has a connection of its own.
#[derive(Clone)]
pub struct Explorer {
    login: Login,
    /// It sees no other table.
    scope: Selection,
    narrowed: Option<Selection>,
    mapping: TypeMapping,
}

pub struct Described {
    pub name: TableName,
    /// The error says why it can't be carried.
    pub table: Result<Arc<Table>>,
    /// 0 when there are too many tables to ask.
    pub estimated_rows: u64,
}

impl Explorer {
    /// `None` for binlog files.
    pub fn new(MySqlSource(config): MySqlSource) -> Option<Self> {
        let Input::Server(server) = config.input else { return None };
        let mapping = TypeMapping { keeps_comments: true, widening: None, ..config.mapping };
        Some(Self { login: server.login, scope: config.selection, narrowed: None, mapping })
    }

    /// With that source's patterns and types, within this one's scope. Its server is never asked.
    #[must_use]
    pub fn as_seen_by(&self, MySqlSource(config): &MySqlSource) -> Self {
        Self {
            narrowed: Some(config.selection.clone()),
            mapping: TypeMapping {
                charsets: self.mapping.charsets.clone(),
                widening: None,
                ..config.mapping.clone()
            },
            ..self.clone()
        }
    }

    /// An explorer that's narrowed to the tables that match one pattern.
    #[must_use]
    pub fn only(&self, include: Selector) -> Self {
        Self { narrowed: Some(Selection { include, exclude: None, ..self.scope.clone() }), ..self.clone() }
    }

    fn link(&self) -> Link {
        Link::new(self.login.clone())
    }

    /// The settings and grants that would stop a run.
    pub fn obstacles(&self) -> Result<Vec<Error>> {
        let mut link = self.link();
        let (_, mut wrong) = link.run(ServerInfo::read)?;
        wrong.extend(link.run(server::check_may_replicate).err());
        Ok(wrong)
    }

    /// In order.
    pub fn names(&self) -> Result<Vec<TableName>> {
        let mut names = self.link().run(|connection| catalog::matching(connection, &self.scope))?;
        names.retain(|name| self.narrowed.as_ref().is_none_or(|narrowed| narrowed.matches(name)));
        names.sort();
        Ok(names)
    }

    /// For some of `names()`, in order.
    pub fn describe(&self, names: Vec<TableName>) -> Result<Vec<Described>> {
        let mut described = Vec::new();
        self.capture(names, |name, table, estimated_rows| {
            described.push(Described { name, table: table.map(|it| it.table.clone()), estimated_rows });
        })?;
        described.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(described)
    }

    /// The first rows that the server gives of one of `names()`; fewer if they're huge.
    pub fn sample(&self, name: &TableName, rows: u64) -> Result<Vec<ChangeBatch>> {
        let mut found = Err(Error::fatal(format!("{name} has just been dropped")));
        self.capture(vec![name.clone()], |_, table, _| found = table)?;
        let (table, mut batches, mut bytes) = (found?, Vec::new(), 0);
        let outcome = self.link().once(|mut connection| {
            select(&table, &format!("LIMIT {rows}"), rows, &mut connection, |batch| {
                bytes += batch.memory_size();
                batches.push(batch);
                if bytes > MAX_SAMPLE_BYTES { Err(Error::fatal("enough")) } else { Ok(()) }
            })
        });
        if bytes > MAX_SAMPLE_BYTES { Ok(batches) } else { outcome.map(|()| batches) }
    }

    fn capture(
        &self,
        names: Vec<TableName>,
        mut take: impl FnMut(TableName, Result<Arc<CapturedTable>>, u64),
    ) -> Result<()> {
        let (mut link, mut grants, mut readable) = (self.link(), Grants::default(), Vec::new());
        let (info, _) = link.run(ServerInfo::read)?;
        // Where this fails, `obstacles` says why.
        let head = link.run(Head::read).ok();
        for name in names {
            let is_logged = head.as_ref().map_or(Ok(()), |head| head.check_logs(&name.database));
            let refusal = link.run(|connection| match grants.check_readable(connection, &name) {
                Err(error) if error.kind() == ErrorKind::Transient => Err(error),
                outcome => Ok(outcome.err()),
            })?;
            match refusal.or(is_logged.err()) {
                Some(error) => take(name, Err(error), 0),
                None => readable.push(name),
            }
        }
        let mut tables = Tables::new(self.scope.clone(), self.mapping.clone(), Arc::default());
        tables.server = Some(Server { link: link.sibling(), info, copies: false });
        for found in link.run(|connection| catalog::describe(connection, readable.clone()))? {
            take(found.definition.name.clone(), tables.capture(found.definition), found.estimated_rows);
        }
        Ok(())
    }
}
