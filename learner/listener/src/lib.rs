//! Serves a router over HTTP/1.1, so that slow or silent clients cannot use up the learner's file descriptors.
//!
//! Internal to Trimtab; not a stable API.

use axum::{Router, body::Body, extract::Request, serve::Listener};
use futures::{TryStreamExt, stream};
use hyper::{
    body::{Body as _, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinHandle,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

const MAX_HEAD: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For the TLS handshake, for the whole head of the next request, and for each piece of a body.
    pub timeout: Duration,
}

impl Default for Limits {
    /// Three listeners stay well under the 1,024 file descriptors that a process usually has.
    fn default() -> Self {
        Self { connections: 128, timeout: Duration::from_secs(20) }
    }
}

struct Connection {
    task: JoinHandle<()>,
    /// A whole request has come, and its answer is being worked out.
    busy: Arc<AtomicBool>,
}

/// Serves until the runtime ends. A new connection is always let in, so that a probe gets its answer.
pub async fn serve(mut listener: TcpListener, tls: Option<Arc<ServerConfig>>, router: Router, limits: Limits) {
    let mut open: Vec<Connection> = Vec::new();
    loop {
        // Unlike the listener's own method, this one waits and tries again after an error.
        let (socket, _) = Listener::accept(&mut listener).await;

        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= limits.connections {
            let oldest_idle = open.iter().position(|connection| !connection.busy.load(Relaxed));
            let task = open.remove(oldest_idle.unwrap_or(0)).task;
            task.abort();
            // Its socket is closed only when the task has ended.
            drop(task.await);
        }

        let busy = Arc::new(AtomicBool::new(false));
        let handler = Handler { router: router.clone(), busy: busy.clone(), timeout: limits.timeout };
        let tls = tls.clone().map(TlsAcceptor::from);
        let task = tokio::spawn(async move {
            let Some(tls) = tls else { return handler.serve(socket).await };
            if let Ok(Ok(stream)) = timeout(limits.timeout, tls.accept(socket)).await {
                handler.serve(stream).await;
            }
        });
        open.push(Connection { task, busy });
    }
}

/// Answers the requests of one connection.
struct Handler {
    router: Router,
    busy: Arc<AtomicBool>,
    timeout: Duration,
}

impl Handler {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request: Request<Incoming>| async {
            let response = router.call(request.map(|body| self.watch(body))).await;
            self.busy.store(false, Relaxed);
            response
        });

        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.timeout).max_buf_size(MAX_HEAD);
        // An error here is the client's, and concerns no other.
        drop(http.serve_connection(TokioIo::new(stream), service).await);
    }

    /// The same body, which fails if it stalls and marks the connection as busy when it ends.
    fn watch(&self, body: Incoming) -> Body {
        if body.is_end_stream() {
            self.busy.store(true, Relaxed);
            return Body::empty();
        }

        let limit = self.timeout;
        let start = (Body::new(body).into_data_stream(), self.busy.clone());
        Body::from_stream(stream::try_unfold(start, move |(mut pieces, busy)| async move {
            let piece = timeout(limit, pieces.try_next()).await.map_err(axum::Error::new)??;
            busy.store(piece.is_none(), Relaxed);
            Ok::<_, axum::Error>(piece.map(|piece| (piece, (pieces, busy))))
        }))
    }
}
