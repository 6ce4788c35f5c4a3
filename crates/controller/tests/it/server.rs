//! An HTTP server on loopback that records its requests.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub(crate) struct Request {
    /// The request line and the headers.
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Request {
    pub(crate) fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(self.body.as_bytes())
            .into_owned()
            .collect()
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        Some(headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?.1)
    }

    /// As an IAM policy names it, such as `ec2:CreateFleet`.
    pub(crate) fn action(&self) -> String {
        let service = self
            .header("authorization")
            .unwrap()
            .split('/')
            .nth(3)
            .unwrap();
        let action = match self.header("x-amz-target") {
            Some(target) => target.rsplit('.').next().unwrap().to_owned(),
            None if self.head.contains("/access-entries") => "ListAccessEntries".into(),
            None if self.head.starts_with("GET /clusters/") => "DescribeCluster".into(),
            None => self.form().remove("Action").unwrap_or_default(),
        };
        format!("{service}:{action}")
    }

    /// Sends it on, and returns the whole response.
    pub(crate) fn forward(&self, address: &str) -> Vec<u8> {
        let mut stream = TcpStream::connect(address).unwrap();
        let request = format!("{}connection: close\r\n\r\n{}", self.head, self.body);
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        response
    }
}

pub(crate) fn response(status: u16, body: &str) -> Vec<u8> {
    let length = body.len();
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
        .into()
}

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Writes what `answer` returns, and hangs up.
    pub(crate) fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (answer, requests) = (Arc::new(answer), Arc::clone(&server.requests));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (answer, requests) = (Arc::clone(&answer), Arc::clone(&requests));
                std::thread::spawn(move || {
                    let request = read(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    stream.write_all(&answer(&request)).ok()
                });
            }
        });
        server
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = lines
        .take_while(|line| !line.is_empty())
        .map(|line| line + "\r\n");
    let mut request = Request {
        head: head.collect(),
        body: String::new(),
    };
    let length = request
        .header("content-length")
        .map_or(0, |text| text.parse().unwrap());
    reader.take(length).read_to_string(&mut request.body).ok()?;
    (!request.head.is_empty()).then_some(request)
}
