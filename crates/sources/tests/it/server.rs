//! A web server on loopback that can misbehave, and a chart repository on top of it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// `ann:open-sesame`, as a header.
pub(crate) const BASIC: &str = "Basic YW5uOm9wZW4tc2VzYW1l";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) target: String,
    pub(crate) headers: BTreeMap<String, String>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// The bytes of a whole response.
pub(crate) fn response(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let length = body.as_ref().len();
    let head = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n"
    );
    [head.as_bytes(), body.as_ref()].concat()
}

/// The file under `root` that a request names.
pub(crate) fn file(root: &Path, request: &Request) -> Vec<u8> {
    let name = request
        .target
        .split('?')
        .next()
        .unwrap()
        .rsplit('/')
        .next()
        .unwrap();
    std::fs::read(root.join(name))
        .map_or_else(|_| response(404, &[], ""), |body| response(200, &[], body))
}

type Handler = Arc<dyn Fn(&Request) -> Vec<u8> + Send + Sync>;

pub(crate) struct Server {
    pub(crate) url: String,
    handler: Arc<Mutex<Handler>>,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// It runs until the tests end. A form's fields count as the header `body`.
    pub(crate) fn new(handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self {
            url,
            handler: Arc::new(Mutex::new(Arc::new(handler))),
            seen: Arc::default(),
        };
        let (handler, seen) = (Arc::clone(&server.handler), Arc::clone(&server.seen));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (handler, seen) = (Arc::clone(&handler.lock().unwrap()), Arc::clone(&seen));
                std::thread::spawn(move || {
                    let answer = read(&stream).map_or_else(
                        || response(400, &[], ""),
                        |request| {
                            seen.lock().unwrap().push(request.clone());
                            handler(&request)
                        },
                    );
                    stream.write_all(&answer)
                });
            }
        });
        server
    }

    pub(crate) fn answer_with(
        &self,
        handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) {
        *self.handler.lock().unwrap() = Arc::new(handler);
    }

    /// The requests since the last call.
    pub(crate) fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    /// Their targets, sorted.
    pub(crate) fn take_targets(&self) -> Vec<String> {
        let mut targets: Vec<_> = self
            .take()
            .into_iter()
            .map(|request| request.target)
            .collect();
        targets.sort();
        targets
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    // A TLS handshake starts with a byte that is no letter.
    reader
        .fill_buf()
        .ok()?
        .first()
        .filter(|byte| byte.is_ascii_alphabetic())?;
    let mut lines = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| {
        line.split_once(": ")
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let mut headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    reader
        .take(length)
        .read_to_string(headers.entry("body".to_owned()).or_default())
        .ok()?;
    Some(Request { target, headers })
}

/// Charts that helm has packaged and indexed, behind a [`Server`].
pub(crate) struct ChartRepository {
    pub(crate) server: Server,
    pub(crate) root: PathBuf,
    work: tempfile::TempDir,
}

impl ChartRepository {
    /// Each chart is `name-version`, split at the first dash, and renders one `ConfigMap` with that text.
    pub(crate) fn new(charts: &[&str]) -> Self {
        let work = tempfile::tempdir().unwrap();
        let root = work.path().join("site");
        std::fs::create_dir(&root).unwrap();
        let repository = Self {
            server: Server::new(|_| Vec::new()),
            root,
            work,
        };
        repository.open();
        repository.publish(charts);
        repository
    }

    pub(crate) fn open(&self) {
        let root = self.root.clone();
        self.server.answer_with(move |request| file(&root, request));
    }

    /// Lets in only `ann`, with the password `open-sesame`.
    pub(crate) fn require_password(&self) {
        let root = self.root.clone();
        self.server
            .answer_with(move |request| match request.header("authorization") {
                Some(BASIC) => file(&root, request),
                _ => response(401, &[], ""),
            });
    }

    pub(crate) fn publish(&self, charts: &[&str]) {
        let helm = || {
            let mut helm = Command::new("helm");
            helm.env_clear()
                .env("PATH", std::env::var_os("PATH").unwrap())
                .env("HOME", self.work.path());
            helm.current_dir(&self.root);
            helm
        };
        let write = |chart: &&str| {
            let (name, version) = chart.split_once('-').unwrap();
            let folder = self.work.path().join(chart);
            std::fs::create_dir_all(folder.join("templates")).unwrap();
            std::fs::write(
                folder.join("Chart.yaml"),
                format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
            )
            .unwrap();
            let template = format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{{{ .Release.Name }}}}-{{{{ .Chart.Name }}}}\n\
                 data:\n  chart: {chart}\n  values: {{{{ toJson .Values | quote }}}}\n"
            );
            std::fs::write(folder.join("templates/all.yaml"), template).unwrap();
            folder
        };
        for output in [
            helm()
                .arg("package")
                .args(charts.iter().map(write))
                .output(),
            helm().args(["repo", "index", "."]).output(),
        ] {
            let output = output.expect("helm is on PATH");
            assert!(output.status.success(), "{output:?}");
        }
    }
}
