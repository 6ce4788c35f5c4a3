//! `/metrics`, `/healthz` and `/readyz`.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::{Error, Metrics};

const CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves all three paths on each address, until the result is dropped.
pub(crate) async fn start(
    addresses: impl Iterator<Item = SocketAddr>,
    metrics: &Arc<Metrics>,
) -> Result<JoinSet<()>, Error> {
    let mut servers = JoinSet::new();
    for address in addresses.collect::<BTreeSet<_>>() {
        let listener = bind(address, TcpListener::bind)
            .await
            .map_err(|cause| Error::Listen { address, cause })?;
        servers.spawn(serve(listener, Arc::clone(metrics)));
    }
    Ok(servers)
}

/// `[::]` stands for every address, also on a kernel that has no IPv6.
async fn bind<T, F>(address: SocketAddr, listen: impl Fn(SocketAddr) -> F) -> std::io::Result<T>
where
    F: Future<Output = std::io::Result<T>>,
{
    match listen(address).await {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse =>
        {
            listen((Ipv4Addr::UNSPECIFIED, address.port()).into()).await
        }
        bound => bound,
    }
}

async fn serve(listener: TcpListener, metrics: Arc<Metrics>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let metrics = Arc::clone(&metrics);
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics)))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        connections.spawn(tokio::time::timeout(CONNECTION_TIME, connection));
    }
}

fn respond(path: &str, metrics: &Metrics) -> Response<String> {
    let (status, kind, body) = match path {
        "/metrics" => (StatusCode::OK, OPEN_METRICS, metrics.render()),
        "/readyz" if !metrics.has_started() => (
            StatusCode::SERVICE_UNAVAILABLE,
            "text/plain",
            "starting\n".into(),
        ),
        "/healthz" | "/readyz" => (StatusCode::OK, "text/plain", "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "text/plain", "not found\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is listened on, where every IPv6 address meets this error.
    async fn bound(address: &str, error: ErrorKind) -> Option<String> {
        let listen = |address: SocketAddr| {
            let outcome = address.is_ipv4().then(|| address.to_string());
            std::future::ready(outcome.ok_or(error.into()))
        };
        bind(address.parse().unwrap(), listen).await.ok()
    }

    #[tokio::test]
    async fn only_the_wildcard_falls_back_to_ipv4_and_not_from_a_port_in_use() {
        let fallback = bound("[::]:8080", ErrorKind::Unsupported).await;
        assert_eq!(fallback.as_deref(), Some("0.0.0.0:8080"));
        assert_eq!(bound("[::1]:8080", ErrorKind::Unsupported).await, None);
        assert_eq!(bound("[::]:8080", ErrorKind::AddrInUse).await, None);
    }
}
