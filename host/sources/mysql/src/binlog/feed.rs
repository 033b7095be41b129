//! A thread that brings binlog events, from a server or from files.

use std::path::PathBuf;

use crossbeam_channel::{Receiver, bounded};
use inlet_core::{Context, Error, Result, Within};
use mysql_common::packets::ComBinlogDump;
use mysql_common::proto::MySerialize;

pub use super::block::Block;
use super::block::BlockWriter;
use super::event::{self, Event, rotation_to};
use super::files;
use super::position::Position;
use crate::client::{Connection, Packets, check_packet, quote_text};

const BLOCKS_AHEAD: usize = 8;

/// Closes after the last file. A server's feed ends only with an error.
pub type BlockReceiver = Receiver<Result<Block>>;

/// Far from the ids that people choose, and too many for two readers to draw the same.
pub fn random_server_id() -> u32 {
    fastrand::u32(1 << 30..1 << 31)
}

/// Returns once the server has accepted the position.
pub fn from_server(mut connection: Connection, server_id: u32, position: &Position) -> Result<BlockReceiver> {
    connection.query(
        "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
         @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4",
    )?;
    let has_checksums = connection.query_row("SELECT @source_binlog_checksum")?.text(0) != "NONE";
    let request = dump_request(&mut connection, server_id, position)?;
    let mut packets = connection.into_packets();
    packets.command(&request)?;
    let first =
        next_event(&mut packets).within(|| format!("can't read the binlog from {position}"))?.to_vec();
    let far = Some(position.clone()).filter(|far| far.gtids.is_none() && u32::try_from(far.offset).is_err());
    spawn(has_checksums, move |blocks| {
        match far {
            Some(position) => skip_to(&position, &mut packets, blocks)?,
            None => blocks.push_logged(&first)?,
        }
        loop {
            if !packets.has_packet() {
                blocks.flush()?;
            }
            blocks.push_logged(next_event(&mut packets)?)?;
        }
    })
}

/// A request holds no offset past 4 GB, so the file comes from its start.
fn skip_to(position: &Position, packets: &mut Packets, blocks: &mut BlockWriter) -> Result<()> {
    let mut offset = Position::FIRST_OFFSET;
    while offset < position.offset {
        let bytes = next_event(packets)?;
        let event = Event::parse(bytes)?;
        if event.kind == event::FORMAT_DESCRIPTION {
            blocks.push_logged(bytes)?;
        }
        offset += u64::from(event.end.wrapping_sub(offset as u32));
    }
    blocks.push(&rotation_to(&position.file, offset))
}

pub fn from_files(paths: &[PathBuf], position: &Position) -> Result<BlockReceiver> {
    let remaining = files::remaining(paths, position)?;
    spawn(false, move |blocks| files::read(&remaining, blocks))
}

fn spawn(
    has_checksums: bool,
    read: impl FnOnce(&mut BlockWriter) -> Result<()> + Send + 'static,
) -> Result<BlockReceiver> {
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

fn dump_request(connection: &mut Connection, server_id: u32, position: &Position) -> Result<Vec<u8>> {
    const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
    const THROUGH_GTIDS: u16 = 4;
    let (mut request, dump) =
        (Vec::new(), ComBinlogDump::new(server_id).with_pos(Position::FIRST_OFFSET as u32));
    match (&position.gtids, u32::try_from(position.offset)) {
        (Some(gtids), _) if connection.flavor.is_mariadb => {
            connection
                .query(&format!("SET @slave_connect_state = {}", quote_text(gtids.to_string().as_bytes())))?;
            dump.serialize(&mut request);
        }
        (Some(gtids), _) => {
            let (set, no_file) = (gtids.encode(), 0u32);
            request.push(COM_BINLOG_DUMP_GTID);
            request.extend(THROUGH_GTIDS.to_le_bytes());
            request.extend([server_id, no_file].map(u32::to_le_bytes).concat());
            request.extend(Position::FIRST_OFFSET.to_le_bytes());
            request.extend((set.len() as u32).to_le_bytes());
            request.extend(set);
        }
        (None, Ok(offset)) => {
            dump.with_filename(position.file.as_bytes()).with_pos(offset).serialize(&mut request)
        }
        (None, Err(_)) => dump.with_filename(position.file.as_bytes()).serialize(&mut request),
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
