//! Where the targets in tests/fuzz reach the parsers. Any bytes may give an error, and none may panic.

#![doc(hidden)]

use std::sync::Arc;

use inlet_config::{Mention, Selection};
use inlet_core::{Result, Selector};

use crate::binlog::block::BlockWriter;
use crate::binlog::event::Event;
use crate::binlog::query::Query;
use crate::binlog::reader::{Found, Reader};
use crate::capture::Capture;
use crate::config::{Skipped, TypeMapping};
use crate::ddl::Session;
use crate::statements;
use crate::statements::Effect;
use crate::tables::Tables;
use crate::values::Charsets;

fn all_tables() -> Result<Tables> {
    let selection =
        Selection { include: Selector::parse(r"\.*.\.*")?, exclude: None, mention: Mention::default() };
    let mapping = TypeMapping {
        widening: None,
        tinyint_as_boolean: true,
        keeps_comments: true,
        as_text: Vec::new(),
        charsets: Arc::new(Charsets::new(None)),
    };
    Ok(Tables::new(selection, mapping, Arc::default()))
}

fn follow(query: &Query, tables: &mut Tables) -> Result<()> {
    for effect in statements::follow(query, Default::default(), tables).unwrap_or_default() {
        match effect {
            Effect::Create(table) => tables.replace(table)?,
            Effect::Alter(definition) => tables.replace(tables.capture(definition)?)?,
            Effect::Drop(name) | Effect::Leave(name, _) => tables.remove(&name),
            Effect::Shadow(name, shadow) => tables.shadows.set(name.key(), shadow)?,
            _ => {}
        }
    }
    Ok(())
}

/// Statements with `;` between them, as MySQL and as MariaDB read them.
pub fn statements(text: &str) -> Result<()> {
    for is_mariadb in [false, true] {
        let mut tables = all_tables()?;
        for sql in text.split(';') {
            let session = Session { database: "db".to_owned(), is_mariadb, ..Session::default() };
            let server_charset = "latin1".to_owned();
            let query = Query {
                sql: sql.to_owned(),
                session,
                server_charset: Some(server_charset),
                is_in_transaction: false,
                is_strict: true,
                changed_catalog: true,
                has_no_effect: false,
                has_failed: false,
                databases: None,
            };
            follow(&query, &mut tables)?;
        }
    }
    Ok(())
}

/// A binlog file after its magic number. Gives the count of rows.
pub fn binlog(mut bytes: &[u8]) -> Result<usize> {
    let (sender, blocks) = crossbeam_channel::unbounded();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut writer = BlockWriter::new(sender, false);
            let events = std::iter::from_fn(|| bytes.split_off(..Event::parse(bytes).ok()?.length));
            let outcome = events.into_iter().try_for_each(|event| writer.push_logged(event));
            writer.end(outcome);
        });
        let (mut reader, mut capture, mut rows) =
            (Reader::default(), Capture::new(all_tables()?, Skipped::default()), 0);
        for block in blocks {
            for event in block?.events() {
                match reader.read(event, &mut capture)? {
                    Some(Found::Statement(logged)) => {
                        let query = logged.decode(reader.is_mariadb(), capture.tables.charsets())?;
                        follow(&query, &mut capture.tables)?;
                        capture.forget_table_ids();
                        reader.pass_statement(logged.sql);
                    }
                    Some(Found::Commit(id)) => {
                        let events = reader.prepared.take(&id).unwrap_or_default();
                        events.for_each(|event| reader.read_prepared(event, &mut capture))?;
                        reader.pass_commit();
                    }
                    None => {}
                }
                for raw in capture.take_gathered() {
                    rows += raw.decode("".into()).map_or(0, |batch| batch.len());
                }
            }
        }
        Ok(rows)
    })
}
