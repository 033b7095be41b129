//! An event's header, and the numbers of the kinds that matter to us.

use crate::cursor::{Cursor, Parsed};

pub const QUERY: u8 = 2;
pub const STOP: u8 = 3;
pub const ROTATE: u8 = 4;
pub const FORMAT_DESCRIPTION: u8 = 15;
pub const XID: u8 = 16;
pub const EXECUTE_LOAD_QUERY: u8 = 18;
pub const TABLE_MAP: u8 = 19;
pub const WRITE_ROWS_V1: u8 = 23;
pub const UPDATE_ROWS_V1: u8 = 24;
pub const DELETE_ROWS_V1: u8 = 25;
pub const INCIDENT: u8 = 26;
pub const HEARTBEAT: u8 = 27;
pub const WRITE_ROWS: u8 = 30;
pub const UPDATE_ROWS: u8 = 31;
pub const DELETE_ROWS: u8 = 32;
pub const GTID: u8 = 33;
pub const ANONYMOUS_GTID: u8 = 34;
pub const XA_PREPARE: u8 = 38;
pub const PARTIAL_UPDATE_ROWS: u8 = 39;
pub const COMPRESSED_TRANSACTION: u8 = 40;
pub const TAGGED_GTID: u8 = 42;

/// Kinds that change no row by themselves: a stop, the context of a statement, a statement's text
/// beside its rows, the GTIDs of earlier files, and Group Replication's notes.
pub const WITHOUT_EFFECT: [u8; 12] = [STOP, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37];

pub const HEADER_LENGTH: usize = 19;
const IGNORABLE_FLAG: u64 = 0x80;

pub struct Event<'a> {
    pub kind: u8,
    pub seconds: u32,
    /// With the header and any checksum.
    pub length: usize,
    /// The low 32 bits of the offset at which it ends; 0 when it has no place in the file.
    pub end: u32,
    pub is_ignorable: bool,
    pub body: Cursor<'a>,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Parsed<Self> {
        let mut cursor = Cursor(bytes);
        let (seconds, kind, _server_id) = (cursor.le(4)? as u32, cursor.u8()?, cursor.take(4)?);
        let (length, end, flags) = (cursor.le(4)? as usize, cursor.le(4)? as u32, cursor.le(2)?);
        Ok(Self { kind, seconds, length, end, is_ignorable: flags & IGNORABLE_FLAG != 0, body: cursor })
    }
}
