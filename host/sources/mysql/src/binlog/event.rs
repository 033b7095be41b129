//! An event's header, and the numbers of the kinds that matter to us.

use std::ops::RangeInclusive;

use inlet_core::RowKind;

use crate::cursor::{Cursor, Malformed, Parsed};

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
pub const MARIADB_GTID: u8 = 162;
pub const MARIADB_COMPRESSED_QUERY: u8 = 165;
/// A write, an update and a delete of version 1, and then of version 2.
pub const MARIADB_COMPRESSED_ROWS: RangeInclusive<u8> = 166..=171;

/// Kinds that change no row by themselves: a stop, the context of a statement, a statement's text
/// beside its rows, the GTIDs of earlier files, Group Replication's notes, and MariaDB's.
pub const WITHOUT_EFFECT: [u8; 17] = [STOP, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 41, 160, 161, 163, 164];

pub const HEADER_LENGTH: usize = 19;
pub const KIND_AT: usize = 4;
pub const END_AT: usize = 13;
const IGNORABLE_FLAG: u64 = 0x80;

pub struct Event<'a> {
    pub kind: u8,
    pub seconds: u32,
    pub server_id: u32,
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
        let (seconds, kind, server_id) = (cursor.le(4)? as u32, cursor.u8()?, cursor.le(4)? as u32);
        let (length, end, flags) = (cursor.le(4)? as usize, cursor.le(4)? as u32, cursor.le(2)?);
        Ok(Self {
            kind,
            seconds,
            server_id,
            length,
            end,
            is_ignorable: flags & IGNORABLE_FLAG != 0,
            body: cursor,
        })
    }
}

/// The event with which a server announces a file.
pub fn rotation_to(name: &str, offset: u64) -> Vec<u8> {
    let mut header = [0; HEADER_LENGTH];
    header[KIND_AT] = ROTATE;
    [header.as_slice(), &offset.to_le_bytes(), name.as_bytes()].concat()
}

#[derive(Clone, Copy)]
pub struct RowsEvent<'a> {
    pub table_id: u64,
    /// The kind of the first image: `UpdateBefore` for updates.
    pub kind: RowKind,
    pub is_partial_json: bool,
    /// Otherwise the session had `foreign_key_checks = 0`, and nothing cascaded.
    pub checks_foreign_keys: bool,
    pub columns: usize,
    /// For each image of a row, which columns it has.
    pub present: &'a [u8],
    pub images: &'a [u8],
}

impl<'a> RowsEvent<'a> {
    /// `None` for another kind of event.
    #[inline]
    pub fn read(&Event { kind: code, mut body, .. }: &Event<'a>) -> Parsed<Option<Self>> {
        let kind = match code {
            WRITE_ROWS | WRITE_ROWS_V1 => RowKind::Insert,
            UPDATE_ROWS | UPDATE_ROWS_V1 | PARTIAL_UPDATE_ROWS => RowKind::UpdateBefore,
            DELETE_ROWS | DELETE_ROWS_V1 => RowKind::Delete,
            _ => return Ok(None),
        };
        const NO_FOREIGN_KEY_CHECKS: u64 = 2;
        let (table_id, flags) = (body.le(6)?, body.le(2)?);
        if code >= WRITE_ROWS {
            let extra = body.le(2)?.checked_sub(2).ok_or(Malformed)?;
            body.take(extra as usize)?;
        }
        let columns = body.packed()? as usize;
        let present = body.take(columns.div_ceil(8) << u8::from(kind == RowKind::UpdateBefore))?;
        Ok(Some(Self {
            table_id,
            kind,
            is_partial_json: code == PARTIAL_UPDATE_ROWS,
            checks_foreign_keys: flags & NO_FOREIGN_KEY_CHECKS == 0,
            columns,
            present,
            images: body.0,
        }))
    }
}
