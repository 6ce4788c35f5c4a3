//! The Lease primitive, on a server that keeps one Lease. Its policies are tested on a real control plane.

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_kube::Client;
use davit_kube::lease::{self, Attempt, Candidate, Held, Lease, LeaseSpec, Loss, Policy, Terms};
use parking_lot::Mutex;
use serde_json::Value;

use crate::server::{Asked, Reply, Server};
use crate::setup::Setup;

struct Named(&'static str, Duration);

impl Policy for Named {
    fn terms(&self) -> Terms {
        Terms {
            duration: self.1,
            renew_every: Duration::from_millis(10),
            retry_every: Duration::from_millis(10),
            request_deadline: Duration::from_secs(60),
            clock_skew: Duration::from_mins(5),
            is_contended: true,
        }
    }

    fn claim(&self, _previous: Option<&Lease>) -> Lease {
        let spec = LeaseSpec {
            holder_identity: Some(self.0.into()),
            acquire_time: Some(lease::now()),
            ..LeaseSpec::default()
        };
        Lease {
            spec: Some(spec),
            ..Lease::default()
        }
    }
}

#[derive(Default)]
struct Store {
    lease: Option<Value>,
    version: u32,
    loses_next_answer: bool,
    is_down: bool,
}

impl Store {
    fn reply(&mut self, asked: &Asked) -> Reply {
        let mut body: Value = serde_json::from_str(&asked.body).unwrap_or_default();
        let is_current = |lease: &Value| {
            ["metadata", "preconditions"]
                .iter()
                .any(|part| body[part]["resourceVersion"] == lease["metadata"]["resourceVersion"])
        };
        match (asked.method.as_str(), &self.lease) {
            _ if self.is_down => return Reply::status(503, "down"),
            ("GET", Some(lease)) => return Reply::json(200, lease),
            ("POST", None) => {}
            (_, None) => return Reply::status(404, "not found"),
            ("PUT", Some(lease)) if is_current(lease) => {}
            ("DELETE", Some(lease)) if is_current(lease) => {
                return Reply::json(200, &self.lease.take().unwrap());
            }
            _ => return Reply::status(409, "conflict"),
        }
        self.version += 1;
        body["metadata"]["resourceVersion"] = self.version.to_string().into();
        let stored = self.lease.insert(body);
        match std::mem::take(&mut self.loses_next_answer) {
            true => Reply::Hangup,
            false => Reply::json(200, stored),
        }
    }
}

async fn cluster() -> (Arc<Mutex<Store>>, Setup, Client) {
    let store = Arc::<Mutex<Store>>::default();
    let served = Arc::clone(&store);
    let setup = Setup::usual(&Server::start(move |asked| served.lock().reply(asked)).await);
    let client = setup.client();
    (store, setup, client)
}

async fn win(client: &Client, name: &'static str, seconds: u64) -> Box<Held> {
    let mut candidate = Candidate::new(
        client,
        "ns",
        "lock",
        Named(name, Duration::from_secs(seconds)),
    );
    loop {
        match candidate.try_acquire().await.unwrap() {
            Attempt::Won(held) => return held,
            Attempt::HeldBy(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

#[tokio::test]
async fn a_write_whose_answer_was_lost_wins_the_lease_and_takes_over_from_nobody() {
    let (store, _setup, client) = cluster().await;
    store.lock().loses_next_answer = true;
    let held = win(&client, "first", 600).await;
    assert!(held.previous.is_none());
    let mut second = Candidate::new(
        &client,
        "ns",
        "lock",
        Named("second", Duration::from_secs(600)),
    );
    assert!(
        matches!(second.try_acquire().await.unwrap(), Attempt::HeldBy(name) if name == "first")
    );
    held.delete().await.unwrap();
    assert!(matches!(
        second.try_acquire().await.unwrap(),
        Attempt::Won(_)
    ));
}

#[tokio::test]
async fn a_lease_that_is_not_renewed_is_taken_after_its_duration_and_its_holder_learns_so() {
    let (store, _setup, client) = cluster().await;
    let mut first = win(&client, "first", 1).await;
    let started = Instant::now();
    let second = win(&client, "second", 600).await;
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(
        lease::holder(second.previous.as_ref().unwrap()),
        Some("first")
    );
    let outcome = first.update(|spec| spec.holder_identity = None).await;
    assert!(matches!(outcome, Err(Loss::Taken(name)) if name == "second"));
    assert!(first.delete().await.is_err() && store.lock().lease.is_some());
}

#[tokio::test]
async fn a_holder_learns_when_its_lease_is_deleted_or_cannot_be_renewed() {
    let (store, _setup, client) = cluster().await;
    let mut held = win(&client, "first", 600).await;
    store.lock().lease = None;
    assert!(matches!(held.keep().await, Loss::Deleted));
    let mut held = win(&client, "first", 1).await;
    store.lock().is_down = true;
    assert!(matches!(held.keep().await, Loss::Lapsed(_)));
}
