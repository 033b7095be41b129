//! Gathers the captured tables' row events, table by table, until the stream sends them on.

use std::sync::Arc;

use foldhash::HashMap;
use inlet_core::{Error, Result, TableName, Within};

use crate::binlog::event::RowsEvent;
use crate::binlog::reader::Handler;
use crate::binlog::row_format::RowFormat;
use crate::binlog::rows::RawRows;
use crate::binlog::table_map::{TableMap, read_name};
use crate::config::Skipped;
use crate::cursor::Cursor;
use crate::foreign_keys::Watch;
use crate::tables::Tables;

/// The server gives a table a new id whenever it opens it again, so old ids pile up.
const MAX_TABLE_IDS: usize = 100_000;
const MIN_GATHERED_BYTES: usize = 1 << 20;
const BYTES_FOR_A_TABLE: usize = 32 << 10;

pub struct Capture {
    pub tables: Tables,
    pub skipped: Skipped,
    maps: HashMap<u64, Mapping>,
    gathered: Vec<RawRows>,
    /// From a table's address to its last entry in `gathered`.
    last_gathered: HashMap<usize, usize>,
    gathered_bytes: usize,
    next_place: u64,
}

struct Mapping {
    /// Every transaction repeats the map, and comparing its bytes is all that a repeat costs.
    body: Vec<u8>,
    /// `None` for a table that isn't captured.
    format: Option<Arc<RowFormat>>,
    /// For a table whose changes may cascade.
    watch: Option<Box<Watch>>,
}

impl Capture {
    pub fn new(tables: Tables, skipped: Skipped) -> Self {
        Self {
            tables,
            skipped,
            maps: HashMap::default(),
            gathered: Vec::new(),
            last_gathered: HashMap::default(),
            gathered_bytes: 0,
            next_place: 0,
        }
    }

    pub fn gathered_bytes(&self) -> usize {
        self.gathered_bytes
    }

    /// A batch has a fixed cost, so the more tables there are, the more is gathered, up to `limit`.
    pub fn has_gathered_enough(&self, limit: usize) -> bool {
        self.gathered_bytes >= (self.gathered.len() * BYTES_FOR_A_TABLE).min(limit).max(MIN_GATHERED_BYTES)
    }

    /// In the stream's order for each table.
    pub fn take_gathered(&mut self) -> Vec<RawRows> {
        self.last_gathered.clear();
        self.gathered_bytes = 0;
        std::mem::take(&mut self.gathered)
    }

    /// A place in the stream, after every row so far.
    pub fn take_place(&mut self) -> u64 {
        self.next_place += 1;
        self.next_place - 1
    }

    /// Call it, like `forget_table_ids`, only between transactions.
    pub fn forget_old_table_ids(&mut self) {
        if self.maps.len() > MAX_TABLE_IDS {
            self.forget_table_ids();
        }
    }

    /// So that tables that have joined or changed since are seen as they are.
    pub fn forget_table_ids(&mut self) {
        self.maps.clear();
    }

    fn read_format(
        &mut self,
        name: &TableName,
        columns: Cursor<'_>,
        is_mariadb: bool,
    ) -> Result<Option<RowFormat>> {
        let map = TableMap::read(columns, is_mariadb).within(|| name)?;
        let quirks = self.tables.server.as_ref().map(|server| server.info.quirks).unwrap_or_default();
        self.tables.for_rows(name, &map)?.map(|table| RowFormat::new(table, &map, quirks)).transpose()
    }

    /// The rest of the open transaction still needs its table ids.
    pub fn skip_unknown_schemas(&mut self) {
        for mapping in self.maps.values_mut() {
            mapping.format.take_if(|format| self.tables.get(&format.table.table.name).is_none());
        }
    }

    fn format_of(&self, table_id: u64) -> Result<Option<&Arc<RowFormat>>> {
        Ok(self.maps.get(&table_id).ok_or_else(rows_without_map)?.format.as_ref())
    }
}

impl Handler for Capture {
    fn selects(&self, table: &TableName) -> bool {
        self.tables.needs_events_of(table)
    }

    fn note_changes(&mut self, rows: &RowsEvent<'_>) {
        if let Some(watch) = self.maps.get(&rows.table_id).and_then(|mapping| mapping.watch.as_ref()) {
            watch.look_at(rows, &mut self.tables.foreign_keys);
        }
    }

    fn table_map(&mut self, table_id: u64, body: &[u8], is_mariadb: bool) -> Result<()> {
        if self.maps.get(&table_id).is_some_and(|known| known.body == body) {
            return Ok(());
        }
        let mut columns = Cursor(body);
        let name = read_name(&mut columns)?;
        let mut format = None;
        if self.tables.selects(&name) {
            let read = self.read_format(&name, columns, is_mariadb);
            let read = read.or_else(|error| self.tables.cover_by_resnapshot(&name, error).map(|()| None))?;
            format = read.map(|read| self.tables.check_labels(read).map(Arc::new)).transpose()?;
        }
        let watch = self.tables.foreign_keys.is_parent(&name).then(|| {
            let tracked = self
                .tables
                .get(&name)
                .map(|table| table.definition.columns.iter().map(|it| it.name.to_lowercase()).collect());
            Box::new(self.tables.foreign_keys.watch(&name, TableMap::read(columns, is_mariadb).ok(), tracked))
        });
        self.maps.insert(table_id, Mapping { body: body.to_vec(), format, watch });
        Ok(())
    }

    fn is_captured(&self, table_id: u64) -> Result<bool> {
        Ok(self.format_of(table_id)?.is_some())
    }

    fn rows(&mut self, event: RowsEvent<'_>, commit_time: i64) -> Result<()> {
        let format = self.format_of(event.table_id)?.filter(|_| !self.skipped.rows.contains(&event.kind));
        let Some(format) = format.cloned() else { return Ok(()) };
        if format.lacks_only_generated_columns(&event) {
            let why = "the server has logged an update or a delete without its generated columns";
            self.tables.note_recurring(format.table.table.name.clone(), why);
            return Ok(());
        }
        if let Err(error) = format.check_whole_rows(&event) {
            return self
                .tables
                .cover_by_resnapshot(&format.table.table.name, error)
                .map(|()| self.skip_unknown_schemas());
        }
        if format.lacks_labels {
            let why = "a label of an ENUM or a SET may have a character that the catalog shows as `?`, and binlog_row_metadata isn't FULL";
            self.tables.note_recurring(format.table.table.name.clone(), why);
        }
        let last = self.last_gathered.entry(Arc::as_ptr(&format.table).addr()).or_insert(usize::MAX);
        if !self.gathered.get(*last).is_some_and(|rows| Arc::ptr_eq(&rows.format, &format)) {
            *last = self.gathered.len();
            self.gathered.push(RawRows::new(format));
        }
        self.gathered_bytes += self.gathered[*last].push(event, self.next_place, commit_time);
        self.next_place += event.images.len() as u64;
        Ok(())
    }

    fn gap(&mut self, error: Error) -> Result<()> {
        self.tables.heal_all(error).map(|()| self.skip_unknown_schemas())
    }
}

pub fn rows_without_map() -> Error {
    Error::fatal("rows come without their table map").with_fix("start at the beginning of a transaction")
}
