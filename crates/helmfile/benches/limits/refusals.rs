//! Projects that are past a limit.

use crate::Outcome;
use crate::project::{Project, each};

/// A name, a part of the error, and what writes the project.
type Case = (&'static str, &'static str, fn(Project) -> Outcome<Project>);

const MIB: usize = 1 << 20;
const STEPS: &str = "20000000 steps";
const ITEMS: &str = "8000000 items";
const SLOW_CALLS: &str = "password hashes";

#[rustfmt::skip]
pub(crate) const CASES: &[Case] = &[
    ("a large file", "128 MiB", |p| p.values(" ".repeat(129 * MIB))),
    ("a file without end", "128 MiB", |p| p.state("values: [/dev/zero]")),
    ("deep YAML", "256 levels", |p| p.values("[".repeat(MIB))),
    ("deep YAML at the end of a large file", "256 levels", |p| p.values("- {a: 1, b: some more words, c: [2, 3]}\n".repeat(MIB) + &"- ".repeat(300))),
    ("a long YAML list", "10000000 nodes", |p| p.values("- a\n".repeat(31 * MIB))),
    ("a long YAML map", "10000000 nodes", |p| p.values(each(6_000_000, "k@: a\n"))),
    ("a long state file", "10000000 nodes", |p| p.state("releases:\n".to_owned() + &"- {name: r, chart: c}\n".repeat(5 * MIB))),
    ("many anchors", "100000 anchors", |p| p.values(each(2_000_000, "- &a@ a\n"))),
    ("aliases in values", "2000000 nodes", |p| p.values(alias_bomb())),
    ("aliases in a state file", "2000000 nodes", |p| p.state(alias_bomb())),
    ("aliases in a manifest", "2000000 nodes", |p| p.template(alias_bomb())),
    ("a chain of merge keys", "256 levels", |p| p.values("a0: &a0 {}\n".to_owned() + &each(5000, "a@+: &a@+ {<<: *a@, k@: 1}\n"))),

    ("many parts", "limit of 1000", |p| p.state("\n---\n".repeat(20 * MIB))),
    ("a cycle of sub-helmfiles", "cycle", |p| p.state("helmfiles: ['*.gotmpl']")),
    ("deep sub-helmfiles", "limit of 64", |p| chain(p, 99, "helmfiles: [@+.yaml]")),
    ("doubling sub-helmfiles", "limit of 20000", |p| chain(p, 40, "helmfiles: [@+.yaml, @+.yaml]")),
    ("doubling bases", "limit of 20000", |p| chain(p, 40, "bases: [@+.yaml, @+.yaml]")),
    ("doubling release templates", "limit of 1000", |p| p.state(format!("releases: [{{inherit: [{{template: t0}}]}}]\ntemplates:\n  t40: {{}}\n{}", each(40, "  t@: {inherit: [{template: t@+}, {template: t@+}]}\n")))),
    ("large HCL", "1 MiB", |p| hcl(p, &each(MIB, "a@ = 1\n"))),
    ("doubling HCL", "2000000 items", |p| hcl(p, &(each(40, "a@ = [hv.a@+, hv.a@+]\n") + "a40 = 1"))),
    ("a long `set` key", "100 indexes", |p| p.set(&format!("a{}", "[0]".repeat(MIB)))),
    ("large `set` indices", "1048576 empty items", |p| p.set(&format!("a{}", "[65536]".repeat(99)))),

    ("a large file in a chart", "5 MiB", |p| p.file("c/a", " ".repeat(6 * MIB))),
    ("a large chart", "200 MiB", |p| p.files(60, "c/@", &" ".repeat(4 * MIB))),
    ("a chart of many files", "100000 files", |p| p.files(100_001, "c/@", "")),
    ("deep folders", "64 levels", |p| p.file(&format!("c/{}a", "d/".repeat(99)), "")),
    ("deep subcharts", "16 levels", |p| subcharts(p, 20, "")),
    ("multiplying subcharts", "5000 subcharts", |p| subcharts(p, 12, &format!("dependencies:\n{}", each(10, "- {name: c, version: 1.0.0, alias: a@}\n")))),

    ("deep template source", "500 levels", |p| p.template("{{ if 1 }}".repeat(100_000))),
    ("long template source", "limit of 1000000", |p| p.state("{{ 1 }}".repeat(9 * MIB))),
    ("many variables", "limit of 10000", |p| p.template(each(20_000, "{{ $a@ := $ }}"))),
    ("endless include", "3000 levels", |p| p.template(r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#)),
    ("endless tpl", "3000 levels", |p| p.values("t: '{{ tpl .Values.t . }}'")?.template("{{ tpl .Values.t . }}")),
    ("doubling include", STEPS, |p| p.template(each(60, r#"{{ define "@" }}{{ include "@+" . }}{{ include "@+" . }}{{ end }}"#) + r#"{{ define "60" }}{{ end }}{{ include "0" . }}"#)),
    ("an empty loop", STEPS, |p| p.template("{{ range 1000000000000 }}{{ end }}")),
    ("a template's output", "64 MiB", |p| p.template("{{ range 1000000000 }}# a line of some forty characters or so\n{{ end }}")),
    ("a release's output", "128 MiB", |p| p.files(9, "c/templates/@.yaml", "{{ range 500000 }}# a line of some forty characters or so\n{{ end }}")),
    ("a doubling text", "64 MiB", |p| endless(p, "$s = print $s $s")),
    ("a doubling list", "2000000 items", |p| endless(p, "$l = concat $l $l")),
    ("a doubling map in toYaml", "64 MiB", |p| p.template(r#"{{ $m := 1 }}{{ range 22 }}{{ $m = dict "a" $m "b" $m }}{{ end }}{{ toYaml $m }}"#)),
    ("a growing list", STEPS, |p| endless(p, "$l = append $l $i")),
    ("a deepening list", STEPS, |p| endless(p, "$l = list $l")),
    ("a deepening map", STEPS, |p| endless(p, r#"$m = dict "a" $m"#)),
    ("a map filled with numbers", STEPS, |p| endless(p, "$_ := set $m (toString $i) $i")),
    ("a map filled with maps", STEPS, |p| endless(p, r#"$_ := set $m (toString $i) (dict "a" dict)"#)),
    ("a map filled with texts", STEPS, |p| endless(p, "$_ := set $m (toString $i) (print $s $i)")),
    ("a map filled with copies", STEPS, |p| endless(p, "$_ := set $m (toString $i) (deepCopy $.Values)")),
    ("a map filled with certificates", STEPS, |p| endless(p, r#"$_ := set $m (toString $i) (genCA "a" 1)"#)),
    ("a map filled by fromYaml", ITEMS, |p| endless(p, "$_ := set $m (toString $i) (fromYaml $s)")),
    ("a map filled by fromYaml in a state file", ITEMS, |p| p.state(looping("$_ := set $m (toString $i) (fromYaml (print $s `i: ` $i))"))),
    ("one large fromJson", STEPS, |p| p.template(r#"{{ print "[" (repeat 7000000 `{"a":1},`) "1]" | fromJsonArray }}"#)),
    ("a loop of fromYaml", STEPS, |p| endless(p, "$_ := fromYaml $s")),
    ("a loop of toYaml", STEPS, |p| endless(p, "$_ := toYaml $.Values")),
    ("a loop of toJson", STEPS, |p| endless(p, "$_ := toJson $.Values")),
    ("a loop of merge", STEPS, |p| endless(p, "$_ := merge (deepCopy $.Values) $.Values")),
    ("a loop of tpl", STEPS, |p| endless(p, r#"$_ := tpl (print "{{ " $i " }}") $"#)),
    ("a loop of printf", STEPS, |p| endless(p, r#"$_ := printf "%s-%d-%v" "a" $i 1.5"#)),
    ("a loop of sha256sum", STEPS, |p| endless(p, "$_ := sha256sum $s")),
    ("a loop of upper", STEPS, |p| endless(p, "$_ := upper $s")),
    ("a loop of splitList", STEPS, |p| endless(p, r#"$_ := splitList " " $s"#)),
    ("a loop of regexReplaceAll", STEPS, |p| endless(p, r#"$_ := regexReplaceAll "[a-z]+" $s "x""#)),
    ("a loop of new patterns", STEPS, |p| endless(p, r#"$_ := regexMatch (print "^[a-z]+" $i) "a""#)),
    ("a loop of semverCompare", STEPS, |p| endless(p, r#"$_ := semverCompare ">=1.20-0" "1.34.3""#)),
    ("a loop of dates", STEPS, |p| endless(p, r#"$_ := now | date "2006-01-02""#)),
    ("a loop of uuidv4", STEPS, |p| endless(p, "$_ := uuidv4")),
    ("a loop of addf", STEPS, |p| endless(p, "$_ := addf $i 0.5")),
    ("a loop of bcrypt", SLOW_CALLS, |p| endless(p, r#"$_ := bcrypt "a""#)),
    ("a loop of certificates", SLOW_CALLS, |p| endless(p, r#"$_ := (genCA "a" 1).Cert"#)),
    ("a loop of elliptic keys", STEPS, |p| endless(p, r#"$_ := len (genPrivateKey "ecdsa")"#)),
];

const DOCUMENT: &str = "key@:\n  name: some words\n  ports: [80, 443]\n";

/// Repeats an action with `$i`, a map `$m`, a list `$l`, and 4 KiB of YAML in `$s`.
fn looping(action: &str) -> String {
    let start = format!("{{{{ $s := `{}` }}}}", each(100, DOCUMENT));
    start
        + "{{ $m := dict }}{{ $l := list 1 }}{{ range $i := 1000000000 }}{{ "
        + action
        + " }}{{ end }}"
}

fn endless(project: Project, action: &str) -> Outcome<Project> {
    project
        .values(each(100, DOCUMENT))?
        .template(looping(action))
}

fn alias_bomb() -> String {
    "a0: &a0 x\n".to_owned()
        + &each(
            30,
            "a@+: &a@+ [*a@, *a@, *a@, *a@, *a@, *a@, *a@, *a@, *a@]\n",
        )
}

/// State files of which each names the next, and has a release.
fn chain(project: Project, count: usize, link: &str) -> Outcome<Project> {
    let text = format!("{link}\nreleases: [{{name: r@, chart: c, values: [{{a: 1}}]}}]");
    project
        .state("helmfiles: [0.yaml]")?
        .files(count, "@.yaml", &text)?
        .file(&format!("{count}.yaml"), "")
}

fn hcl(project: Project, body: &str) -> Outcome<Project> {
    project
        .state("values: [v.hcl]")?
        .file("v.hcl", format!("values {{\n{body}\n}}\n"))
}

fn subcharts(project: Project, depth: usize, more: &str) -> Outcome<Project> {
    (0..depth).try_fold(project, |project, level| {
        project.chart(&format!("c{}", "/charts/c".repeat(level)), "c", more)
    })
}
