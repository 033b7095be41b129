//! A thread that brings binlog events, from a server or from files.

use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use inlet_core::{Context, Error, Result, Within};
use mysql_common::packets::{ComBinlogDump, ComBinlogDumpGtid};
use mysql_common::proto::MySerialize;

pub use super::block::Block;
use super::block::BlockWriter;
use super::files;
use super::position::Position;
use crate::START_OVER;
use crate::client::{Connection, Packets, check_packet};

const BLOCKS_AHEAD: usize = 8;
/// Without an event or a heartbeat for this long, the connection counts as lost.
const SILENCE: Duration = Duration::from_secs(30);

/// Closes after the last file. A server's feed ends only with an error.
pub type Feed = Receiver<Result<Block>>;

/// Returns once the server has accepted the position.
pub fn from_server(mut connection: Connection, server_id: u32, position: &Position) -> Result<Feed> {
    connection.query(
        "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
         @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000",
    )?;
    let has_checksums = connection.query_row("SELECT @source_binlog_checksum")?.text(0) != "NONE";
    let mut packets = connection.into_packets();
    packets.set_timeout(SILENCE)?;
    packets.command(&dump_request(server_id, position)?)?;
    let first =
        next_event(&mut packets).within(|| format!("can't read the binlog from {position}"))?.to_vec();
    spawn(has_checksums, move |blocks| {
        blocks.push_logged(&first)?;
        loop {
            if !packets.has_packet() {
                blocks.flush()?;
            }
            blocks.push_logged(next_event(&mut packets)?)?;
        }
    })
}

pub fn from_files(paths: &[PathBuf], position: &Position) -> Result<Feed> {
    let remaining = files::remaining(paths, position)?;
    spawn(false, move |blocks| files::read(&remaining, blocks))
}

fn spawn(
    has_checksums: bool,
    read: impl FnOnce(&mut BlockWriter) -> Result<()> + Send + 'static,
) -> Result<Feed> {
    let (sender, feed) = bounded(BLOCKS_AHEAD);
    let mut blocks = BlockWriter::new(sender, has_checksums);
    let run = move || {
        let outcome = read(&mut blocks);
        blocks.end(outcome);
    };
    std::thread::Builder::new()
        .name("binlog".into())
        .spawn(run)
        .context(|| "can't start the binlog's thread")?;
    Ok(feed)
}

fn dump_request(server_id: u32, position: &Position) -> Result<Vec<u8>> {
    let mut request = Vec::new();
    match &position.gtids {
        Some(gtids) => {
            ComBinlogDumpGtid::new(server_id).with_pos(4).with_sids(gtids.to_sids()).serialize(&mut request)
        }
        None => {
            let too_far = |_| {
                Error::fatal(format!("MySQL can't send its binlog from {position}, past 4 GB"))
                    .with_fix(START_OVER)
            };
            let offset = position.offset.try_into().map_err(too_far)?;
            ComBinlogDump::new(server_id)
                .with_filename(position.file.as_bytes())
                .with_pos(offset)
                .serialize(&mut request);
        }
    }
    Ok(request)
}

fn next_event(packets: &mut Packets) -> Result<&[u8]> {
    match check_packet(packets.read()?)? {
        [0, event @ ..] => Ok(event),
        _ => Err(Error::transient("the server ended the binlog's stream")
            .with_fix("run again when the server is well")),
    }
}
