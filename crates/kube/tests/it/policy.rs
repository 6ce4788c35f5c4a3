//! Deadlines, retries, interruption and paging.

use std::io::Write;
use std::time::{Duration, Instant};

use davit_kube::{CancellationToken, Client, ErrorKind, Timers};
use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::setup::Setup;

const HOUR: Duration = Duration::from_hours(1);

fn client_with(server: &Server, timers: Timers) -> (Setup, Client) {
    let setup = Setup::usual(server);
    let client = setup.client().with_timers(timers);
    (setup, client)
}

#[tokio::test]
async fn passing_failures_are_tried_again_and_lasting_ones_are_not() {
    for reply in [
        Reply::Hangup,
        Reply::status(429, "slow down"),
        Reply::status(503, "restarting"),
    ] {
        let server = Server::replying([reply]).await;
        Setup::usual(&server).ask().await.unwrap();
        assert_eq!(server.take().len(), 2);
    }
    for (code, kind) in [
        (403, ErrorKind::Forbidden),
        (404, ErrorKind::NotFound),
        (409, ErrorKind::Conflict),
        (422, ErrorKind::Invalid),
    ] {
        let server = Server::replying([Reply::status(code, "no")]).await;
        let error = Setup::usual(&server).ask().await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_eq!(
            error.to_string(),
            format!("no (kube context `prod` at {})", server.url())
        );
    }
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let server =
        Server::replying([Reply::status(429, "slow down").with_header("retry-after", "1")]).await;
    let started = Instant::now();
    Setup::usual(&server).ask().await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn retries_end_with_their_budget_and_a_single_try_has_none() {
    let server = Server::start(|_| Reply::status(503, "still down")).await;
    let (_setup, client) = client_with(
        &server,
        Timers {
            retries: Duration::from_millis(300),
            pause: Duration::from_millis(1),
            ..Timers::default()
        },
    );
    assert_eq!(
        client.get::<Value>("/version").await.unwrap_err().message(),
        "still down"
    );
    server.take();
    client
        .once(HOUR)
        .get::<Value>("/version")
        .await
        .unwrap_err();
    assert_eq!(server.take().len(), 1);
}

#[tokio::test]
async fn an_object_without_a_name_is_never_created_twice() {
    let generated = json!({"metadata": {"generateName": "a-"}});
    for (object, reply, requests) in [
        (&generated, Reply::Hangup, 1),
        (&generated, Reply::status(500, "timed out"), 1),
        (&generated, Reply::status(429, "slow down"), 2),
        (&json!({"metadata": {"name": "a"}}), Reply::Hangup, 2),
    ] {
        let server = Server::replying([reply]).await;
        let setup = Setup::usual(&server);
        let created = setup.client().create("/api/v1/nodes", object).await;
        assert_eq!(
            (created.is_ok(), server.take().len()),
            (requests == 2, requests)
        );
    }
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_once_for_all_requests() {
    let usual = Timers::default();
    assert!(usual.first_retries + usual.first_silence < Duration::from_secs(30));

    let server = Server::start(|_| Reply::Silence).await;
    let brief = Duration::from_millis(200);
    let (_setup, client) = client_with(
        &server,
        Timers {
            first_silence: brief,
            first_retries: brief,
            ..usual
        },
    );
    let expected = format!(
        "cannot reach kube context `prod` at {}: no answer in 0.2 s",
        server.url()
    );
    assert_eq!(
        client
            .get::<Value>("/version")
            .await
            .unwrap_err()
            .to_string(),
        expected
    );
    let patient = client.with_timers(Timers {
        first_silence: HOUR,
        ..usual
    });
    assert_eq!(patient.discovery().await.unwrap_err().to_string(), expected);
}

#[tokio::test]
async fn a_connection_that_falls_silent_is_replaced() {
    let server = Server::replying([Reply::ok(), Reply::Silence]).await;
    let (_setup, client) = client_with(
        &server,
        Timers {
            silence: Duration::from_millis(200),
            ..Timers::default()
        },
    );
    for _ in 0..2 {
        client.get::<Value>("/version").await.unwrap();
    }
    assert!(server.take().len() >= 3);
}

#[tokio::test]
async fn an_interruption_ends_a_wait_and_a_pause_but_lets_a_working_server_answer() {
    let endless = Timers {
        silence: HOUR,
        retries: HOUR * 9,
        first_silence: HOUR,
        first_retries: HOUR * 9,
        pause: HOUR,
        grace: HOUR,
    };
    for (reply, grace, expected) in [
        (Reply::Silence, Duration::ZERO, Some(ErrorKind::Interrupted)),
        (
            Reply::status(503, "down"),
            HOUR,
            Some(ErrorKind::Unavailable),
        ),
        (Reply::ok(), HOUR, None),
    ] {
        let interruption = CancellationToken::new();
        let (trigger, mut reply) = (interruption.clone(), Some(reply));
        let server = Server::start(move |_| {
            trigger.cancel();
            reply.take().unwrap()
        })
        .await;
        let (_setup, client) = client_with(&server, Timers { grace, ..endless });
        let result = client
            .interrupted_by(interruption)
            .get::<Value>("/version")
            .await;
        assert_eq!(result.err().map(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn a_list_that_expires_half_way_starts_again() {
    let page = |items: Value, next: &str| {
        Reply::json(
            200,
            &json!({"metadata": {"continue": next}, "items": items}),
        )
    };
    let server = Server::replying([
        page(json!([1, 2]), "a+b"),
        Reply::status(410, "too old"),
        page(json!([1, 3]), "c"),
        page(json!([4]), ""),
    ])
    .await;
    let setup = Setup::usual(&server);
    let listed: Vec<u32> = setup
        .client()
        .list("/api/v1/pods", &[("limit", "2")])
        .await
        .unwrap();
    assert_eq!(listed, [1, 3, 4]);
    let asked = server.take();
    let queries = Vec::from_iter(
        asked
            .iter()
            .map(|asked| asked.path.split_once('?').unwrap().1),
    );
    assert_eq!(
        queries,
        [
            "limit=2",
            "limit=2&continue=a%2Bb",
            "limit=2",
            "limit=2&continue=c"
        ]
    );
}

#[tokio::test]
async fn a_compressed_answer_is_read_and_a_proxys_page_is_quoted_briefly() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(b"[7]").unwrap();
    let packed = Reply::Answer(http::Response::new(packer.finish().unwrap().into()));
    let page = http::Response::builder()
        .status(403)
        .body("Denied by policy\n<html>".into());
    let server = Server::replying([
        packed.with_header("content-encoding", "gzip"),
        Reply::Answer(page.unwrap()),
    ])
    .await;
    let setup = Setup::usual(&server);
    assert_eq!(setup.ask().await.unwrap(), json!([7]));
    assert_eq!(
        setup.ask().await.unwrap_err().message(),
        "the server answered 403 Forbidden: Denied by policy"
    );
}
