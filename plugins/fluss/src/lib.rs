//! The sink for Apache Fluss. It speaks Fluss's own protocol, on the public SDK alone.
//!
//! A batch is laid out in the server's columns (`intake`), sorted by bucket (`route`), encoded (`format`), and held
//! until it's acknowledged (`send`).

mod admin;
mod budget;
mod catalog;
mod cluster;
mod data;
mod format;
mod intake;
mod options;
mod route;
mod rpc;
mod send;
mod table;

use std::time::Duration;

use budget::Budget;
use catalog::Catalog;
use cluster::Cluster;
use data::Column;
use format::Rows;
use inlet_sdk::sink::{Change, ChangeKind, Checkpoint, ExistingTable, Position, TableName};
use inlet_sdk::{Batch, Options, Sink, SinkError, SinkResult, Table};
use options::Config;
use route::{Routes, Spreader};
use send::Sender;
use table::{Path, descriptor, rules};

struct Fluss {
    timeout: Duration,
    cluster: Cluster,
    catalog: Catalog,
    sender: Sender,
    spreader: Spreader,
}

inlet_sdk::export_sink!(Fluss);

impl Sink for Fluss {
    fn open(options: &Options, timeout: Duration) -> SinkResult<Self> {
        let Config { bootstrap, client, settings, warnings } = Config::read(options)?;
        warnings.iter().for_each(|warning| inlet_sdk::warn(warning));
        Ok(Self {
            timeout,
            spreader: Spreader::new(client.is_round_robin),
            cluster: Cluster::new(bootstrap, client, Budget::start(timeout)),
            catalog: Catalog::new(settings),
            sender: Sender::default(),
        })
    }

    fn has_catalog(&self) -> bool {
        true
    }

    fn supports(&self) -> Vec<ChangeKind> {
        vec![ChangeKind::AddColumn, ChangeKind::DropTable]
    }

    fn describe(&mut self, wanted: &Table) -> SinkResult<Option<ExistingTable>> {
        self.start_call();
        descriptor::check_names(wanted)?;
        self.catalog.report_table_options(wanted);
        let table = self.catalog.load(&mut self.cluster, &Path::new(&wanted.database, &wanted.name))?;
        if table.is_none() {
            // So that `inlet check` finds what would stop the run.
            descriptor::write(wanted, &self.catalog.settings)?;
        }
        Ok(table.map(|table| table.to_existing()))
    }

    fn create_table(&mut self, table: &Table) -> SinkResult<()> {
        self.start_call();
        descriptor::check_names(table)?;
        self.catalog.report_table_options(table);
        let descriptor = descriptor::write(table, &self.catalog.settings)?;
        self.cluster.create_table(&Path::new(&table.database, &table.name), &descriptor)
    }

    fn check_change(&mut self, table: &TableName, change: Change) -> SinkResult<Change> {
        match change {
            Change::AddColumn((mut column, _)) => {
                descriptor::field(&table.full_name(), &column)?;
                column.nullable = true;
                Ok(Change::AddColumn((column, Position::Last)))
            }
            Change::DropTable => Ok(change),
            _ => Err(unsupported(table)),
        }
    }

    fn apply_change(&mut self, table: &TableName, change: &Change) -> SinkResult<()> {
        self.start_call();
        let path = Path::new(&table.database, &table.name);
        self.catalog.forget(&path);
        match change {
            Change::AddColumn((column, _)) => {
                let field = table::Field { nullable: true, ..descriptor::field(&table.full_name(), column)? };
                self.cluster.add_column(&path, &field, &column.comment)
            }
            Change::DropTable => {
                self.sender.forget(&path);
                self.cluster.drop_table(&path)
            }
            _ => Err(unsupported(table)),
        }
    }

    fn write(&mut self, batch: &Batch, _id: &str) -> SinkResult<()> {
        self.start_call();
        // Only these two steps can end in `retry`, and they come before the batch is taken.
        let (table, sources) = self.catalog.resolve(&mut self.cluster, batch.table())?;
        let buffer_size = self.cluster.client.buffer_size;
        self.sender.drain(&mut self.cluster, buffer_size)?;

        let (kinds, layout) = (batch.kinds(), table.layout()?);
        rules::admit(&table, &self.catalog.settings, kinds)?;
        let buffers = intake::fetch(&table, batch, &sources)?;
        let columns = intake::view(&table, &buffers, kinds.len());
        intake::check(&table, &layout, &columns, kinds)?;
        let row_size = columns.iter().map(Column::size).sum::<usize>() / kinds.len().max(1) + 1;
        let rows = Rows { table: &table, layout: &layout, columns: &columns, kinds, row_size };
        let routes = Routes::of(&rows, self.spreader.next(&rows))?;
        self.sender.take(&rows, &routes, self.cluster.client.batch_size);
        self.sender.advance(&mut self.cluster)
    }

    fn flush(&mut self, _checkpoint: &Checkpoint) -> SinkResult<Vec<u8>> {
        self.start_call();
        self.catalog.report_strays(&mut self.cluster);
        self.sender.drain(&mut self.cluster, 0).map(|()| Vec::new())
    }
}

impl Fluss {
    fn start_call(&mut self) {
        self.cluster.budget = Budget::start(self.timeout);
    }
}

fn unsupported(table: &TableName) -> SinkError {
    SinkError::unsupported(format!("Fluss can only add columns to {}, or drop it", table.full_name()))
}
