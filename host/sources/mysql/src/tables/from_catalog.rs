//! What the server's catalog adds to the binlog's account of the tables.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{Error, ErrorKind, Result, TableName};

use super::{Server, Tables};
use crate::binlog::position::Mark;
use crate::binlog::row_format::RowFormat;
use crate::binlog::search;
use crate::client::Link;
use crate::schema::catalog::{self, FoundTable};
use crate::schema::{CapturedTable, TableDefinition, access};
use crate::server::Head;
use crate::tables::lower_case;
use crate::values::charset::charset_in;
use crate::{RESNAPSHOT_AND_RERUN, statements};

/// The DDL between the stream and the catalog's account of the tables.
#[derive(Default)]
pub struct Lookahead {
    read_until: Mark,
    /// By each table's name in lower case: where the last statement starts that has changed its columns.
    last_changes: HashMap<TableName, Mark>,
}

impl Tables {
    /// Takes a discovered table as the catalog has it, though the stream is behind that.
    pub fn adopt_early(&mut self, name: &TableName) -> Result<Option<Arc<CapturedTable>>> {
        self.describe_discovered()?;
        let found = (!self.with_unknown_schema.contains_key(name))
            .then(|| self.discovered.take_early(name))
            .flatten();
        let Some((found, head)) = found else { return Ok(None) };
        if !self.changes_before(name, head)? {
            return self.add(TableDefinition { described_at: Some(head), ..found.definition }).map(Some);
        }
        // Its rows could be read with the wrong columns, and no check would notice.
        let problem = Error::fatal(format!(
            "{name} is changed further on in the binlog, and nothing that we read says what it was before"
        ));
        let problem = problem.with_fix(format!(
            "start before its CREATE TABLE or after that change, or {RESNAPSHOT_AND_RERUN}"
        ));
        if !self.backfills && !self.covered_by_resnapshot.contains(name) {
            return Err(problem.about_source(name));
        }
        let table = self.add(found.definition)?;
        self.set_schema_unknown(name, problem.to_string()).map(|()| Some(table))
    }

    /// Whether a statement between the stream and `head` changes the table's columns.
    pub fn changes_before(&mut self, name: &TableName, head: Mark) -> Result<bool> {
        let (Lookahead { read_until, last_changes }, charsets) =
            (&mut self.lookahead, &self.mapping.charsets);
        if let Some(Server { link, .. }) = self.server.as_mut().filter(|_| self.mark.max(*read_until) < head)
        {
            search::each_statement(link, self.mark.max(*read_until), head, charsets, |mark, query| {
                last_changes
                    .extend(statements::reshaped_by(&query).iter().map(|name| (lower_case(name), mark)));
            })?;
            *read_until = head;
        }
        Ok(last_changes.get(&lower_case(name)).is_some_and(|mark| *mark > self.mark))
    }

    /// As the catalog has it, though the stream may be behind that.
    pub fn describe_now(&mut self, name: &TableName) -> Result<Option<TableDefinition>> {
        let Some(Server { link, .. }) = &mut self.server else { return Ok(None) };
        let (mut found, head) = describe(link, std::slice::from_ref(name))?;
        Ok(found.pop().map(|found| TableDefinition { described_at: Some(head), ..found.definition }))
    }

    /// Saves a table the copies that its labels would need, if its rows show them to be what the catalog says.
    pub fn check_labels(&mut self, mut format: RowFormat) -> Result<RowFormat> {
        if let Some(Server { link, .. }) = self.server.as_mut().filter(|_| format.lacks_labels) {
            format.lacks_labels =
                !link.run(|connection| catalog::are_labels_as_shown(connection, &format.table.definition))?;
        }
        Ok(format)
    }

    /// Asks the server about the discovered tables that have no description.
    pub fn describe_discovered(&mut self) -> Result<()> {
        let names = self.discovered.undescribed();
        if let Some(Server { link, .. }) = self.server.as_mut().filter(|_| !names.is_empty()) {
            let (found, head) = describe(link, &names)?;
            self.discovered.describe(names, found, head);
        }
        Ok(())
    }

    /// The copy needs each column's exact collation, which a statement seldom gives. If the server is ahead, a
    /// later statement brings us here again before any chunk is used. Gives each table's estimated rows.
    pub fn prepare_to_copy(&mut self, definitions: &mut [TableDefinition]) -> Result<Vec<u64>> {
        let Some(Server { link, info, .. }) = &mut self.server else { return Ok(vec![0; definitions.len()]) };
        let names: Vec<_> = definitions.iter().map(|definition| definition.name.clone()).collect();
        let found = link.run(|connection| catalog::describe(connection, names.clone()))?;
        // Elsewhere the stream decodes by the tracked character set, so that must stay.
        let logs_charsets = info.flavor.is_mysql_from((8, 0, 0));
        let charset = |collation: &Option<String>| Some(charset_in(collation.as_ref()?).replace("mb3", ""));
        let prepare = |definition: &mut TableDefinition| {
            let now = &found[found.binary_search_by(|now| now.definition.name.cmp(&definition.name)).ok()?];
            for column in definition.columns.iter_mut().filter(|column| column.kind.has_charset()) {
                let Some(index) = now.definition.find_column(&column.name) else { continue };
                let exact = &now.definition.columns[index].collation;
                if logs_charsets || column.collation.is_none() || charset(exact) == charset(&column.collation)
                {
                    column.collation = exact.clone().or(column.collation.take());
                }
            }
            Some(now.estimated_rows)
        };
        Ok(definitions.iter_mut().map(prepare).map(Option::unwrap_or_default).collect())
    }
}

/// Also gives the binlog's end afterwards.
fn describe(link: &mut Link, names: &[TableName]) -> Result<(Vec<FoundTable>, Mark)> {
    // One statement's tables become visible together, and a first start has listed its own from the catalog.
    const MAX_AWAITED: usize = 256;
    for name in names.iter().take(MAX_AWAITED) {
        link.run(|connection| access::await_ddl(connection, name))?;
    }
    let mut ask = || link.run(|connection| catalog::describe(connection, names.to_vec()));
    // DDL between its queries makes them disagree.
    let found =
        ask().or_else(|error| if error.kind() == ErrorKind::Transient { Err(error) } else { ask() })?;
    Ok((found, link.run(Head::read)?.mark()))
}
