//! What goes into a post-renderer, and what is made of its answer.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use davit_gocompat::Data;
use davit_gocompat::yaml::{self, Dialect};

use crate::output::shop;
use crate::support::{Fixture, PEERS};

const ADDED: &str = "---\nkind: ConfigMap\nmetadata:\n  name: added\n";

/// A post-renderer, also as a plugin, that keeps its input in `../input`.
fn with_post_renderer() -> Fixture {
    let plugin =
        "apiVersion: v1\ntype: postrenderer/v1\nname: edit\nversion: 1.0.0\nruntime: subprocess
runtimeConfig: {platformCommand: [{command: ../edit}]}";
    let fixture = shop()
        .file(
            "../edit",
            format!("#!/bin/sh\ntee ../input | sed s/Zebra/Role/\nprintf '%s' '{ADDED}'"),
        )
        .file("../plugins/edit/plugin.yaml", plugin);
    fs::set_permissions(
        fixture.path().join("../edit"),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    fixture
}

fn answer(input: &str) -> String {
    input.replace("Zebra", "Role") + ADDED
}

fn objects(text: &str) -> Vec<Data> {
    yaml::parse_all(text, Dialect::Kubernetes).unwrap()
}

#[test]
fn helm_3_pipes_the_manifest_and_keeps_the_answer() {
    let (fixture, peer) = (with_post_renderer(), &PEERS[1]);
    let printed = fixture
        .theirs(peer, &["--include-crds", "--post-renderer=../edit"])
        .unwrap();
    let (rendered, options) = fixture
        .render_with(&peer.helm, &["--include-crds"])
        .unwrap();
    let input = rendered.manifest_with(&options);
    assert_eq!(
        input,
        fs::read_to_string(fixture.path().join("../input")).unwrap()
    );
    assert_eq!(
        rendered
            .template_output_from(answer(&input), &options)
            .unwrap(),
        printed
    );
}

#[test]
fn helm_4_pipes_annotated_objects_and_sorts_the_answer() {
    let (fixture, peer) = (with_post_renderer(), &PEERS[0]);
    let printed = fixture
        .theirs(peer, &["--include-crds", "--post-renderer=edit"])
        .unwrap();
    let (rendered, options) = fixture
        .render_with(&peer.helm, &["--include-crds"])
        .unwrap();
    let input = rendered.annotated().unwrap();
    let theirs = objects(&fs::read_to_string(fixture.path().join("../input")).unwrap());
    assert!(
        objects(&input).iter().all(|object| theirs.contains(object)),
        "{input}"
    );

    let edited = rendered.with_annotated(&answer(&input)).unwrap();
    let ours = edited
        .template_output_from(edited.manifest_with(&options), &options)
        .unwrap();
    assert_eq!(objects(&ours), objects(&printed));
    let sources = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with("# Source: app"))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!(sources(&ours), sources(&printed));
    assert!(ours.contains("# Source: generated-by-postrender-"));
}
