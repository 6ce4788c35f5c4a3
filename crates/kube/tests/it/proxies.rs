//! The way to the cluster through a proxy. The rules of `NO_PROXY` have unit tests.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::server::{CERTIFICATES, HOST, Reply, Server};
use crate::setup::Setup;

/// Takes CONNECT and SOCKS5, and leads every connection to one server.
struct Proxy {
    address: String,
    /// The head of each CONNECT, or `socks`.
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, port) = (listener.local_addr().unwrap().to_string(), server.port);
        let greetings = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&greetings);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let greeting = greet(&mut client).await.unwrap();
                log.lock().push(greeting);
                let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self { address, greetings }
    }
}

async fn greet(client: &mut TcpStream) -> std::io::Result<String> {
    let mut head = vec![client.read_u8().await?];
    if head == [5] {
        let methods = client.read_u8().await?;
        client.read_exact(&mut vec![0; methods.into()]).await?;
        client.write_all(&[5, 0]).await?;
        // A request for a name: five bytes, the name, and the port.
        client.read_exact(&mut [0; 5 + HOST.len() + 2]).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        return Ok("socks".into());
    }
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}

#[tokio::test]
async fn the_proxy_is_the_one_that_helm_takes() {
    let server = Server::with_certificate(&CERTIFICATES.self_signed, |_| Reply::ok()).await;
    let proxy = Proxy::to(&server).await;
    let (address, named) = (&proxy.address, format!("https://{HOST}:{}", server.port));
    let setup = |server_url: &str, proxy_url: &str| {
        let cluster = json!({"server": server_url, "certificate-authority": "own.crt", "proxy-url": proxy_url});
        Setup::new(&server, &cluster, &json!({"token": "good"}))
    };
    let only_variables = setup("", "")
        .with("KUBECONFIG", "missing")
        .with("HELM_KUBEAPISERVER", &named)
        .with("HELM_KUBECAFILE", "own.crt")
        .with("HELM_KUBETOKEN", "good");
    for (setup, greeting) in [
        (setup(&server.url(), "").with("HTTPS_PROXY", address), None),
        (
            setup(&named, "")
                .with("HTTPS_PROXY", address)
                .with("NO_PROXY", "other.test,"),
            Some(HOST),
        ),
        (
            setup(&named, &format!("http://me:p%40ss@{address}")).with("NO_PROXY", "corp.test"),
            Some("Basic bWU6cEBzcw=="),
        ),
        (setup(&named, &format!("socks5://{address}")), Some("socks")),
        (
            only_variables.with("https_proxy", &format!("http://{address}")),
            Some(HOST),
        ),
    ] {
        setup.seen_like_helm(&server).await;
        let greetings = std::mem::take(&mut *proxy.greetings.lock());
        match greeting {
            Some(part) => assert!(
                greetings.len() > 1 && greetings.iter().all(|text| text.contains(part)),
                "{greetings:?}"
            ),
            None => assert_eq!(greetings, [""; 0]),
        }
    }
}
