//! The frames around messages. Unlike all else, they're big-endian.

use super::{Answer, Message, Refusal, Writer};

const REQUEST_HEADER_SIZE: usize = 12;
/// Far more than any answer to a writer, so a longer one is from another protocol.
const MAX_RESPONSE_SIZE: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Versions = 1000,
    CreateDatabase = 1001,
    CreateTable = 1005,
    DropTable = 1006,
    GetTableInfo = 1007,
    Metadata = 1012,
    ProduceLog = 1014,
    PutKv = 1016,
    InitWriter = 1026,
    CreatePartition = 1036,
    Authenticate = 1038,
    AlterTable = 1044,
}

impl Writer {
    /// Leaves room for the frame's header, and for about `size` bytes after it.
    pub fn request(size: usize) -> Self {
        Self(Vec::with_capacity(REQUEST_HEADER_SIZE + size)).raw(&[0; REQUEST_HEADER_SIZE])
    }
}

/// `request` comes from [`Writer::request`].
pub fn seal(request: Writer, api: Api, version: i16, id: i32) -> Vec<u8> {
    let mut frame = request.0;
    let length = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame[4..6].copy_from_slice(&(api as i16).to_be_bytes());
    frame[6..8].copy_from_slice(&version.to_be_bytes());
    frame[8..12].copy_from_slice(&id.to_be_bytes());
    frame
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Incomplete,
    Response(i32, Answer),
    /// The server couldn't tell which request failed.
    Failure(Refusal),
    Foreign,
}

/// Takes a frame from the front of `rest`, if it's all there.
pub fn take(rest: &mut &[u8]) -> Frame {
    let Some((length, after)) = rest.split_first_chunk() else { return Frame::Incomplete };
    let length = u32::from_be_bytes(*length) as usize;
    if length > MAX_RESPONSE_SIZE {
        return Frame::Foreign;
    }
    let Some((frame, after)) = after.split_at_checked(length) else { return Frame::Incomplete };
    *rest = after;
    let refusal = |body| Message::parse(body).ok().and_then(|message| Refusal::read(&message, 1, 2));
    match *frame {
        [0, a, b, c, d, ref body @ ..] => {
            Frame::Response(i32::from_be_bytes([a, b, c, d]), Ok(body.to_vec()))
        }
        [1, a, b, c, d, ref body @ ..] => refusal(body).map_or(Frame::Foreign, |refusal| {
            Frame::Response(i32::from_be_bytes([a, b, c, d]), Err(refusal))
        }),
        [2, ref body @ ..] => refusal(body).map_or(Frame::Foreign, Frame::Failure),
        _ => Frame::Foreign,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_s_length_leaves_itself_out() {
        assert_eq!(
            seal(Writer::request(0).int(1, 5), Api::PutKv, 1, 7),
            [0, 0, 0, 10, 3, 248, 0, 1, 0, 0, 0, 7, 8, 5]
        );
    }

    #[test]
    fn responses_are_taken_whole() {
        let mut rest = &[0, 0, 0, 6, 0, 0, 0, 0, 7, 9, 0, 0, 0, 3, 2, 8, 12, 0, 0, 0, 5, 0][..];
        assert_eq!(take(&mut rest), Frame::Response(7, Ok(vec![9])));
        assert!(matches!(take(&mut rest), Frame::Failure(Refusal { code: 12, .. })));
        assert_eq!((take(&mut rest), rest.len()), (Frame::Incomplete, 5));
        assert_eq!(take(&mut &b"HTTP/1.1 400"[..]), Frame::Foreign);
    }
}
