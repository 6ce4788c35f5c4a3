//! The objects that templates see: `.Values`, `.Chart`, `.Release`, `.Capabilities` and `.Template`.

use std::rc::Rc;
use std::sync::Arc;

use davit_gocompat::Text;
use davit_gocompat::template::{Dict, Fault, MapMethod, MapType, Object, Param, Value};
use davit_gocompat::yaml::{self, Dialect};

use super::Reads;
use super::files::Files;
use super::record::{Layout, Record};
use crate::instance::Instance;
use crate::values::coalesce::at;
use crate::{Capabilities, ClusterReads, Dependency, Helm, KubeVersion, RenderOptions};

/// What all charts of a release share.
pub(super) struct Context<'a> {
    helm: &'a Helm,
    release: Dict,
    capabilities: Value,
}

impl<'a> Context<'a> {
    pub(super) fn new(options: &RenderOptions<'a>, reads: Rc<Reads>) -> Self {
        let RenderOptions {
            helm,
            release,
            capabilities,
            ..
        } = *options;
        Self {
            helm,
            release: Dict::from_iter([
                ("Name", text(&release.name)),
                ("Namespace", text(&release.namespace)),
                ("IsUpgrade", release.is_upgrade.into()),
                ("IsInstall", (!release.is_upgrade).into()),
                ("Revision", Value::Int(release.revision.into())),
                ("Service", "Helm".into()),
            ]),
            capabilities: Value::object(Cluster {
                capabilities: capabilities.clone(),
                helm: helm.clone(),
                reads,
            }),
        }
    }

    pub(super) fn scope(
        &self,
        instance: &Instance,
        is_root: bool,
        values: Dict,
        subcharts: Dict,
    ) -> Dict {
        Dict::from_iter([
            ("Chart", self.chart(instance, is_root)),
            (
                "Files",
                Value::object(Files {
                    files: instance.chart.files.clone(),
                    fails_on_empty_lines: self.helm.fails_on_lines_of_empty_file(),
                }),
            ),
            ("Release", self.release.clone().into()),
            ("Capabilities", self.capabilities.clone()),
            ("Values", as_values(values, self.helm)),
            ("Subcharts", subcharts.into()),
        ])
    }

    fn chart(&self, instance: &Instance, is_root: bool) -> Value {
        let metadata = &instance.chart.metadata;
        let maintainers = metadata.maintainers.iter().map(|maintainer| {
            self.structure(
                &MAINTAINER,
                vec![
                    text(&maintainer.name),
                    text(&maintainer.email),
                    text(&maintainer.url),
                ],
            )
        });
        let dependencies = instance
            .dependencies()
            .into_iter()
            .map(|(name, dependency)| {
                self.dependency(
                    name,
                    dependency,
                    dependency.enabled || instance.enabled.is_some(),
                )
            });
        let annotations = metadata
            .annotations
            .iter()
            .map(|(key, value)| (key.as_str(), text(value)));
        let annotations = if metadata.annotations.is_empty() {
            Dict::nil()
        } else {
            annotations.collect()
        };
        let values = vec![
            instance.name.into(),
            text(&metadata.home),
            self.strings(&metadata.sources),
            text(&metadata.version),
            text(&metadata.description),
            self.strings(&metadata.keywords),
            maintainers.collect::<Vec<_>>().into(),
            text(&metadata.icon),
            text(&metadata.api_version),
            text(&metadata.condition),
            text(&metadata.tags),
            text(&metadata.app_version),
            metadata.deprecated.into(),
            annotations.with_type(MapType::STRINGS).into(),
            text(&metadata.kube_version),
            dependencies.collect::<Vec<_>>().into(),
            text(&metadata.kind),
            is_root.into(),
        ];
        self.structure(&CHART, values)
    }

    fn dependency(&self, name: &str, dependency: &Dependency, enabled: bool) -> Value {
        let imports = dependency.import_values.iter().map(|import| {
            let sides = [
                ("child", text(&import.child)),
                ("parent", text(&import.parent)),
            ];
            Dict::from_iter(sides).with_type(MapType::STRINGS).into()
        });
        let values = vec![
            name.into(),
            text(&dependency.version),
            text(&dependency.repository),
            text(&dependency.condition),
            self.strings(&dependency.tags),
            enabled.into(),
            imports.collect::<Vec<Value>>().into(),
            text(&dependency.alias),
        ];
        self.structure(&DEPENDENCY, values)
    }

