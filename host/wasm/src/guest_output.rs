//! What a guest logs and prints: bounded, tagged, and unable to forge log lines or steer the terminal.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

const MAX_LINE_BYTES: usize = 1000;
const SHOWN_LINES: u64 = 100;

pub fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LINE_BYTES)].replace(char::is_control, " ").trim().to_owned()
}

/// Clones share their counts, which are for one call.
#[derive(Clone)]
pub struct GuestOutput(Arc<Mutex<Counts>>);

struct Counts {
    plugin: String,
    limit: u64,
    logged: u64,
    printed_lines: u64,
    printed_bytes: u64,
    /// The end of its standard output and error: that's where a panic leaves its message.
    tail: VecDeque<u8>,
}

impl GuestOutput {
    pub fn new(plugin: &str, limit: u64) -> Self {
        let counts = Counts {
            plugin: plugin.to_owned(),
            limit,
            logged: 0,
            printed_lines: 0,
            printed_bytes: 0,
            tail: VecDeque::new(),
        };
        Self(Arc::new(Mutex::new(counts)))
    }

    pub fn is_flooded(&self) -> bool {
        let counts = self.0.lock();
        counts.logged + counts.printed_lines.max(counts.printed_bytes / MAX_LINE_BYTES as u64) > counts.limit
    }

    pub fn log(&self, is_warning: bool, message: &str) {
        let mut counts = self.0.lock();
        counts.logged += 1;
        match is_warning {
            _ if counts.logged > SHOWN_LINES => {}
            false => tracing::info!("plugin `{}`: {}", counts.plugin, one_line(message)),
            true => tracing::warn!("plugin `{}`: {}", counts.plugin, one_line(message)),
        }
    }

    /// Gives the end of what the guest printed during the call.
    pub fn end_call(&self) -> String {
        let mut counts = self.0.lock();
        if let hidden @ 1.. = std::mem::take(&mut counts.logged).saturating_sub(SHOWN_LINES) {
            tracing::warn!("plugin `{}` logged {hidden} more lines in one call", counts.plugin);
        }
        (counts.printed_lines, counts.printed_bytes) = (0, 0);
        one_line(&String::from_utf8_lossy(&Vec::from(std::mem::take(&mut counts.tail))))
    }
}

impl IsTerminal for GuestOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestOutput {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for GuestOutput {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut counts = self.0.lock();
        counts.printed_bytes += bytes.len() as u64;
        counts.printed_lines += bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
        counts.tail.extend(&bytes[bytes.len().saturating_sub(MAX_LINE_BYTES)..]);
        let excess = counts.tail.len().saturating_sub(MAX_LINE_BYTES);
        counts.tail.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
