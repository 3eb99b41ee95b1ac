//! HTTP/2 within opened TLS. Each stream is a request, and is judged as any other.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::client::MAX_HEAD_BYTES;
use crate::forward::Session;
use crate::judge::Entrance;
use crate::origin::Connection;
use crate::proxy::Rejection;
use crate::socket::HalfClose;
use crate::{Proxy, Server, lock};

const MAX_STREAMS: u32 = 100;

/// A stream's task ends with the proxy.
#[derive(Clone)]
struct Tasks(Server);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

impl Proxy {
    pub(crate) async fn serve_streams(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Unpin,
        entrance: Entrance,
        origin: Option<Connection>,
    ) {
        let mut server = Builder::new(Tasks(self.server.clone()));
        server
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .auto_date_header(false);
        let kept = Arc::new(Mutex::new(origin));
        let service = service_fn(move |request| {
            let proxy = self.clone();
            let entrance = entrance.clone();
            let kept = kept.clone();
            async move {
                let mut session = Session::with(borrow(&kept));
                let response = proxy.answer(request, &entrance, &HalfClose::default(), &mut session).await;
                if let Some(origin) = session.origin {
                    *lock(&kept) = Some(origin);
                }
                Ok::<_, Infallible>(response.unwrap_or_else(Rejection::into_response))
            }
        });
        // A client that breaks off, or sends nonsense, has had whatever answer hyper could give.
        let _ = server.serve_connection(TokioIo::new(client), service).await;
    }
}

/// An origin that speaks HTTP/2 is shared by the streams. One that does not needs a connection for each.
fn borrow(kept: &Mutex<Option<Connection>>) -> Option<Connection> {
    let mut kept = lock(kept);
    kept.as_ref().and_then(Connection::shared).or_else(|| kept.take_if(|origin| origin.is_idle()))
}
