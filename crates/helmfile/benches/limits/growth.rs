//! Projects that grow in one direction, within the limits.

use crate::Outcome;
use crate::project::{Project, each};

/// What grows, the larger of its two sizes, and what writes the project.
type Case = (&'static str, usize, fn(Project, usize) -> Outcome<Project>);

const RELEASE: &str = "- {name: r@, chart: c}\n";

#[rustfmt::skip]
pub(crate) const CASES: &[Case] = &[
    ("keys in values", 200_000, |p, n| p.values(each(n, "k@: {a: 1}\n"))?.template("{{ toYaml .Values }}")),
    ("keys on one line of JSON", 200_000, |p, n| p.values(format!("{{{}}}", each(n, r#""é@": [1], "#)))?.template("{{ toJson .Values }}")),
    ("lines of one scalar", 2_000_000, |p, n| p.values(format!("a: |\n{}", each(n, "  line é @\n")))?.template("{{ toYaml .Values }}")),
    ("aliases", 100_000, |p, n| p.values(format!("a: &a {{b: 1}}\n{}", each(n, "k@: {<<: *a}\n")))),
    ("documents in values", 100_000, |p, n| p.values(each(n, "---\na: {k@: 1}\n"))),
    ("values files", 10_000, |p, n| p.files(n, "@.yaml", "a: {k@: 1}")?.state(format!("releases: [{{name: r, chart: c, values: [{}]}}]", each(n, "@.yaml, ")))),
    ("state values files", 10_000, |p, n| p.files(n, "v/@.yaml", "a: {k@: 1}")?.state("values: [v/*.yaml]")),
    ("`set` entries in one list item", 20_000, |p, n| p.state(format!("releases:\n- name: r\n  chart: c\n  set:\n{}", each(n, "  - {name: 'a[0].k@', value: x}\n")))),
    ("HCL values", 20_000, |p, n| p.state("values: [v.hcl]")?.file("v.hcl", format!("values {{\n{}}}\n", each(n, "a@ = upper(\"é\")\n")))),

    ("releases", 20_000, |p, n| releases(p, &each(n, RELEASE))),
    ("releases on one rendered line", 20_000, |p, n| releases(p, &format!("  [{}]", each(n, "{name: {{ `r@` }}, chart: c, description: é}, ")))),
    ("releases over the state values", 10_000, |p, n| p.values(each(n, "r@: {a: 1}\n"))?.file("r.yaml.gotmpl", "a: {{ (index .Values .Release.Name).a }}")?.state("values: [v.yaml]\n---\nreleases:\n{{- range $name, $_ := .Values }}\n- {name: {{ $name }}, chart: c, values: [r.yaml.gotmpl]}\n{{- end }}")),
    ("releases with a template each", 10_000, |p, n| p.state(format!("templates:\n{}releases:\n{}", each(n, "  t@: {chart: c, wait: true}\n"), each(n, "- {name: r@, inherit: [{template: t@}], wait: false}\n")))),
    ("releases with a repository and a pin each", 10_000, |p, n| p.file("helmfile.lock", format!("dependencies:\n{}", each(n, "- {name: c@, version: 1.0.0}\n")))?.state(format!("repositories:\n{}releases:\n{}", each(n, "- {name: s@, url: u}\n"), each(n, "- {name: r@, chart: s@/c@}\n")))),
    ("needs in a chain", 20_000, |p, n| releases(p, &(each(n, "- {name: r@+, chart: c, needs: [r@]}\n") + &each(1, RELEASE)))),
    ("needs of one release", 50_000, |p, n| releases(p, &format!("{}- {{name: all, chart: c, needs: [{}]}}", each(n, RELEASE), each(n, "r@, ")))),
    ("unknown needs", 10_000, |p, n| releases(p, &each(n, "- {name: r@, chart: c, needs: [x@]}\n"))),
    ("sub-helmfiles", 10_000, |p, n| p.files(n, "s/@.yaml.gotmpl", "releases: [{name: {{ `r@` }}, chart: c}]")?.state("helmfiles: [s/*]")),
    ("sub-helmfiles in a folder", 10_000, |p, n| p.files(n, "s/@.yaml", "releases: [{name: r@, chart: c}]")?.state("helmfiles: [s]")),
    ("bases", 10_000, |p, n| p.files(n, "@.yaml", "environments: {default: {values: [{k@: 1}]}}")?.state(format!("bases: [{}]", each(n, "@.yaml, ")))),

    ("templates", 10_000, |p, n| p.files(n, "c/templates/@.yaml", "kind: A\nmetadata: {name: {{ .Release.Name }}-@}")),
    ("documents of one template", 100_000, |p, n| p.template(each(n, "---\nkind: K@\nmetadata: {name: a}\n"))),
    ("definitions", 50_000, |p, n| p.template(each(n, "{{ define `d@` }}@{{ end }}# {{ include `d@` . }}\n"))),
    ("calls of tpl", 50_000, |p, n| p.template(each(n, "# {{ tpl `{{ @ }}` . }}\n"))),
    ("variables", 9_000, |p, n| p.template(each(n, "{{ $a@ := $ }}") + &each(n, "{{ $a0 = $a@ }}"))),
    ("keys set in a loop", 300_000, |p, n| p.template(format!("{{{{ $m := dict }}}}{{{{ range $i := {n} }}}}{{{{ $_ := set $m (toString $i) 1 }}}}{{{{ end }}}}{{{{ toYaml $m }}}}"))),
    ("files read by a template", 20_000, |p, n| p.files(n, "c/f/@", "a")?.template("{{ range $name, $_ := .Files.Glob `f/*` }}# {{ $.Files.Get $name }}\n{{ end }}")),
    ("subcharts", 2_000, |p, n| p.files(n, "c/charts/s@/Chart.yaml", "name: s@\nversion: 1.0.0")?.file("c/values.yaml", each(n, "s@: {enabled: false}\n"))?.chart("c", "c", &format!("dependencies:\n{}", each(n, "- {name: s@, version: 1.x, condition: s@.enabled}\n")))),
];

fn releases(project: Project, list: &str) -> Outcome<Project> {
    project.state(format!("releases:\n{list}"))
}
