//! The commands of the files in `integrations/`, run as their hosts would run them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use davit_gocompat::yaml::{self, Dialect};
use serde_json::{Value, json};

use super::{assert_has, commit, project};
use crate::support::{DAVIT, Folder, Ran, repository};

fn read(name: &str) -> Value {
    let text = std::fs::read_to_string(repository(&format!("integrations/{name}"))).unwrap();
    json!(yaml::parse(&text, Dialect::Kubernetes).unwrap())
}

fn words(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

/// A command that finds our davit on its `PATH`.
fn with_davit(folder: &Folder, words: &[&str]) -> Command {
    let mut command = folder.command(words[0], &words[1..]);
    let programs = Path::new(DAVIT).parent().unwrap().display();
    command.env(
        "PATH",
        format!("{programs}:{}", std::env::var("PATH").unwrap()),
    );
    command
}

/// Stands in for GitHub's comments on pull request 7. Only the token `writer` may write.
fn serve_comments(comments: Arc<Mutex<Vec<Value>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> = reader
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let body: Value =
                serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
            let request: Vec<_> = head[0].split(' ').collect();
            let mut comments = comments.lock().unwrap();
            let (status, answer) = match (
                request[0],
                request[1]
                    .strip_prefix("/repos/shop/deploy/issues/")
                    .unwrap(),
            ) {
                ("GET", path) => {
                    let page: usize = path
                        .strip_prefix("7/comments?per_page=100&page=")
                        .unwrap()
                        .parse()
                        .unwrap();
                    (
                        200,
                        json!(comments.chunks(100).nth(page - 1).unwrap_or_default()),
                    )
                }
                _ if !head.contains(&"Authorization: Bearer writer".to_owned()) => (403, json!({})),
                ("POST", "7/comments") => {
                    let id = comments.len();
                    comments.push(json!({"id": id, "user": {"type": "Bot"}, "body": body["body"]}));
                    (201, json!({}))
                }
                ("PATCH", path) => {
                    comments[path
                        .strip_prefix("comments/")
                        .unwrap()
                        .parse::<usize>()
                        .unwrap()]["body"] = body["body"].clone();
                    (200, json!({}))
                }
                _ => (404, json!({})),
            };
            write!(stream, "HTTP/1.0 {status} X\r\n\r\n{answer}").unwrap();
        }
    });
    address
}

#[test]
fn the_github_action_keeps_one_comment_up_to_date() {
    let stranger = |id| json!({"id": id, "user": {"type": "User"}, "author_association": "NONE", "body": "<!-- davit review -->\n"});
    let comments = Arc::new(Mutex::new((0..120).map(stranger).collect()));
    let (api, action, folder) = (
        serve_comments(Arc::clone(&comments)),
        read("github/action.yml"),
        project(),
    );
    commit(&folder);
    let run = |greeting: &str, token: &str| {
        folder.write("values.yaml", format!("greeting: {greeting}"));
        let mut printed = String::new();
        for step in action["runs"]["steps"].as_array().unwrap() {
            let mut command = with_davit(
                &folder,
                &[
                    "bash",
                    "-eo",
                    "pipefail",
                    "-c",
                    step["run"].as_str().unwrap(),
                ],
            );
            for (name, expression) in step["env"].as_object().unwrap() {
                let value = match expression
                    .as_str()
                    .unwrap()
                    .trim_matches(['$', '{', '}', ' '])
                {
                    "inputs.base" => "main",
                    "inputs.untrusted" => "true",
                    "inputs.token" => token,
                    "github.event.pull_request.number" => "7",
                    other => action["inputs"][other.strip_prefix("inputs.").unwrap()]["default"]
                        .as_str()
                        .unwrap(),
                };
                command.env(name, value);
            }
            command
                .env("GITHUB_API_URL", &api)
                .env("GITHUB_REPOSITORY", "shop/deploy")
                .env("RUNNER_TEMP", folder.tmp());
            command
                .env("GITHUB_ACTION_PATH", repository("integrations/github"))
                .env("GITHUB_STEP_SUMMARY", folder.path("../summary"));
            printed += &Ran::of(&mut command).exits(0).stdout;
        }
        printed
    };
    run("first", "writer");
    run("second", "writer");
    assert_has(
        &run("third", "reader"),
        &["::warning::This token may not comment"],
    );
    let comments = comments.lock().unwrap();
    assert_eq!((comments.len(), &comments[0]), (121, &stranger(0)));
    assert_has(
        comments[120]["body"].as_str().unwrap(),
        &[
            "<!-- davit review -->\n### 1 of 1 release changes",
            "value: second",
        ],
    );
    assert_has(&folder.read("../summary"), &["value: third"]);
}

#[test]
fn the_gitlab_job_writes_the_review_and_does_not_trust_a_fork() {
    let (job, folder) = (read("gitlab/review.yml"), project());
    commit(&folder);
    folder.write(
        "helmfile.yaml",
        folder
            .read("helmfile.yaml")
            .replace("values.yaml", "values.gotmpl"),
    );
    folder.write(
        "values.gotmpl",
        r#"greeting: {{ env "WORD" | default "unread" }}"#,
    );
    for (source, word) in [("1", "value: known"), ("2", "value: unread")] {
        let mut command = with_davit(
            &folder,
            &[
                "sh",
                "-ec",
                &words(&job["davit-review"]["script"]).join("\n"),
            ],
        );
        command
            .env("CI_MERGE_REQUEST_DIFF_BASE_SHA", "main")
            .env("WORD", "known");
        command
            .env("CI_MERGE_REQUEST_PROJECT_ID", "1")
            .env("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", source);
        assert_has(&Ran::of(&mut command).exits(0).stdout, &[word]);
        assert_has(&folder.read("review.md"), &["### ", word]);
    }
}

#[test]
fn the_argo_cd_plugin_finds_a_helmfile_and_renders_it_for_the_cluster() {
    let (plugin, folder) = (read("argocd/plugin.yaml"), Folder::new());
    let discover = || {
        Ran::of(&mut with_davit(
            &folder,
            &words(&plugin["spec"]["discover"]["find"]["command"]),
        ))
        .exits(0)
        .stdout
    };
    assert_eq!(discover(), "");
    let template = r#"{kind: A, metadata: {name: {{ .Release.Name }} }, has: {{ .Capabilities.APIVersions.Has "b.io/v1" }}, minor: {{ .Capabilities.KubeVersion.Minor }} }"#;
    folder
        .chart("c", template)
        .write("c/crds/a.yaml", "kind: CustomResourceDefinition");
    folder.write("helmfile.yaml", "environments: {live: {}}\n---\nreleases: [{name: one, chart: ./c}, {name: two, chart: ./c}]");
    assert_eq!(discover(), "helmfile.yaml\n");
    let generate = &plugin["spec"]["generate"];
    let mut command = with_davit(
        &folder,
        &[words(&generate["command"]), words(&generate["args"])].concat(),
    );
    command.envs([
        ("ARGOCD_ENV_ENVIRONMENT", "live"),
        ("ARGOCD_ENV_SELECTOR", "name=two"),
        ("KUBE_VERSION", "1.31.2"),
        ("KUBE_API_VERSIONS", "a.io/v1,b.io/v1"),
    ]);
    let manifests = Ran::of(&mut command).exits(0).stdout;
    assert_has(
        &manifests,
        &[
            "kind: CustomResourceDefinition",
            "{name: two }, has: true, minor: 31",
        ],
    );
    assert!(!manifests.contains("name: one"), "{manifests}");
}
