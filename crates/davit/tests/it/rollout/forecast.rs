//! The diff says what helm will really do, and misses no change.

use serde_json::{Value, json};

use super::bed::{
    Bed, assert_shows, claim, config_map, holding, objects, outcomes, under_both_helms,
};
use crate::support::{DAVIT, Ran};

fn kept(name: &str) -> Value {
    let mut object = config_map(name);
    object["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    object
}

#[test]
fn after_a_failed_revision_the_diff_starts_from_the_deployed_one() {
    under_both_helms(["base-3", "base-4"], |bed| {
        bed.releases(json!([holding("db", &[claim("data")])]))
            .davit(&["apply"])
            .exits(0);
        bed.releases(json!([holding("db", &[config_map("Not_Valid")])]))
            .davit(&["sync"])
            .exits(1);
        let diff = bed.releases(json!([{"name": "db"}])).json(&["diff"], 0);
        assert_eq!(objects(&diff, "change"), ["data removed"]);
        assert_eq!(objects(&diff, "destroysData"), ["data true"]);
    });
}

#[test]
fn a_deletion_lists_what_goes_and_what_is_kept_and_names_the_loss_everywhere() {
    let bed = Bed::new("deletion");
    bed.releases(json!([holding(
        "db",
        &[claim("data"), kept("stays"), kept("too")]
    )]))
    .davit(&["apply"])
    .exits(0);
    let diff = bed
        .releases(json!([holding("db", &[claim("data"), kept("stays")])]))
        .json(&["diff"], 0);
    assert_eq!(objects(&diff, "change"), ["too kept"]);
    let diff = bed
        .releases(json!([{"name": "db", "installed": false}]))
        .json(&["diff"], 0);
    assert_eq!(
        objects(&diff, "change"),
        ["data removed", "db removed", "stays kept", "too kept"]
    );

    let loss =
        ", environment default:\n  PersistentVolumeClaim deletion/data, of release deletion/db";
    assert_shows(&bed.davit(&["diff"]).exits(0), loss);
    let input = std::fs::File::open(bed.folder.write("answer", "y\n").path("answer")).unwrap();
    let ran = Ran::of(bed.command(DAVIT, &["apply", "-i"]).stdin(input)).exits(0);
    assert_eq!(
        ran.stderr.matches(loss).count(),
        2,
        "in the question and the summary:\n{}",
        ran.stderr
    );
    assert!(!bed.config_map("stays").is_null());
}

#[test]
fn apply_with_a_digest_writes_only_the_changes_of_that_diff() {
    let bed = Bed::new("expect");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    let wanted = json!([{"name": "web", "values": [{"message": "new"}]}]);
    let digest = |bed: &Bed| {
        bed.json(&["diff"], 0)["digest"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let approved = digest(bed.releases(wanted.clone()));
    bed.releases(json!([holding("web", &[claim("data")])]))
        .davit(&["apply"])
        .exits(0);
    bed.releases(wanted)
        .davit(&["apply", "--expect", &approved])
        .exits(5);
    assert_eq!(bed.history("web").len(), 2);
    bed.davit(&["apply", "--expect", &digest(&bed)]).exits(0);
    assert_eq!(bed.config_map("web")["data"]["message"], "new");
}

fn apply(bed: &Bed) -> Vec<String> {
    outcomes(&bed.davit(&["apply"]).exits(0))
}

#[test]
fn white_space_at_the_end_of_a_document_is_a_change() {
    let bed = Bed::new("white-space");
    bed.folder.chart("app", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  token: |-\n    {{ .Values.token }}\n");
    for token in ["abc ", "abc"] {
        apply(bed.releases(json!([{"name": "web", "values": [{"token": token}]}])));
        assert_eq!(bed.config_map("web")["data"]["token"], token);
    }
}

#[test]
fn a_change_in_a_lookup_or_a_post_renderer_counts_beside_generated_data() {
    let bed = Bed::new("beside-random");
    let secret = |value: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {{{{ .Release.Name }}}} }}\nstringData:\n  conf: {value}\n"
        )
    };
    let found = r#"(lookup "v1" "ConfigMap" .Release.Namespace "upstream").data.word"#;
    bed.folder.chart(
        "hashed",
        &secret(&format!(
            "{{{{ print {found} (randAlphaNum 16) | sha256sum | quote }}}}"
        )),
    );
    bed.folder
        .chart("mixed", &secret("db=PLACE session={{ randAlphaNum 16 }}"));
    bed.releases(json!([{"name": "hashed", "chart": "./hashed"}, {"name": "mixed", "chart": "./mixed", "postRenderer": "./fill"}]));
    bed.folder
        .script("fill", "#!/bin/sh\nsed \"s/PLACE/$(cat word)/\"\n");
    for (word, outcome) in [
        ("first", "installed"),
        ("first", "unchanged"),
        ("second", "upgraded"),
    ] {
        bed.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "upstream"}, "data": {"word": word}}));
        bed.folder.write("word", word);
        assert_eq!(
            apply(&bed),
            [format!("hashed {outcome}"), format!("mixed {outcome}")]
        );
    }
}

#[test]
fn a_generated_secret_that_was_deleted_is_made_again() {
    let bed = Bed::new("deleted-secret");
    let template = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "pw" }}
apiVersion: v1
kind: Secret
metadata: {name: pw}
data:
  pw: {{ if $old }}{{ $old.data.pw }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
"#;
    bed.folder.chart("app", template);
    apply(bed.releases(json!([{"name": "web"}])));
    assert_eq!(apply(&bed), ["web unchanged"]);
    bed.by_hand("kubectl", &["delete", "secret", "pw"]);
    assert_eq!(apply(&bed), ["web upgraded"]);
    assert!(!bed.get("/api/v1", "secrets/pw").is_null());
}

#[test]
fn a_first_install_that_is_tried_again_runs_its_install_hooks() {
    under_both_helms(["again-3", "again-4"], |bed| {
        let mut hook = config_map("seeded");
        hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
        bed.releases(json!([holding(
            "web",
            &[hook.clone(), config_map("Not_Valid")]
        )]))
        .davit(&["sync"])
        .exits(1);
        assert!(bed.config_map("seeded").is_null());
        apply(bed.releases(json!([holding("web", &[hook])])));
        assert!(!bed.config_map("seeded").is_null());
        assert_eq!(apply(bed), ["web unchanged"]);
    });
}

#[test]
fn a_damaged_record_is_skipped_and_a_superseded_one_is_upgraded_as_helm_does() {
    let bed = Bed::new("odd-records");
    bed.releases(json!([{"name": "web"}]));
    for _ in 0..2 {
        bed.davit(&["sync"]).exits(0);
    }
    bed.by_hand(
        "kubectl",
        &[
            "patch",
            "secret",
            "sh.helm.release.v1.web.v2",
            r#"--patch={"stringData": {"release": "?"}}"#,
        ],
    );
    let ran = bed.davit(&["diff"]).exits(0).says("web.v2 is skipped");
    assert_shows(&ran, "upgrade (the latest revision is superseded)");
    bed.by_hand(
        "kubectl",
        &["delete", "secret", "sh.helm.release.v1.web.v2"],
    );
    assert_eq!(apply(&bed), ["web upgraded"]);
}
