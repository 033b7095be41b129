//! All that a guest can reach: its batch, the log, a bounded memory, and a WASI that grants nothing.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use inlet_core::ChangeBatch;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime::ResourceLimiter;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::inlet::plugin::{log, types};
use crate::lower;

const MAX_LINE_BYTES: usize = 1000;
const MAX_LINES_IN_A_CALL: u64 = 100;
const MAX_HANDLES: usize = 10_000;

pub struct GuestState {
    name: String,
    wasi: WasiCtx,
    pub resources: ResourceTable,
    pub memory: MemoryLimit,
    printed: Printed,
    lines_logged: u64,
}

impl GuestState {
    pub fn new(name: &str, memory: usize) -> Self {
        let printed = Printed::default();
        let wasi = WasiCtx::builder()
            .stdout(printed.clone())
            .stderr(printed.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .build();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        Self {
            name: name.to_owned(),
            wasi,
            resources,
            memory: MemoryLimit { left: memory, was_exceeded: false },
            printed,
            lines_logged: 0,
        }
    }

    /// Gives the end of what the guest printed during the call.
    pub fn end_call(&mut self) -> String {
        if let hidden @ 1.. = std::mem::take(&mut self.lines_logged).saturating_sub(MAX_LINES_IN_A_CALL) {
            tracing::warn!("plugin `{}` logged {hidden} more lines in one call", self.name);
        }
        one_line(&String::from_utf8_lossy(&Vec::from(std::mem::take(&mut *self.printed.0.lock()))))
    }
}

/// A guest's text, cut short, and unable to forge log lines or steer the terminal.
pub fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LINE_BYTES)].replace(char::is_control, " ").trim().to_owned()
}

impl WasiView for GuestState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl log::Host for GuestState {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        self.lines_logged += 1;
        match level {
            _ if self.lines_logged > MAX_LINES_IN_A_CALL => {}
            log::Level::Info => tracing::info!("plugin `{}`: {}", self.name, one_line(&message)),
            log::Level::Warning => tracing::warn!("plugin `{}`: {}", self.name, one_line(&message)),
        }
        Ok(())
    }
}

impl types::Host for GuestState {}

impl types::HostBatch for GuestState {
    fn table(&mut self, batch: Resource<ChangeBatch>) -> wasmtime::Result<types::Table> {
        Ok(lower::table(&self.resources.get(&batch)?.table))
    }

    fn row_count(&mut self, batch: Resource<ChangeBatch>) -> wasmtime::Result<u32> {
        Ok(self.resources.get(&batch)?.len() as u32)
    }

    fn kinds(&mut self, batch: Resource<ChangeBatch>) -> wasmtime::Result<Vec<u8>> {
        Ok(self.resources.get(&batch)?.kinds.iter().map(|&kind| kind as u8).collect())
    }

    fn column(&mut self, batch: Resource<ChangeBatch>, index: u32) -> wasmtime::Result<types::ColumnData> {
        let column = self.resources.get(&batch)?.columns.get(index as usize);
        column
            .map(|column| lower::column(column.as_ref()))
            .ok_or_else(|| wasmtime::format_err!("it asked for column {index}, which the table doesn't have"))
    }

    /// A guest only ever borrows a batch.
    fn drop(&mut self, _: Resource<ChangeBatch>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// One allowance for all of an instance's memories and tables.
pub struct MemoryLimit {
    left: usize,
    pub was_exceeded: bool,
}

impl MemoryLimit {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.was_exceeded |= bytes > self.left;
        self.left = self.left.checked_sub(bytes).ok_or_else(|| wasmtime::format_err!("out of memory"))?;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take((desired - current).saturating_mul(size_of::<usize>()))
    }
}

/// The last bytes of the guest's standard output and error: that's where a panic leaves its message.
#[derive(Clone, Default)]
struct Printed(Arc<Mutex<VecDeque<u8>>>);

impl IsTerminal for Printed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printed {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for Printed {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(MAX_LINE_BYTES)..]);
        let excess = kept.len().saturating_sub(MAX_LINE_BYTES);
        kept.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
