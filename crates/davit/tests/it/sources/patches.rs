//! Folders of manifests, kustomizations, patches and added subcharts print as under helmfile.

use super::same_template;
use super::server::ChartRepository;
use crate::support::Folder;

const OBJECTS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
    name: {{ .Release.Name }}
data: {values: {{ toJson .Values | quote }}, literal: '{{ \"{{ stays }}\" }}'}
---
apiVersion: v1
kind: Service
metadata: {name: s, namespace: own, annotations: {helm.sh/hook: pre-install}}
spec:
  ports:
  - port: 80
";

const CRD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: things.example.test\n";

#[test]
fn a_folder_of_manifests_keeps_its_styles_and_comments() {
    let folder = Folder::new();
    folder.write("raw/styles.yaml", include_str!("styles.yaml"));
    folder.write(
        "raw/deep er/b.yml",
        r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "{{ b }}"}}"#,
    );
    folder.write(
        "raw/c.yaml.gotmpl",
        "kind: Service\r\nmetadata:\r\n  name: {{ .Release.Name }}\r\n",
    );
    folder
        .write(
            "raw/d.yaml",
            "# licence\n---\nkind: Unknown\nmetadata:\n  name: d\n# end\n",
        )
        .write("raw/e.yaml", "# only\n");
    folder.write("raw/README.md", "No manifest.");
    folder.write(
        "helmfile.yaml",
        "releases:\n- {name: a, chart: ./raw}\n- {name: b, chart: raw, namespace: ns}\n\
         - {name: c, chart: ./raw/, namespace: ns, forceNamespace: '123', version: 2.0.0}\n",
    );
    let manifests = same_template(&folder, &[]);
    assert!(manifests.contains("namespace: ns") && manifests.contains("{{ b }}"));
}

#[test]
fn a_kustomization_takes_images_and_affixes_from_the_values() {
    let folder = Folder::new();
    folder.write("base/kustomization.yaml", "resources: [pod.yaml]\n");
    folder.write("base/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: web}]}\n");
    folder.write(
        "live/kustomization.yaml",
        "resources: [../base]\nconfigMapGenerator: [{name: c, literals: ['a={{ b }}']}]\n",
    );
    folder.write("values.yaml", "images: [{name: web, newName: other, newTag: 1.10}]\nnamePrefix: pre-\nnameSuffix: -post\n");
    folder.write(
        "helmfile.yaml",
        "releases:\n- {name: a, chart: ./live, namespace: ns, values: [values.yaml]}\n",
    );
    assert!(same_template(&folder, &[]).contains("image: other:1.10"));
    folder
        .davit(&["template", "--set", "a=b"])
        .exits(1)
        .says("a kustomization takes no `set` values");
}

#[test]
fn patches_and_transformers_change_the_rendered_chart() {
    let folder = Folder::new();
    folder
        .chart("app", OBJECTS)
        .write("app/crds/things.yaml", CRD);
    folder
        .write("app/templates/NOTES.txt", "Hello.")
        .write("app/values.yaml", "own: 1\n");
    folder.write(
        "app/charts/sub/Chart.yaml",
        "apiVersion: v2\nname: sub\nversion: 1.0.0\n",
    );
    folder.write(
        "app/charts/sub/templates/all.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: sub\n",
    );
    folder.write("merge.yaml.gotmpl", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {added: x}}");
    folder.write(
        "helmfile.yaml",
        "releases:
- name: a
  chart: ./app
  values: [{given: 2}]
  set: [{name: set, value: '3'}]
  strategicMergePatches: [merge.yaml.gotmpl]
  jsonPatches:
  - target: {version: v1, kind: Service, name: s}
    patch: [{op: replace, path: /spec/ports/0/port, value: 8080}]
  transformers:
  - {apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {team: x}, fieldSpecs: [{path: metadata/labels, create: true}]}
- {name: b, chart: ./app, namespace: ns, forceNamespace: forced}
",
    );
    assert!(same_template(&folder, &[]).contains("port: 8080"));
    assert!(same_template(&folder, &["--include-crds"]).contains("things.example.test"));

    folder.write(
        "merge.yaml.gotmpl",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}",
    );
    folder
        .davit(&["template"])
        .exits(1)
        .says("helmfile.yaml:2")
        .says("cannot apply the patches")
        .says("absent");
}

#[test]
fn subcharts_are_added_to_local_and_published_charts() {
    let site = ChartRepository::new(&["app-1.0.0", "db-1.0.0", "db-2.0.0"]);
    let folder = Folder::new();
    folder.chart("local", OBJECTS).chart(
        "extra",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: extra}\n",
    );
    folder.write(
        "helmfile.yaml",
        format!(
            "repositories: [{{name: r, url: '{}'}}]
releases:
- name: a
  chart: ./local
  values: [{{store: {{size: 1}}, idle: {{enabled: false}}}}]
  dependencies: [{{chart: r/db, version: 1.x, alias: store}}, {{chart: r/app, version: 1.0.0, alias: idle}}, {{chart: ./extra, version: 0.1.0}}]
- name: b
  chart: r/app
  dependencies: [{{chart: r/db, version: 2.0.0}}]
  strategicMergePatches: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: b-db}}, data: {{added: x}}}}]
",
            site.server.url
        ),
    );
    let manifests = same_template(&folder, &[]);
    assert!(
        manifests.contains("a-store")
            && !manifests.contains("a-idle")
            && manifests.contains("added: x")
    );
}
