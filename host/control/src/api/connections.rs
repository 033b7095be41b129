//! Accepts the control API's connections, so that no client can take the pipeline's descriptors or starve a probe.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub const MAX_CONNECTIONS: usize = 64;
/// Also for the next request on an open connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Whether a connection's request is being worked on. Any other may be closed to make room.
#[derive(Clone, Default)]
pub struct Busy(Arc<Marks>);

#[derive(Default)]
struct Marks {
    is_busy: AtomicBool,
    /// Then it may still be reading an answer.
    has_been_busy: AtomicBool,
}

impl Busy {
    pub fn set(&self, is_busy: bool) {
        self.0.is_busy.store(is_busy, Ordering::Relaxed);
        self.0.has_been_busy.fetch_or(is_busy, Ordering::Relaxed);
    }
}

/// Returns once it's closed, and has given the answers that it owes.
pub async fn serve(socket: TcpListener, routes: Router, mut closed: oneshot::Receiver<()>) {
    let (shutdown, mut open) = (GracefulShutdown::new(), VecDeque::<(JoinHandle<_>, Busy)>::new());
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = &mut closed => break,
        };
        let Ok((stream, caller)) = accepted else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|(task, _)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            let oldest_idle = open.iter().position(|(_, busy)| !busy.0.is_busy.load(Ordering::Relaxed));
            let Some((task, _)) = oldest_idle.and_then(|place| open.remove(place)) else { continue };
            task.abort();
            // Only then is its descriptor free.
            let _ = task.await;
        }
        let (busy, routes) = (Busy::default(), TowerToHyperService::new(routes.clone()));
        let mark = busy.clone();
        let service = service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(ConnectInfo::<SocketAddr>(caller));
            request.extensions_mut().insert(mark.clone());
            routes.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back((tokio::spawn(shutdown.watch(connection)), busy));
    }
    open.iter()
        .filter(|(_, busy)| !busy.0.has_been_busy.load(Ordering::Relaxed))
        .for_each(|(task, _)| task.abort());
    shutdown.shutdown().await;
}
