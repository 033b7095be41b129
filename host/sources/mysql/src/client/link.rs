//! A connection that's made again when it's lost, always to the same server.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use inlet_core::{Backoff, Error, ErrorKind, Result, Within};

use super::Connection;
use super::tls::Tls;

pub const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(250), factor: 3.0, longest: Duration::from_secs(10) };

/// Has no `Debug`, because it holds the password.
#[derive(Clone)]
pub struct Login {
    pub hostname: String,
    pub port: u16,
    pub username: String,
    pub password: String,
    pub connect_timeout: Duration,
    pub max_retries: u32,
    pub tls: Option<Tls>,
}

impl Login {
    /// How long the server may say nothing. It sends the binlog's heartbeat every second.
    pub fn silence(&self) -> Duration {
        self.connect_timeout.max(Duration::from_secs(3))
    }
}

pub struct Link {
    login: Arc<Login>,
    /// That of the first server that we reached. Positions in its binlog mean nothing on another.
    server_uuid: Arc<OnceLock<String>>,
    connection: Option<Connection>,
}

impl Link {
    pub fn new(login: Login) -> Self {
        Self { login: Arc::new(login), server_uuid: Arc::default(), connection: None }
    }

    /// Another link to the same server. It connects when it's first used.
    pub fn sibling(&self) -> Self {
        Self { login: self.login.clone(), server_uuid: self.server_uuid.clone(), connection: None }
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// What tells the server from every other, once we've reached it.
    pub fn server_uuid(&self) -> Option<&String> {
        self.server_uuid.get()
    }

    /// `work` is run again after a passing failure, so it must have no effect but its result.
    pub fn run<T>(&mut self, mut work: impl FnMut(&mut Connection) -> Result<T>) -> Result<T> {
        let mut kept = self.connection.take();
        let (result, connection) = self.retry(|| {
            let mut connection = kept.take().map_or_else(|| self.connect(), Ok)?;
            Ok((work(&mut connection)?, connection))
        })?;
        self.connection = Some(connection);
        Ok(result)
    }

    /// Like `run`, for work that keeps its connection.
    pub fn run_detached<T>(&self, mut work: impl FnMut(Connection) -> Result<T>) -> Result<T> {
        self.retry(|| work(self.connect()?))
    }

    /// Like `run_detached`, without trying again.
    pub fn once<T>(&self, work: impl FnOnce(Connection) -> Result<T>) -> Result<T> {
        self.connect().and_then(work).within(|| self.place())
    }

    fn place(&self) -> String {
        format!("MySQL at {}:{}", self.login.hostname, self.login.port)
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.login)?;
        let row = connection.query_row(match connection.flavor.is_mariadb {
            true => "SELECT CONCAT('mariadb-', @@server_id)",
            false => "SELECT @@server_uuid",
        })?;
        if self.server_uuid.get_or_init(|| row.text(0).to_owned()) != row.text(0) {
            return Err(Error::fatal("another server has taken this address")
                .with_fix("run again: a pipeline on GTIDs goes on from the new server")
                .with_kind(ErrorKind::Interrupted));
        }
        Ok(connection)
    }

    fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = 0;
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::Transient && retries < self.login.max_retries => {
                    // At the start, one clear error says it all.
                    if self.server_uuid.get().is_some() {
                        tracing::warn!("{}: {error}; trying again", self.place());
                    }
                    std::thread::sleep(BACKOFF.pause(retries));
                    retries += 1;
                }
                result => return result.within(|| self.place()),
            }
        }
    }
}
