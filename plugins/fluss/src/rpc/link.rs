//! A connection to one server, with any number of requests under way.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use inlet_sdk::net::{self, Connection, Interest};
use inlet_sdk::{SinkError, SinkResult};

use super::frame::{self, Frame};
use super::{Address, Answer, Api, Message, Writer};
use crate::options::Client;

/// Version 1 says that the client knows of `table.kv.format-version` 2.
const PUT_KV_VERSION: i16 = 1;

pub struct Link {
    connection: Connection,
    put_kv_version: i16,
    next_id: i32,
    outbox: VecDeque<Vec<u8>>,
    /// Of the outbox's first frame.
    written: usize,
    inbox: Vec<u8>,
    awaited: usize,
    /// The last sign of life, or when the wait for one began.
    heard_at: Instant,
    request_timeout: Duration,
}

impl Link {
    /// Connects, agrees on versions, and logs in.
    pub fn open(address: &Address, client: &Client, deadline: Instant) -> SinkResult<Self> {
        let deadline = deadline.min(Instant::now() + client.connect_timeout);
        let mut link = Self {
            connection: Connection::connect(&address.host, address.port, deadline)?,
            put_kv_version: 0,
            next_id: 0,
            outbox: VecDeque::new(),
            written: 0,
            inbox: Vec::new(),
            awaited: 0,
            heard_at: Instant::now(),
            request_timeout: client.request_timeout,
        };
        let hello = Writer::request(0).bytes(1, &client.id).bytes(2, env!("CARGO_PKG_VERSION"));
        let versions = link.call(Api::Versions, hello, deadline)?;
        let versions =
            versions.map_err(|refusal| refusal.to_error(format!("accept a client at {address}")))?;
        for api in Message::parse(&versions)?.messages(1)? {
            if api.int::<i32>(1)? == Api::PutKv as i32 {
                link.put_kv_version = PUT_KV_VERSION.min(api.int(3)?);
            }
        }
        if let Some(login) = &client.login {
            let token = format!("\0{}\0{}", login.user, login.password);
            let answer =
                link.call(Api::Authenticate, Writer::request(0).bytes(1, "PLAIN").bytes(2, token), deadline)?;
            answer.map_err(|refusal| refusal.to_error(format!("accept the login at {address}")))?;
        }
        Ok(link)
    }

    /// Queues a request for `exchange`, and gives its id.
    pub fn send(&mut self, api: Api, request: Writer) -> i32 {
        if self.awaited == 0 {
            self.heard_at = Instant::now();
        }
        self.awaited += 1;
        self.next_id = self.next_id.checked_add(1).unwrap_or(0);
        let version = if api == Api::PutKv { self.put_kv_version } else { 0 };
        self.outbox.push_back(frame::seal(request, api, version, self.next_id));
        self.next_id
    }

    /// Writes and reads what it can without waiting. Answers that came before a fault still count.
    pub fn exchange(&mut self, answers: &mut Vec<(i32, Answer)>) -> SinkResult<()> {
        self.read(answers)?;
        self.write()?;
        if self.gives_up_at().is_some_and(|limit| Instant::now() >= limit) {
            let (peer, timeout) = (self.connection.peer(), self.request_timeout);
            return Err(SinkError::retry(format!(
                "the Fluss server at {peer} has been silent for {timeout:?}"
            )));
        }
        Ok(())
    }

    pub fn write(&mut self) -> SinkResult<()> {
        while let Some(frame) = self.outbox.front() {
            let size = self.connection.write(&frame[self.written..])?;
            if size == 0 {
                break;
            }
            // The server can't answer what it has only now been sent.
            if self.outbox.len() == self.awaited {
                self.heard_at = Instant::now();
            }
            self.written += size;
            if self.written == frame.len() {
                self.outbox.pop_front();
                self.written = 0;
            }
        }
        Ok(())
    }

    fn read(&mut self, answers: &mut Vec<(i32, Answer)>) -> SinkResult<()> {
        while self.connection.read(&mut self.inbox)? > 0 {
            self.heard_at = Instant::now();
            let (mut rest, peer) = (&self.inbox[..], self.connection.peer());
            loop {
                match frame::take(&mut rest) {
                    Frame::Incomplete => break,
                    Frame::Response(id, answer) if self.awaited > 0 => {
                        self.awaited -= 1;
                        answers.push((id, answer));
                    }
                    Frame::Failure(refusal) => {
                        return Err(SinkError::retry(refusal.to_error(format!("serve a request at {peer}"))));
                    }
                    Frame::Foreign | Frame::Response(..) => {
                        return Err(SinkError::fatal(format!(
                            "{peer} doesn't answer as a Fluss server does"
                        ))
                        .with_fix("check `bootstrap.servers`"));
                    }
                }
            }
            self.inbox.drain(..self.inbox.len() - rest.len());
            if self.awaited == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Sends the only request, and waits for its answer.
    pub fn call(&mut self, api: Api, request: Writer, deadline: Instant) -> SinkResult<Answer> {
        self.send(api, request);
        self.write()?;
        let mut answers = Vec::new();
        while Instant::now() < deadline {
            wait([&*self], deadline);
            self.exchange(&mut answers)?;
            if let Some((_, answer)) = answers.pop() {
                return Ok(answer);
            }
        }
        Err(SinkError::retry(format!("the Fluss server at {} didn't answer in time", self.connection.peer())))
    }

    fn gives_up_at(&self) -> Option<Instant> {
        (self.awaited > 0).then(|| self.heard_at + self.request_timeout)
    }
}

/// Waits until `exchange` has something to do on one of the links, or until the deadline.
pub fn wait<'a>(links: impl IntoIterator<Item = &'a Link>, mut deadline: Instant) {
    let mut interests = Vec::new();
    for link in links {
        let Some(limit) = link.gives_up_at() else { continue };
        deadline = deadline.min(limit);
        interests.push((
            &link.connection,
            if link.outbox.is_empty() { Interest::Read } else { Interest::ReadOrWrite },
        ));
    }
    net::wait(&interests, deadline);
}
