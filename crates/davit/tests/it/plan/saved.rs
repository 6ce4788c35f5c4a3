//! A plan's files as people and their tools save them, and files past the limits.

use davit_gocompat::Data;
use davit_gocompat::yaml::{self, Dialect};
use serde_json::{Value, json};

use super::{Plan, capacity, node, running, stream, with, workload};
use crate::support::{DAVIT, Folder, Ran, repository};

const FLAGS: [&str; 6] = [
    "manifests",
    "capacity",
    "cluster",
    "subnets",
    "network-interfaces",
    "prices",
];

fn yaml_of(value: &Value) -> String {
    yaml::to_string(&Data::from(value), Dialect::Kubernetes).unwrap()
}

fn documents(objects: &[Value]) -> String {
    objects
        .iter()
        .map(yaml_of)
        .collect::<Vec<_>>()
        .join("---\n")
}

fn objects(flag: &str) -> Vec<Value> {
    let noted = |object| with(object, "/metadata/annotations/note", "é 日本 🚢".into());
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "old"},
        "status": {"allocatable": {"cpu": "2", "memory": "8Gi", "pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let objects = match flag {
        "manifests" => vec![
            workload("Deployment", "web", 5, "1"),
            workload("StatefulSet", "db", 1, "3"),
        ],
        "capacity" => capacity("c6a"),
        _ => vec![node],
    };
    objects.into_iter().map(noted).collect()
}

fn clean(flag: &str) -> String {
    let interface = json!({"NetworkInterfaceId": "eni-1", "SubnetId": "subnet-0b1b2b3b4", "PrivateIpAddress": "10.0.1.40"});
    match flag {
        "subnets" => fs_err::read_to_string(repository("examples/shop/subnets.json")).unwrap(),
        "network-interfaces" => format!("{:#}\n", json!({"NetworkInterfaces": [interface]})),
        "prices" => "instance_type,usd_per_hour\nc6a.4xlarge,0.0125\nc6a.large,0.5\n".to_owned(),
        _ => documents(&objects(flag)),
    }
}

/// One clean file for each flag, named after it, and the plan that they give.
struct Inputs {
    folder: Folder,
    expected: String,
}

impl Inputs {
    fn new() -> Self {
        let mut inputs = Self {
            folder: Folder::new(),
            expected: String::new(),
        };
        for flag in FLAGS {
            inputs.folder.write(flag, clean(flag));
        }
        let ran = inputs.run("prices", "prices");
        inputs.expected.clone_from(&ran.stdout);
        let plan = Plan::from(ran);
        assert_eq!(
            (
                plan.pods("Deployment/web"),
                plan.list("existingNodes").len()
            ),
            (5, 1)
        );
        assert_eq!(plan.instance_cost(), 0.0125);
        plan.mentions("subnets", "freePrefixes");
        inputs
    }

    /// Plans with `path` in place of one clean file. That one is standard input too.
    fn run(&self, flag: &str, path: &str) -> Ran {
        let args =
            FLAGS.map(|other| format!("--{other}={}", if other == flag { path } else { other }));
        let mut davit = self.folder.command(DAVIT, &["plan", "--output=json"]);
        let stdin = std::fs::File::open(self.folder.path(flag)).unwrap();
        Ran::of(davit.args(args).stdin(stdin))
    }

    fn saved_as(&self, flag: &str, bytes: impl AsRef<[u8]>) -> Ran {
        let path = format!("saved/{flag}");
        self.folder.write(&path, bytes);
        self.run(flag, &path)
    }

