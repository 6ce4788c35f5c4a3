//! A way to the test's API server that can be made to fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use davit_exec::{Command, Daemon};
use rustix::process::Signal;
use serde_json::json;

use super::bed::{Bed, Running, until};

const THROTTLED: &str = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

#[derive(Default)]
pub(super) struct Faults {
    /// So many more requests are answered with 429.
    pub(super) throttle: usize,
    /// After so many more writes, the next one is dropped and the gateway goes down.
    pub(super) writes_left: Option<usize>,
    /// While down, every request is dropped.
    pub(super) is_down: bool,
    /// Whether a dropped request is left unanswered, rather than cut off.
    pub(super) hangs: bool,
    pub(super) dropped: usize,
}

/// Passes plain HTTP on to a `kubectl proxy`, both on loopback.
pub(super) struct Gateway {
    faults: Arc<Mutex<Faults>>,
    _proxy: Daemon,
}

impl Gateway {
    /// Puts a gateway between the bed and the cluster.
    pub(super) fn before(bed: &mut Bed) -> Self {
        let log = std::fs::File::create(bed.folder.path("proxy.log")).unwrap();
        let command = Command::new("kubectl")
            .args(["proxy", "--port=0"])
            .env("KUBECONFIG", &bed.kubeconfig);
        let proxy = command.env("HOME", bed.folder.tmp()).daemon(log).unwrap();
        until("kubectl proxy serves", || {
            bed.folder.read("proxy.log").ends_with('\n')
        });
        let upstream = bed
            .folder
            .read("proxy.log")
            .split_whitespace()
            .last()
            .unwrap()
            .to_owned();
        assert!(upstream.starts_with("127.0.0.1:"), "{upstream}");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "gateway",
            "clusters": [{"name": "gateway", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "users": [{"name": "gateway", "user": {}}],
            "contexts": [{"name": "gateway", "context": {"cluster": "gateway", "user": "gateway"}}],
        });
        bed.kubeconfig = bed
            .folder
            .write("kubeconfig", kubeconfig.to_string())
            .path("kubeconfig");
        let faults = Arc::<Mutex<Faults>>::default();
        let shared = Arc::clone(&faults);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, faults) = (upstream.clone(), Arc::clone(&shared));
                std::thread::spawn(move || relay(client, &upstream, &faults));
            }
        });
        Self {
            faults,
            _proxy: proxy,
        }
    }

    /// Kills the run that `start` starts once it has made so many writes, and waits until its helm has died
    /// too. False if it has ended before that, with success.
    pub(super) fn kill_after(
        &self,
        writes: usize,
        bed: &Bed,
        start: impl FnOnce() -> Running,
    ) -> bool {
        *self.faults() = Faults {
            writes_left: Some(writes),
            hangs: true,
            ..Faults::default()
        };
        let mut davit = start();
        until("the write is reached", || {
            self.faults().is_down || davit.has_ended()
        });
        let is_reached = !davit.has_ended();
        if is_reached {
            davit.signal(Signal::KILL);
            davit.wait();
            until("helm has died too", || !is_helm_running(bed));
        } else {
            davit.wait().exits(0);
        }
        *self.faults() = Faults::default();
        is_reached
    }

    pub(super) fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }
}

fn is_helm_running(bed: &Bed) -> bool {
    let flag = format!("--namespace={}\0", bed.namespace);
    let mut processes = fs_err::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|entry| {
        fs_err::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(&flag))
    })
}

fn relay(mut client: TcpStream, upstream: &str, faults: &Mutex<Faults>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(upstream)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || {
        std::io::copy(&mut answers, &mut back).and_then(|_| back.shutdown(Shutdown::Both))
    });
    let mut buffer = vec![0; 1 << 16];
    // Clients wait for each answer, so a request always begins a read.
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let bytes = &buffer[..length];
        let is_write = ["POST /", "PUT /", "PATCH /", "DELETE /"]
            .iter()
            .any(|start| bytes.starts_with(start.as_bytes()));
        // Renewals come with time, and would shift the count on a slow machine.
        let is_renewal = bytes.starts_with(b"PUT /apis/coordination.k8s.io/");
        let is_dry_run = bytes.windows(10).any(|window| window == b"dryRun=All");
        let mut faults = faults.lock().unwrap();
        if is_write
            && !is_renewal
            && !is_dry_run
            && let Some(left) = faults.writes_left
        {
            (faults.writes_left, faults.is_down) = (left.checked_sub(1), left == 0);
        }
        if faults.is_down {
            faults.dropped += 1;
            if faults.hangs {
                continue;
            }
            break;
        }
        if faults.throttle > 0 && bytes.starts_with(b"GET /") {
            faults.throttle -= 1;
            client.write_all(THROTTLED.as_bytes())?;
            break;
        }
        drop(faults);
        server.write_all(bytes)?;
    }
    server.shutdown(Shutdown::Both)?;
    client.shutdown(Shutdown::Both)
}
