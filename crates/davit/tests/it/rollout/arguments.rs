//! A kubeconfig or a context among helm's arguments decides where davit reads and where helm writes.

use serde_json::json;

use super::bed::Bed;

#[test]
fn a_kubeconfig_and_a_context_among_helms_arguments_are_followed() {
    let mut bed = Bed::new("in-args");
    let real = bed.kubeconfig.clone();
    let real_text = real.to_str().unwrap();
    let context = bed
        .command("kubectl", &["config", "current-context"])
        .output()
        .unwrap()
        .stdout;
    let context = format!(
        "--kube-context {}",
        String::from_utf8(context).unwrap().trim()
    );
    // Neither the variable nor the release's own context leads anywhere.
    bed.kubeconfig = bed.folder.write("empty", "").path("empty");
    bed.folder
        .write("sub/README", "")
        .link("sub/app", bed.folder.path("app"))
        .link("sub/config", &real);
    let releases = json!([{"name": "a", "kubeContext": "nowhere"}]);
    let defaults = json!({"args": ["--kubeconfig=config", context], "syncArgs": [context]});
    bed.state(
        "sub/1.yaml",
        json!({"helmDefaults": defaults, "releases": releases}),
    );
    bed.davit(&["apply", "-f", "sub/1.yaml"]).exits(0);
    assert_eq!(bed.history("a").len(), 1);

    bed.state("sub/1.yaml", json!({"releases": releases}));
    let args = format!("--args=--kubeconfig {real_text} {context}");
    bed.davit(&["diff", "-f", "sub/1.yaml", "--detailed-exitcode", &args])
        .exits(0);
    bed.davit(&[
        "sync",
        "-f",
        "sub/1.yaml",
        &args,
        "--sync-args=--kube-context=other",
    ])
    .exits(1)
    .says("write elsewhere than davit reads");

    let other =
        json!({"helmDefaults": {"args": ["--kubeconfig=../empty"]}, "releases": [{"name": "b"}]});
    bed.state("sub/2.yaml", other);
    bed.davit(&["sync", "-f", "sub", &args])
        .exits(1)
        .says("a run has only one");
    assert_eq!(bed.history("a").len(), 1);
}
