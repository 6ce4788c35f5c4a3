//! What one chart's templates see.

use std::sync::Mutex;

use davit_chart::{
    Capabilities, ClusterReads, Helm, Lookup, Release, RenderError, RenderOptions, values,
};
use davit_gocompat::{Data, Map};

use crate::support::{Fixture, PEERS, render};

const FULL_DESCRIPTION: &str = "
appVersion: 1.10
description: \"two\\nlines\"
keywords: [a, 2]
sources: [https://example.invalid]
maintainers: [{name: team, email: team@example.invalid}]
annotations: {number: 20240101, flag: yes, text: x}
kubeVersion: '>=1.20-0'
type: application
unknown: ignored
";

#[test]
fn chart_release_and_template_are_helms() {
    let fixture = Fixture::showing(
        r#"{{ .Chart.Name }} {{ .Chart.Version }} {{ .Chart.AppVersion }} {{ .Chart.IsRoot }} {{ .Chart.Description }}
        {{ .Chart.Annotations.number }} {{ .Chart.Annotations.absent | typeOf }} {{ index .Chart.Annotations "flag" }}
        {{ range .Chart.Maintainers }}{{ .Name }} {{ .Email }} {{ .URL }}{{ end }}
        {{ .Chart.Keywords }} {{ typeOf .Chart.Keywords }} {{ kindOf .Chart }} {{ typeOf .Chart.Annotations }}
        {{ toYaml .Chart }}
        {{ toJson .Chart }}
        {{ toJson .Release }} {{ typeOf .Release.Revision }}
        {{ .Template.Name }} {{ .Template.BasePath }} {{ typeOf .Template }} {{ typeOf . }} {{ typeOf .Values }}
        {{ keys . | sortAlpha }} {{ .Subcharts }} {{ .Values.absent }} {{ .Values }}"#,
    );
    fixture.agrees(&[]);
    fixture
        .chart(".", "app", FULL_DESCRIPTION)
        .agrees(&["--is-upgrade"]);
}

#[test]
fn capabilities_are_each_helms_defaults() {
    let fixture = Fixture::showing(
        r#"{{ toYaml .Capabilities }}
        {{ toJson .Capabilities }}
        {{ with .Capabilities }}{{ .KubeVersion }} {{ .KubeVersion.GitVersion }} {{ .KubeVersion.Minor }}{{ end }}
        {{ .Capabilities.KubeVersion | quote }} {{ .Capabilities.KubeVersion.String }}
        {{ .Capabilities.HelmVersion }} {{ .Capabilities.HelmVersion.Version }}
        {{ regexMatch "{(v[0-9])*[^}]*}}$" (.Capabilities | toString) }}
        {{ .Capabilities.APIVersions.Has "apps/v1" }} {{ .Capabilities.APIVersions.Has "x/v1" }}
        {{ has "y/v2" .Capabilities.APIVersions }} {{ len .Capabilities.APIVersions }} {{ first .Capabilities.APIVersions }}
        {{ range .Capabilities.APIVersions }}{{ . }},{{ end }}"#,
    );
    fixture.agrees(&[]);
    fixture.agrees(&["--kube-version=1.30", "--api-versions=x/v1,y/v2"]);
    fixture.agrees(&["--kube-version=v1.31.2-eks-1+b"]);
    fixture.is_refused(&["--kube-version=latest"], "invalid kube version");
}

#[test]
fn kube_version_is_enforced() {
    let fixture = Fixture::new().chart(".", "app", "kubeVersion: '>=1.30.0'");
    fixture.agrees(&["--kube-version=1.30.1"]);
    fixture.is_refused(&["--kube-version=1.29.9"], "requires kubeVersion >=1.30.0");
}

#[test]
fn files_offer_helms_methods() {
    Fixture::showing(
        r#"{{ range $name, $data := .Files }}{{ $name }}={{ len $data }} {{ end }}
        {{ .Files.Get "conf/a.ini" }}|{{ .Files.Get "absent" }}|{{ .Files.Get "../Chart.yaml" }}|{{ .Files.Get "/etc/hostname" }}
        {{ .Files.Get "values.yaml" }}|{{ .Files.Get "templates/lines.yaml" }}
        {{ .Files.Get "bin/raw" | b64enc }} {{ .Files.Get "bin/raw" | sha256sum }} {{ .Files.GetBytes "bin/raw" }}
        {{ .Files.Lines "conf/a.ini" | toJson }} {{ .Files.Lines "absent" | toJson }}
        {{ (.Files.Glob "conf/*").AsConfig }}
        {{ (.Files.Glob "bin/*").AsConfig }}
        {{ (.Files.Glob "{bin,conf}/**").AsSecrets }}
        {{ (.Files.Glob "none").AsConfig }} {{ if .Files.Glob "none" }}some{{ end }} {{ empty (.Files.Glob "none") }}
        {{ .Files.Glob "conf/*" | toJson }} {{ index .Files "conf/a.ini" | toString }} {{ len .Files }}
        {{ range list "**.json" "conf/**/*.json" "conf/?.[a-j]*" "conf/[!a]*" "*" "conf/**/b.json" "**/{a,c}.*" "[" }}{{ . }}: {{ range $name, $_ := $.Files.Glob . }}{{ $name }} {{ end }}{{ end }}"#,
    )
    .file("values.yaml", "a: 1")
    .file("conf/a.ini", "\u{feff}x = 1\r\n\ny = 2\n")
    .file("conf/b.json", "{}")
    .file("conf/deep/c.json", "[]")
    .file("bin/raw", b"\xFF\x00\xC3(")
    .file("README.md", "hello")
    .agrees(&[]);
}

#[test]
fn templates_run_in_helms_order_and_share_their_values() {
    let visit = r#"{{ $_ := set .Values "seen" (append .Values.seen .Template.Name) }}seen: {{ toJson .Values.seen }}"#;
    let definition = |text: &str| format!(r#"{{{{ define "who" }}}}{text}{{{{ end }}}}"#);
    Fixture::new()
        .file("values.yaml", "seen: []")
        .file("templates/a.yaml", visit)
        .file("templates/b.yaml", visit)
        .file("templates/deep/c.yaml", visit)
        .file("templates/NOTES.txt", visit)
        .file("templates/_a.tpl", definition("a"))
        .file("templates/_b.tpl", definition("b"))
        .file("templates/who.yaml", r#"who: {{ include "who" . }} {{ include (print .Template.BasePath "/a.yaml") . | sha256sum }}"#)
        .agrees(&[]);
}

#[test]
fn values_files_and_the_set_family_merge_in_helms_order() {
    let fixture = Fixture::new()
        .echo(
            ".",
            "app",
            "",
            "a: {b: 1, c: 2, idle: null}\nl: [1, 2]\nnothing: null\n---\nsecond: document",
        )
        .file(
            "templates/types.yaml",
            "types: {{ range .Values }}{{ typeOf . }} {{ end }}",
        )
        .file(
            "../one.yaml",
            "---\na: {b: null, new: null}\nn: 1000000\n--- # note\nlater: |\n  no line end",
        )
        .file("../two.yaml", "a: {d: yes}\r\nl: [3]\r\n")
        .file("../text", "from a file\n");
    fixture.agrees(&["--values=../one.yaml", "--values=../two.yaml"]);
    fixture.agrees(&[
        "--set-literal=k=a,b\\c",
        "--set-string=k=2,s=2",
        "--set=k=3,i=1000000,l[3].x={a,1}",
        "--set-json=k=4,j={\"x\":[1]},z=",
    ]);
    fixture.agrees(&[
        "--set-file=f=../text",
        "--set=a=null,e\\.f=g\\,h,z=007,t=TRUE,empty=",
    ]);
    fixture.is_refused(
        &["--set=password=top,secret"],
        "--set password: character 19: a key has no value",
    );
}

#[test]
fn a_schema_is_held_against_the_final_values() {
    let schema = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "required": ["port"],
        "definitions": {"port": {"type": "integer", "maximum": 65535}},
        "properties": {"port": {"$ref": "#/definitions/port"}, "token": {"pattern": "^t-"}, "ip": {"format": "ipv4"}}}"##;
    let fixture = Fixture::new()
        .echo(".", "app", "", "port: 80")
        .file("values.schema.json", schema)
        .echo("charts/sub", "sub", "", "")
        .file("charts/sub/values.schema.json", r#"{"$schema": "http://json-schema.org/schema#", "properties": {"global": {}, "n": false}}"#);
    fixture.agrees(&["--set=token=t-1"]);
    fixture.agrees(&["--set=port=x", "--skip-schema-validation"]);
    fixture.is_refused(&["--set=port=70000"], "app: at '/port'");
    fixture.is_refused(&["--set=port=null"], "\"port\" is a required property");
    fixture.is_refused(&["--set=ip=x"], "at '/ip'");
    fixture.is_refused(&["--set=sub.n=1"], "sub: at '/n'");
    let error = fixture
        .render_with(&Helm::default(), &["--set=token=hunter2"])
        .unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_schema_is_read_as_go_reads_it() {
    let schema = r##"{"$schema": "https://json-schema.org/draft-07/schema", "$id": "my chart",
        "definitions": {"map[string]x": {"pattern": "^[[:alpha:]][\\w-. \\_]+\\z"}, "unused": {"$ref": "file:///absent.json#/b"}},
        "properties": {"a": {"$ref": "#/definitions/map[string]x", "contentEncoding": "base64"}, "b": {"contentEncoding": "base64"}}}"##;
    let fixture = Fixture::new().file("values.schema.json", schema);
    fixture.agrees(&["--set=a=x y,b=x y"]);
    fixture.is_refused(&["--set=a=1x"], "at '/a': the value does not match");
    let with_urn = fixture.file("values.schema.json", r#"{"$ref": "urn:any:thing"}"#);
    with_urn.compare(&PEERS[0], &[]).unwrap();
}

#[test]
fn what_helm_drops_from_a_values_file_can_be_named() {
    let [helm4, helm3] = PEERS.each_ref().map(|peer| &peer.helm);
    let line = |text, helm| values::first_loss(text, helm).map(|loss| loss.position.line);
    assert_eq!(line("a:\n  b: 1\n  b: 2", helm4), Some(3));
    assert_eq!(line("  a: 1\nb: 2", helm4), Some(2));
    assert_eq!(line("a: 1\n\u{feff}b: 2", helm4), Some(2));
    assert_eq!(
        [helm4, helm3].map(|helm| line("a: 1\n---\nb: 2", helm)),
        [None, Some(3)]
    );
    assert_eq!(
        line("---\na: &a {b: 1}\nc: {<<: *a, b: 2}\n---\n", helm3),
        None
    );
}

#[test]
fn what_needs_the_network_is_left_to_helm() {
    let remote = Fixture::new().file(
        "values.schema.json",
        r#"{"$ref": "https://example.invalid/schema.json"}"#,
    );
    assert!(matches!(remote.render(), Err(RenderError::Unsupported(_))));

    let resolving = Fixture::showing(r#"{{ getHostByName "localhost" }}"#);
    resolving.agrees(&[]);
    let (helm, release) = (Helm::default(), Release::install("rel", "ns"));
    let capabilities = Capabilities::offline(&helm, None, &[]).unwrap();
    let options = RenderOptions {
        enable_dns: true,
        ..RenderOptions::new(&helm, &release, &capabilities)
    };
    assert!(matches!(
        resolving.load().render(&Map::new(), &options),
        Err(RenderError::Unsupported(_))
    ));
}

struct OneSecret(Mutex<Vec<String>>);

impl Lookup for OneSecret {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Box<dyn std::error::Error + Send + Sync>> {
        self.0
            .lock()
            .unwrap()
            .push([api_version, kind, namespace, name].join(" "));
        Ok((name == "there").then(|| Map::from([("generation".into(), Data::Int(3))]).into()))
    }
}

#[test]
fn lookup_asks_the_cluster_and_the_result_says_so() {
    let fixture = Fixture::showing(
        r#"{{ (lookup "v1" "Secret" "ns" "there").generation | typeOf }} {{ lookup "v1" "Secret" "" "gone" }}"#,
    );
    fixture.agrees(&[]);
    let (helm, release) = (&PEERS[0].helm, Release::install("rel", "ns"));
    let (capabilities, cluster) = (
        Capabilities::offline(helm, None, &[]).unwrap(),
        OneSecret(Mutex::default()),
    );
    let options = RenderOptions {
        lookup: Some(&cluster),
        ..RenderOptions::new(helm, &release, &capabilities)
    };
    let rendered = fixture.load().render(&Map::new(), &options).unwrap();
    assert!(rendered.manifest().contains("\"int64 map[]\""));
    assert_eq!(
        *cluster.0.lock().unwrap(),
        ["v1 Secret ns there", "v1 Secret  gone"]
    );
    assert_eq!(
        rendered.reads,
        ClusterReads {
            lookup: true,
            ..ClusterReads::default()
        }
    );

    let rendered =
        Fixture::showing(r#"{{ .Capabilities.APIVersions.Has "v1" }} {{ randAlphaNum 12 }}"#)
            .render()
            .unwrap();
    assert_eq!(
        rendered.reads,
        ClusterReads {
            api_versions: true,
            ..ClusterReads::default()
        }
    );
    assert!(
        rendered
            .manifest()
            .contains(&*rendered.effects.generated[0])
    );
}

#[test]
fn a_failed_template_says_what_it_had_read() {
    let error = Fixture::showing(r#"{{ (lookup "v1" "Secret" "ns" "a").data.key }}"#)
        .render()
        .unwrap_err();
    assert!(matches!(error, RenderError::Template { reads, .. } if reads.lookup));
}

#[test]
fn a_render_holds_for_another_helm_only_if_nothing_could_differ() {
    let holds = |action, version| {
        Fixture::showing(action)
            .render()
            .unwrap()
            .holds_for(&Helm::parse(version).unwrap())
    };
    assert!(holds("a", "v4.2.1+build"));
    assert!(!holds("a", "v4.2.4") && !holds("a", "v3.19.0"));
    assert!(!holds("{{ .Capabilities.HelmVersion.Version }}", "v4.2.1"));
}

#[test]
fn one_chart_renders_on_many_threads_and_no_render_sees_another() {
    let chart = Fixture::showing(
        r#"{{ $_ := set .Values.m "n" (add1 .Values.m.n) }}{{ tpl "{{ .Values.m.n }}" . }}"#,
    )
    .file("values.yaml", "m: {\"n\": 1}")
    .load();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(render(&chart).unwrap().manifest().contains("line0: \"2\"")));
        }
    });
}