    /// helm 3 hands templates the structs of `Chart.yaml`; helm 4 turns them into maps.
    fn structure(&self, layout: &'static Layout, values: Vec<Value>) -> Value {
        if self.helm.is_4() {
            layout
                .fields
                .iter()
                .copied()
                .zip(values)
                .collect::<Dict>()
                .into()
        } else {
            Value::object(Record { layout, values })
        }
    }

    fn strings(&self, items: &[String]) -> Value {
        if self.helm.is_4() {
            items
                .iter()
                .map(|item| text(item))
                .collect::<Vec<_>>()
                .into()
        } else {
            Value::strings(items.iter().map(String::as_str))
        }
    }
}

fn text(text: &str) -> Value {
    text.into()
}

pub(super) fn template(name: Text, base_path: Text, helm: &Helm) -> Value {
    as_values(
        Dict::from_iter([("Name", name.into()), ("BasePath", base_path.into())]),
        helm,
    )
}

/// Gives a map the type and the methods of helm's `Values`.
pub(super) fn as_values(map: Dict, helm: &Helm) -> Value {
    static IN_3: MapType = MapType {
        name: "chartutil.Values",
        methods: VALUES_METHODS,
    };
    static IN_4: MapType = MapType {
        name: "common.Values",
        methods: VALUES_METHODS,
    };
    map.with_type(if helm.is_4() { &IN_4 } else { &IN_3 })
        .into()
}

const VALUES_METHODS: &[(&str, MapMethod)] = &[
    ("AsMap", |values, _| {
        Ok(if values.is_empty() {
            Dict::new()
        } else {
            values.clone().with_type(MapType::ANY)
        }
        .into())
    }),
    ("YAML", |values, _| {
        let written = yaml::to_string(&Value::from(values.clone()).to_data()?, Dialect::Helm);
        written
            .map(Value::from)
            .map_err(|error| Fault::new(error.to_string()))
    }),
    ("Table", |values, args| {
        match at(values, path_argument(args)?) {
            Some(table @ Value::Dict(_)) => Ok(table),
            _ => Err(Fault::new(format!(
                "{:?} is not a table",
                path_argument(args)?
            ))),
        }
    }),
    ("PathValue", |values, args| {
        match at(values, path_argument(args)?) {
            None | Some(Value::Dict(_)) => Err(Fault::new(format!(
                "{:?} is not a value",
                path_argument(args)?
            ))),
            Some(value) => Ok(value),
        }
    }),
];

fn path_argument(args: &[Value]) -> Result<&str, Fault> {
    match args {
        [Value::Str(path)] => Ok(path),
        _ => Err(Fault::new("expected one argument, a dotted path")),
    }
}

static CHART: Layout = Layout {
    type_name: "struct { chart.Metadata; IsRoot bool }",
    fields: &[
        "Name",
        "Home",
        "Sources",
        "Version",
        "Description",
        "Keywords",
        "Maintainers",
        "Icon",
        "APIVersion",
        "Condition",
        "Tags",
        "AppVersion",
        "Deprecated",
        "Annotations",
        "KubeVersion",
        "Dependencies",
        "Type",
        "IsRoot",
    ],
    keys: &[
        "name",
        "home",
        "sources",
        "version",
        "description",
        "keywords",
        "maintainers",
        "icon",
        "apiVersion",
        "condition",
        "tags",
        "appVersion",
        "deprecated",
        "annotations",
        "kubeVersion",
        "dependencies",
        "type",
        "IsRoot",
    ],
    kept_when_empty: &["IsRoot"],
};

static MAINTAINER: Layout = Layout {
    type_name: "*chart.Maintainer",
    fields: &["Name", "Email", "URL"],
    keys: &["name", "email", "url"],
    kept_when_empty: &[],
};

static DEPENDENCY: Layout = Layout {
    type_name: "*chart.Dependency",
    fields: &[
        "Name",
        "Version",
        "Repository",
        "Condition",
        "Tags",
        "Enabled",
        "ImportValues",
        "Alias",
    ],
    keys: &[
        "name",
        "version",
        "repository",
        "condition",
        "tags",
        "enabled",
        "import-values",
        "alias",
    ],
    kept_when_empty: &["name", "repository"],
};

