//! The requests that a writer makes, and their answers. The numbers are the fields' in `FlussApi.proto`.

use inlet_sdk::SinkResult;

use super::{Address, Message, Refusal, Writer};
use crate::table::Path;

const TRUE: i64 = 1;
const LAST_POSITION: i64 = 0;

fn table_path(path: &Path) -> Writer {
    Writer::default().bytes(1, &path.database).bytes(2, &path.name)
}

/// The whole of `GetTableInfo`, of `InitWriter` and of a table's `Metadata`, and the start of others.
pub fn about(path: &Path) -> Writer {
    Writer::request(0).message(1, table_path(path))
}

pub fn partition_metadata(path: &Path, partition: &str) -> Writer {
    Writer::request(0).message(2, table_path(path).bytes(3, partition))
}

pub fn create_database(name: &str) -> Writer {
    Writer::request(0).bytes(1, name).int(2, TRUE).bytes(3, r#"{"version":1,"custom_properties":{}}"#)
}

pub fn create_table(path: &Path, descriptor: &[u8]) -> Writer {
    about(path).bytes(2, descriptor).int(3, TRUE)
}

pub fn drop_table(path: &Path) -> Writer {
    about(path).int(2, TRUE)
}

pub fn add_column(path: &Path, name: &str, type_json: &str, comment: &str) -> Writer {
    let column = Writer::default().bytes(1, name).bytes(2, type_json);
    let column = if comment.is_empty() { column } else { column.bytes(3, comment) };
    about(path).int(2, 0).message(4, column.int(4, LAST_POSITION))
}

pub fn create_partition<'a>(path: &Path, values: impl Iterator<Item = (&'a String, &'a str)>) -> Writer {
    let add = |spec: Writer, (key, value)| spec.message(1, Writer::default().bytes(1, key).bytes(2, value));
    about(path).message(2, values.fold(Writer::default(), add)).int(3, TRUE)
}

/// A `PutKv` or a `ProduceLog`.
pub struct WriteRequest {
    request: Writer,
    buckets_field: u64,
}

impl WriteRequest {
    pub fn new(table_id: i64, has_key: bool, acks: i64, timeout_millis: i64, size: usize) -> Self {
        let request = Writer::request(size).int(1, acks).int(2, table_id).int(3, timeout_millis);
        Self { request, buckets_field: if has_key { 5 } else { 4 } }
    }

    pub fn add(self, partition_id: Option<i64>, bucket: usize, records: &[u8]) -> Self {
        let head = partition_id.into_iter().fold(Writer::default(), |head, id| head.int(1, id));
        let head = head.int(2, bucket as i64).header(3, records.len()).0;
        let request =
            self.request.header(self.buckets_field, head.len() + records.len()).raw(&head).raw(records);
        Self { request, ..self }
    }

    pub fn finish(self) -> Writer {
        self.request
    }
}

/// A partition's id, if the table has partitions, and a bucket.
pub type BucketId = (Option<i64>, usize);

pub fn write_outcomes(body: &[u8]) -> SinkResult<Vec<(BucketId, Option<Refusal>)>> {
    let outcome =
        |bucket: &Message| Ok(((bucket.optional_int(1), bucket.int(2)?), Refusal::read(bucket, 3, 4)));
    Message::parse(body)?.messages(1)?.iter().map(outcome).collect()
}

pub struct Metadata {
    pub coordinator: Option<Address>,
    pub tablet_servers: Vec<(i32, Address)>,
    /// Of the one table or partition that was asked about.
    pub placement: Option<Placement>,
}

pub struct Placement {
    pub table_id: i64,
    pub partition_id: Option<i64>,
    /// Each bucket that has a leader, and that server's id.
    pub leaders: Vec<(usize, i32)>,
}

impl Metadata {
    pub fn parse(body: &[u8]) -> SinkResult<Self> {
        let message = Message::parse(body)?;
        let servers = |field| -> SinkResult<Vec<_>> {
            let server =
                |node: &Message| Ok((node.int(1)?, Address { host: node.text(2), port: node.int(3)? }));
            message.messages(field)?.iter().map(server).collect()
        };
        let placement = match (message.messages(3)?.pop(), message.messages(4)?.pop()) {
            (_, Some(partition)) => Some(Placement {
                table_id: partition.int(1)?,
                partition_id: Some(partition.int(3)?),
                leaders: leaders(&partition.messages(4)?),
            }),
            (Some(table), None) => Some(Placement {
                table_id: table.int(2)?,
                partition_id: None,
                leaders: leaders(&table.messages(5)?),
            }),
            (None, None) => None,
        };
        Ok(Self {
            coordinator: servers(1)?.pop().map(|server| server.1),
            tablet_servers: servers(2)?,
            placement,
        })
    }
}

fn leaders(buckets: &[Message]) -> Vec<(usize, i32)> {
    buckets.iter().filter_map(|bucket| Some((bucket.int(1).ok()?, bucket.int(2).ok()?))).collect()
}
