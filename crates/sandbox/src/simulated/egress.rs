//! The other end of every connection that the API server opens into the cluster.
//!
//! The addresses of nodes, pods and Services are made up, and could be someone else's on the real
//! network. So the API server tunnels to this socket instead, which plays the kubelet's log
//! endpoint and any extension API server.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::Acceptor;

use super::Simulation;
use crate::control_plane::Authority;

pub(super) async fn serve(
    simulation: Arc<Simulation>,
    listener: UnixListener,
    authority: Arc<Authority>,
) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (simulation, authority) = (Arc::clone(&simulation), Arc::clone(&authority));
        tokio::spawn(async move {
            if let Err(cause) = tunnel(&simulation, stream, &authority).await {
                tracing::debug!("sandbox: a connection into the cluster failed: {cause}");
            }
        });
    }
}

async fn tunnel(
    simulation: &Simulation,
    mut stream: UnixStream,
    authority: &Authority,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut connect = Vec::new();
    while !connect.ends_with(b"\r\n\r\n") {
        connect.push(stream.read_u8().await?);
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let (certificate, key) =
        authority.server(handshake.client_hello().server_name().unwrap_or("kubelet"))?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key)?;
    let stream = TokioIo::new(handshake.into_stream(Arc::new(config)).await?);
    let service = hyper::service::service_fn(|request: http::Request<_>| {
        let (status, content_type, body) = answer(simulation, request.uri());
        let mut response = Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        response.headers_mut().insert(
            http::header::CONTENT_TYPE,
            http::HeaderValue::from_static(content_type),
        );
        std::future::ready(Ok::<_, Infallible>(response))
    });
    Ok(hyper::server::conn::http1::Builder::new()
        .serve_connection(stream, service)
        .await?)
}

fn answer(simulation: &Simulation, uri: &Uri) -> (StatusCode, &'static str, String) {
    const JSON: &str = "application/json";
    const TEXT: &str = "text/plain";
    match uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
        ["containerLogs", namespace, pod, container] => {
            match simulation.logs.lock().get(&(namespace.into(), pod.into())) {
                Some(log) => (
                    StatusCode::OK,
                    TEXT,
                    tail(log, uri.query().unwrap_or_default()),
                ),
                None => (
                    StatusCode::BAD_REQUEST,
                    TEXT,
                    format!("container {container:?} in pod {pod:?} is waiting to start"),
                ),
            }
        }
        ["apis", group, version] => {
            let no_resources = json!({
                "apiVersion": "v1",
                "kind": "APIResourceList",
                "groupVersion": format!("{group}/{version}"),
                "resources": [],
            });
            (StatusCode::OK, JSON, no_resources.to_string())
        }
        _ => {
            let refusal = json!({
                "apiVersion": "v1",
                "kind": "Status",
                "status": "Failure",
                "code": 404,
                "message": "no container runs in the sandbox: its machines are simulated",
            });
            (StatusCode::NOT_FOUND, JSON, refusal.to_string())
        }
    }
}

fn tail(log: &str, query: &str) -> String {
    let wanted = query
        .split('&')
        .find_map(|pair| pair.strip_prefix("tailLines=")?.parse().ok());
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    lines[lines.len().saturating_sub(wanted.unwrap_or(usize::MAX))..].concat()
}