static BUILD_INFO: Layout = Layout {
    type_name: "version.BuildInfo",
    fields: &[
        "Version",
        "GitCommit",
        "GitTreeState",
        "GoVersion",
        "KubeClientVersion",
    ],
    keys: &[
        "version",
        "git_commit",
        "git_tree_state",
        "go_version",
        "kube_client_version",
    ],
    kept_when_empty: &[],
};

/// `.Capabilities`, which notes what is read of it.
struct Cluster {
    capabilities: Capabilities,
    helm: Helm,
    reads: Rc<Reads>,
}

impl Object for Cluster {
    fn type_name(&self) -> &str {
        if self.helm.is_4() {
            "*common.Capabilities"
        } else {
            "*chartutil.Capabilities"
        }
    }

    fn field_names(&self) -> &[&'static str] {
        &["KubeVersion", "APIVersions", "HelmVersion"]
    }

    fn field(&self, name: &str) -> Option<Value> {
        let (helm, is_4) = (&self.helm, self.helm.is_4());
        match name {
            "KubeVersion" => {
                self.reads.cluster.update(|reads| ClusterReads {
                    kube_version: true,
                    ..reads
                });
                Some(Value::object(Kubernetes {
                    version: self.capabilities.kube_version.clone(),
                    is_4,
                }))
            }
            "APIVersions" => {
                self.reads.cluster.update(|reads| ClusterReads {
                    api_versions: true,
                    ..reads
                });
                Some(Value::object(VersionSet {
                    names: self.capabilities.api_versions.clone(),
                    is_4,
                }))
            }
            "HelmVersion" => {
                self.reads.helm_version.set(true);
                let known = [
                    &helm.version,
                    &helm.git_commit,
                    &helm.git_tree_state,
                    &helm.go_version,
                ];
                let client = is_4.then(|| format!("v1.{}", helm.kubernetes_minor()).into());
                let values = known
                    .map(|field| text(field))
                    .into_iter()
                    .chain(client)
                    .collect();
                Some(Value::object(Record {
                    layout: &BUILD_INFO,
                    values,
                }))
            }
            _ => None,
        }
    }
}

struct Kubernetes {
    version: KubeVersion,
    is_4: bool,
}

impl Object for Kubernetes {
    fn type_name(&self) -> &str {
        if self.is_4 {
            "common.KubeVersion"
        } else {
            "chartutil.KubeVersion"
        }
    }

    fn field_names(&self) -> &[&'static str] {
        &["Version", "Major", "Minor"]
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "Version" => Some(text(&self.version.version)),
            "Major" => Some(text(&self.version.major)),
            "Minor" => Some(text(&self.version.minor)),
            _ => None,
        }
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        matches!(name, "GitVersion" | "String").then_some(&[])
    }

    fn call(&self, name: &str, _: &[Value]) -> Result<Value, Fault> {
        Ok(text(if name == "String" {
            &self.version.compared
        } else {
            &self.version.version
        }))
    }

    fn display_in_action(&self) -> Option<String> {
        Some(self.version.compared.clone())
    }

    /// `String` is a method of the pointer, and a function gets a copy. helm 4's has a private field.
    fn display(&self) -> Option<String> {
        let KubeVersion {
            version,
            compared,
            major,
            minor,
        } = &self.version;
        self.is_4
            .then(|| format!("{{{version} {compared} {major} {minor}}}"))
    }
}

struct VersionSet {
    names: Arc<[Text]>,
    is_4: bool,
}

impl Object for VersionSet {
    fn type_name(&self) -> &str {
        if self.is_4 {
            "common.VersionSet"
        } else {
            "chartutil.VersionSet"
        }
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        (name == "Has").then_some(&[Param::Str])
    }

    fn call(&self, _: &str, args: &[Value]) -> Result<Value, Fault> {
        let wanted = args.first().and_then(Value::as_str);
        Ok(self.names.iter().any(|name| Some(&**name) == wanted).into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::strings(self.names.iter().cloned()))
    }
}
