//! Fluss's RPC: framed protobuf messages over TCP.

mod frame;
mod link;
pub mod messages;
mod proto;
pub mod refusal;

use std::fmt::{self, Display, Formatter};

pub use frame::Api;
pub use link::{Link, wait};
pub use proto::{Message, Writer};
pub use refusal::Refusal;

/// A response's body, or the server's error.
pub type Answer = Result<Vec<u8>, Refusal>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Display for Address {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}
