//! Reads and changes the catalog. Each change bears repeating.

use inlet_sdk::{SinkError, SinkResult};

use crate::cluster::Cluster;
use crate::route::SEPARATOR;
use crate::rpc::messages::{self, Placement};
use crate::rpc::refusal::{INVALID_REPLICATION_FACTOR, PARTITION_ALREADY_EXISTS, PARTITION_NOT_EXIST};
use crate::rpc::{Api, Message};
use crate::table::{Field, Path, TableInfo, type_json};

impl Cluster {
    pub fn table(&mut self, path: &Path) -> SinkResult<Option<TableInfo>> {
        match self.ask(Api::GetTableInfo, &messages::about(path))? {
            Ok(body) => {
                let info = Message::parse(&body)?;
                TableInfo::parse(path, info.int(1)?, info.int(2)?, info.bytes(3)).map(Some)
            }
            Err(refusal) if refusal.is_missing_table() => Ok(None),
            Err(refusal) => Err(self.judge(&refusal, format!("describe {path}"))),
        }
    }

    pub fn create_table(&mut self, path: &Path, descriptor: &[u8]) -> SinkResult<()> {
        let request = messages::create_table(path, descriptor);
        let mut answer = self.order(Api::CreateTable, &request)?;
        // Only now, since a user may be allowed to create tables but no databases.
        if answer.as_ref().is_err_and(|refusal| refusal.is_missing_table()) {
            let created = self.order(Api::CreateDatabase, &messages::create_database(&path.database))?;
            created
                .map_err(|refusal| self.judge(&refusal, format!("create the database {}", path.database)))?;
            answer = self.order(Api::CreateTable, &request)?;
        }
        answer.map(drop).map_err(|refusal| self.judge(&refusal, format!("create {path}")))
    }

    pub fn drop_table(&mut self, path: &Path) -> SinkResult<()> {
        match self.order(Api::DropTable, &messages::drop_table(path))? {
            Err(refusal) if !refusal.is_missing_table() => Err(self.judge(&refusal, format!("drop {path}"))),
            _ => Ok(()),
        }
    }

    pub fn add_column(&mut self, path: &Path, field: &Field, comment: &str) -> SinkResult<()> {
        if self.has_column(path, field)? {
            return Ok(());
        }
        let type_json = type_json::write(field, &mut 0).to_string();
        match self.order(Api::AlterTable, &messages::add_column(path, &field.name, &type_json, comment))? {
            // An earlier request, whose answer was lost, may have made it since.
            Err(refusal) if !self.has_column(path, field)? => {
                Err(self.judge(&refusal, format!("add `{}` to {path}", field.name)))
            }
            _ => Ok(()),
        }
    }

    fn has_column(&mut self, path: &Path, field: &Field) -> SinkResult<bool> {
        let table = self.table(path)?.ok_or_else(|| gone(path))?;
        match table.columns.iter().find(|column| column.name == field.name) {
            Some(column) if !column.holds(field) => {
                let (name, theirs, ours) = (&field.name, column.type_name(), field.type_name());
                Err(SinkError::fatal(format!(
                    "{path} already has `{name}` in Fluss, as {theirs} and not {ours}"
                ))
                .with_fix("rename or cast it in the rule's `projection`"))
            }
            column => Ok(column.is_some()),
        }
    }

    /// Finds the leaders of a table, or of a partition, which it creates if need be.
    pub fn locate(&mut self, table: &TableInfo, partition: &str) -> SinkResult<Placement> {
        let path = &table.path;
        let request = if partition.is_empty() {
            messages::about(path)
        } else {
            messages::partition_metadata(path, partition)
        };
        let mut answer = self.metadata(&request)?;
        if answer.as_ref().is_err_and(|refusal| refusal.code == PARTITION_NOT_EXIST) {
            self.confirm(table)?;
            self.create_partition(table, partition)?;
            answer = self.metadata(&request)?;
        }
        match answer {
            Ok(Some(placement)) if placement.table_id == table.id => Ok(placement),
            Err(refusal) if !refusal.is_missing_table() && refusal.code != PARTITION_NOT_EXIST => {
                Err(self.judge(&refusal, format!("find the buckets of {path}")))
            }
            _ => {
                self.confirm(table)?;
                Err(SinkError::retry(format!("Fluss's servers don't all know of {path} yet")))
            }
        }
    }

    /// Metadata comes from a server's cache, but a table's description doesn't.
    fn confirm(&mut self, table: &TableInfo) -> SinkResult<()> {
        let is_same = self.table(&table.path)?.is_some_and(|current| current.id == table.id);
        if is_same { Ok(()) } else { Err(gone(&table.path)) }
    }

    fn create_partition(&mut self, table: &TableInfo, partition: &str) -> SinkResult<()> {
        let path = &table.path;
        if !self.client.creates_partitions {
            return Err(SinkError::fatal(format!("{path} has no partition `{partition}`")).with_fix(
                "create it, or turn on `properties.client.writer.dynamic-create-partition.enabled`",
            ));
        }
        let keys = table.names(&table.partition_keys);
        let request = messages::create_partition(path, keys.iter().zip(partition.split(SEPARATOR)));
        let action = format!("create the partition `{partition}` of {path}");
        match self.order(Api::CreatePartition, &request)? {
            // There were enough servers when the table was made, so one is down.
            Err(refusal) if refusal.code == INVALID_REPLICATION_FACTOR => {
                Err(SinkError::retry(refusal.to_error(action)))
            }
            Err(refusal) if refusal.code != PARTITION_ALREADY_EXISTS => Err(self.judge(&refusal, action)),
            _ => Ok(()),
        }
    }
}

pub fn gone(path: &Path) -> SinkError {
    SinkError::fatal(format!("{path} was dropped from Fluss while the pipeline wrote to it"))
        .with_fix("start the pipeline with a new state, so that it copies the table again")
}