    #[track_caller]
    fn assert_clean(&self, ran: Ran, form: &str) {
        assert_eq!(
            ran.exits(0).stdout.replace("<stdin>", "prices"),
            self.expected,
            "{form}"
        );
    }
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[test]
fn every_file_may_have_any_common_encoding_line_end_and_path() {
    let inputs = Inputs::new();
    for flag in FLAGS {
        let text = clean(flag);
        let windows = text.replace('\n', "\r\n");
        for (form, bytes) in [
            ("CRLF and a mark", format!("\u{feff}{windows}").into_bytes()),
            (
                "UTF-16 BE, no final newline",
                utf16(text.trim_end(), u16::to_be_bytes),
            ),
        ] {
            inputs.assert_clean(inputs.saved_as(flag, bytes), &format!("{flag}: {form}"));
        }
        let link = format!("мои файлы, 日本/{flag}");
        inputs
            .folder
            .write(flag, utf16(&windows, u16::to_le_bytes))
            .write("мои файлы, 日本/.keep", "");
        inputs.folder.link(&link, format!("../{flag}"));
        for path in [&*link, "-"] {
            inputs.assert_clean(
                inputs.run(flag, path),
                &format!("{flag}: PowerShell's, as {path}"),
            );
        }
        inputs
            .saved_as(flag, b"# one\n# caf\xE9\n")
            .exits(1)
            .says(&format!("saved/{flag}: line 2"))
            .says("UTF-8");
    }
}

#[test]
fn objects_may_come_in_any_kind_of_stream_or_list() {
    let inputs = Inputs::new();
    for flag in ["manifests", "capacity", "cluster"] {
        let objects = objects(flag);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let typed = |object: &Value| {
            let mut item = object.as_object().unwrap().clone();
            let (version, kind) = (item.remove("apiVersion"), item.remove("kind").unwrap());
            json!({"apiVersion": version, "kind": format!("{}List", kind.as_str().unwrap()), "items": [item]})
        };
        let typed: Vec<_> = objects.iter().map(typed).collect();
        let blanks = "---\n# only a comment\n---\n\n---\napiVersion: v1\nkind: List\nitems:\n---\n";
        let escaped = format!("{list:#}")
            .replace("  ", "\t")
            .replace('🚢', r"\ud83d\udea2")
            .replace('/', r"\/");
        for (form, text) in [
            (
                "empty documents",
                format!("{blanks}{}...\n{blanks}", documents(&objects)),
            ),
            ("a List", yaml_of(&list)),
            ("typed lists", documents(&typed)),
            ("JSON between ---", stream(&objects)),
            ("JSON with tabs and escapes", escaped),
            (
                "typed JSON lists in a row",
                typed.iter().map(|list| format!("{list}\n")).collect(),
            ),
            ("a bare JSON list", json!(objects).to_string()),
        ] {
            inputs.assert_clean(inputs.saved_as(flag, text), &format!("{flag}: {form}"));
        }
    }
}

#[test]
fn an_error_in_json_names_the_line_of_its_object() {
    let (inputs, good) = (Inputs::new(), workload("Deployment", "web", 1, "1"));
    let bad = workload("Deployment", "bad", 1, "much");
    for (text, cause) in [
        (
            format!("{good}\n{{\"items\": [\n\n{bad}], \"kind\": \"List\"}}"),
            "manifests:4",
        ),
        (
            format!("{{\"kind\": \"List\", \"items\": {good}}}"),
            "`items` must be a list",
        ),
        (format!("[{good},\n3]"), "manifests:2"),
        (format!("[{good},\n"), "manifests:"),
    ] {
        inputs.saved_as("manifests", text).exits(1).says(cause);
    }
}

#[test]
fn a_misspelt_kind_is_no_plan_without_its_pods() {
    let inputs = Inputs::new();
    let web =
        |pointer, text: &str| with(workload("Deployment", "web", 1, "1"), pointer, text.into());
    for (object, cause) in [
        (web("/kind", "deployment"), "did you mean Deployment?"),
        (web("/kind", "Deployment "), "is no kind"),
        (
            web("/apiVersion", "extensions/v1beta1"),
            "that is in the group apps",
        ),
        (web("/apiVersion", "v1"), "that is in the group apps"),
        (web("/metadata/name", ""), "metadata.name: is missing"),
    ] {
        inputs
            .saved_as("manifests", yaml_of(&object))
            .exits(1)
            .says(cause);
    }
    inputs
        .saved_as("manifests", yaml_of(&web("/apiVersion", "example.test/v1")))
        .exits(0);
}

#[test]
fn what_two_paths_lead_to_counts_once() {
    let inputs = Inputs::new();
    let folder = &inputs.folder;
    folder
        .write("tree/real/all.yaml", clean("manifests"))
        .write("tree/kustomization.yaml", "# none\n");
    folder
        .link("tree/again.yaml", "real/all.yaml")
        .link("tree/real/loop", "..");
    inputs.assert_clean(
        inputs
            .run("manifests", "tree")
            .says("kustomization.yaml holds no Kubernetes object")
            .says("is not built"),
        "links",
    );

    let overlaid = format!(
        "{}---\n{}",
        clean("manifests"),
        yaml_of(&workload("Deployment", "web", 7, "1"))
    );
    let plan = Plan::from(inputs.saved_as("manifests", overlaid));
    assert_eq!(plan.pods("Deployment/web"), 7);
    plan.mentions("warnings", "counted as stated last: default/Deployment/web");

    folder
        .davit(&["plan", "--manifests=-", "--cluster=-"])
        .exits(1)
        .says("standard input holds only one file");
}

#[test]
fn prices_may_come_from_a_spreadsheet() {
    let inputs = Inputs::new();
    for text in [
        "instance_type;usd_per_hour\nc6a.4xlarge;0,0125\nc6a.large;0,5\n",
        "Preise für März;\n;\nPrice;Instance Type\n$0,0125;c6a.4xlarge\n0,50;c6a.large\n;\n",
        "c6a.4xlarge,\"0,0125\"\n\"c6a.large\", 0.5\n",
    ] {
        inputs.assert_clean(inputs.saved_as("prices", text), text);
    }
    let ran = inputs.saved_as("prices", "instance_type,usd_per_hour\nc6a.large,0,5\n");
    ran.exits(1).says("line 2").says("decimal comma");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let inputs = Inputs::new();
    let huge = std::fs::File::create(inputs.folder.path("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    for flag in FLAGS {
        inputs
            .run(flag, "huge")
            .exits(1)
            .says("huge is larger than the limit of 128 MiB");
    }
    let mut aliases = "apiVersion: v1\nkind: Pod\na0: &a0 x\n".to_owned();
    for level in 1..20 {
        aliases += &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{}, ", level - 1).repeat(9)
        );
    }
    let nested = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (text, limit) in [
        (&aliases, "2000000"),
        (&nested, "256"),
        (&format!("{{\"kind\": {nested}}}"), "256"),
    ] {
        inputs
            .saved_as("cluster", text)
            .exits(1)
            .says("saved/cluster:")
            .says(limit);
    }
    inputs
        .saved_as("subnets", nested)
        .exits(1)
        .says("saved/subnets:1");
}

#[test]
fn a_snapshot_is_read_in_pieces_and_an_error_far_into_it_names_its_line() {
    // Padding makes few pods into several pieces, which a debug build reads quickly.
    let padded = |pod| {
        with(
            pod,
            "/metadata/annotations/padding",
            "x".repeat(100_000).into(),
        )
    };
    let mut items: Vec<_> = running(&workload("Deployment", "web", 100, "10m"))
        .into_iter()
        .map(padded)
        .collect();
    items.push(node("old", "us-east-1a", "2"));
    let inputs = Inputs::new();
    let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
    let text = format!("{list:#}");
    let plan = Plan::from(inputs.saved_as("cluster", &text));
    assert_eq!(plan.list("workloads")[0]["running"], 100);

    let broken = text.replace("\"2\"", "\"much\"");
    let start = broken.rfind("{\n      \"apiVersion\"").unwrap();
    let line = broken[..start].matches('\n').count() + 1;
    inputs
        .saved_as("cluster", broken)
        .exits(1)
        .says(&format!("saved/cluster:{line}"));
}
