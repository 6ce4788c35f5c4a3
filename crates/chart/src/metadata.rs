//! `Chart.yaml`.

use std::collections::BTreeMap;

use davit_gocompat::semver::{Range, Version};
use davit_gocompat::yaml::{self, Dialect, Node};
use davit_gocompat::{Data, fmt};

/// What `Chart.yaml` says. An absent string is empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the fields are the keys of Chart.yaml")]
pub struct Metadata {
    pub name: String,
    pub home: String,
    pub sources: Vec<String>,
    pub version: String,
    pub description: String,
    pub keywords: Vec<String>,
    pub maintainers: Vec<Maintainer>,
    pub icon: String,
    pub api_version: String,
    pub condition: String,
    pub tags: String,
    pub app_version: String,
    pub deprecated: bool,
    pub annotations: BTreeMap<String, String>,
    pub kube_version: String,
    /// Also from `requirements.yaml`. helm treats an absent list and an empty one differently.
    pub dependencies: Option<Vec<Dependency>>,
    /// `type`.
    pub kind: String,
}

/// An entry of `maintainers`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are the keys of Chart.yaml")]
pub struct Maintainer {
    pub name: String,
    pub email: String,
    pub url: String,
}

/// An entry of `dependencies`. An absent string is empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the fields are the keys of Chart.yaml")]
pub struct Dependency {
    pub name: String,
    pub version: String,
    pub repository: String,
    pub condition: String,
    pub tags: Vec<String>,
    pub enabled: bool,
    pub import_values: Vec<Import>,
    pub alias: String,
}

/// An entry of `import-values`. A bare `name` imports `exports.name` to `.`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The dotted path of a map in the subchart's values.
    pub child: String,
    /// Where it goes in the parent's, or `.` for the top.
    pub parent: String,
}

type Decoded<T> = Result<T, yaml::Error>;

impl Metadata {
    /// Reads and checks a `Chart.yaml`.
    pub fn parse(text: &str) -> Result<Self, yaml::Error> {
        let root = yaml::parse_node(text, Dialect::Kubernetes)?;
        let root = root
            .filter(|root| !root.is_null())
            .ok_or_else(|| yaml::Error {
                position: yaml::Position { line: 1, column: 1 },
                problem: "the file is empty".into(),
            })?;
        let fields = Fields::of(&root)?;
        let metadata = Self {
            name: fields.clean("name")?,
            home: fields.clean("home")?,
            sources: fields.list("sources", clean)?.unwrap_or_default(),
            version: fields.get("version").map_or(Ok(String::new()), string)?,
            description: fields.clean("description")?,
            keywords: fields.list("keywords", clean)?.unwrap_or_default(),
            maintainers: fields
                .list("maintainers", Maintainer::decode)?
                .unwrap_or_default(),
            icon: fields.clean("icon")?,
            api_version: Some(fields.clean("apiVersion")?)
                .filter(|given| !given.is_empty())
                .unwrap_or_else(|| "v1".into()),
            condition: fields.clean("condition")?,
            tags: fields.clean("tags")?,
            app_version: fields.clean("appVersion")?,
            deprecated: fields.flag("deprecated")?,
            annotations: fields
                .get("annotations")
                .map(string_map)
                .transpose()?
                .unwrap_or_default(),
            kube_version: fields.clean("kubeVersion")?,
            dependencies: dependencies(&fields)?,
            kind: fields.clean("type")?,
        };
        metadata.check(&fields)?;
        Ok(metadata)
    }

    /// Takes the dependencies of a `requirements.yaml`, where charts of API version 1 keep them.
    pub(crate) fn add_requirements(&mut self, text: &str) -> Result<(), yaml::Error> {
        if let Some(root) =
            yaml::parse_node(text, Dialect::Kubernetes)?.filter(|root| !root.is_null())
        {
            self.dependencies = dependencies(&Fields::of(&root)?)?.or(self.dependencies.take());
        }
        Ok(())
    }

    /// The declared dependencies.
    pub fn dependencies(&self) -> &[Dependency] {
        self.dependencies.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_library(&self) -> bool {
        self.kind == "library"
    }

    fn check(&self, fields: &Fields) -> Decoded<()> {
        let (key, problem) = if self.name.is_empty() {
            ("name", "name is required".into())
        } else if self.name.contains('/') || matches!(self.name.as_str(), "." | "..") {
            ("name", format!("name {:?} is not allowed", self.name))
        } else if self.version.is_empty() {
            ("version", "version is required".into())
        } else if Version::parse(&self.version).is_err() {
            (
                "version",
                format!("version {:?} is not a semantic version", self.version),
            )
        } else if !matches!(self.kind.as_str(), "" | "application" | "library") {
            ("type", "type must be application or library".into())
        } else {
            return Ok(());
        };
        Err(invalid(fields.get(key).unwrap_or(fields.0), problem))
    }
}

impl Maintainer {
    fn decode(node: &Node) -> Decoded<Self> {
        let fields = Fields::of(node)?;
        Ok(Self {
            name: fields.clean("name")?,
            email: fields.clean("email")?,
            url: fields.clean("url")?,
        })
    }
}

impl Dependency {
    /// The name under which the subchart's values stand: its alias, or else its name.
    pub fn key(&self) -> &str {
        if self.alias.is_empty() {
            &self.name
        } else {
            &self.alias
        }
    }

    /// Whether a chart has this dependency's name, and a version in its range.
    pub fn is_met_by(&self, chart: &Metadata) -> bool {
        chart.name == self.name && in_range(&self.version, &chart.version)
    }

    fn decode(node: &Node) -> Decoded<Self> {
        let fields = Fields::of(node)?;
        let alias = fields.clean("alias")?;
        if !alias
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            return Err(invalid(
                node,
                format!("alias {alias:?} may hold only letters, digits, _ and -"),
            ));
        }
        let imports = fields.list("import-values", |node| Ok(Import::decode(node)))?;
        Ok(Self {
            name: fields.clean("name")?,
            version: fields.clean("version")?,
            repository: fields.clean("repository")?,
            condition: fields.clean("condition")?,
            tags: fields.list("tags", clean)?.unwrap_or_default(),
            enabled: fields.flag("enabled")?,
            import_values: imports.into_iter().flatten().flatten().collect(),
            alias,
        })
    }
}

impl Import {
    fn decode(node: &Node) -> Option<Self> {
        let entry = node.to_data();
        let side = |key| fmt::data(entry.get(key).unwrap_or(&Data::Null));
        match &entry {
            Data::Str(name) => Some(Self {
                child: format!("exports.{name}"),
                parent: ".".into(),
            }),
            Data::Map(_) => Some(Self {
                child: side("child"),
                parent: side("parent"),
            }),
            _ => None,
        }
    }
}

/// Whether both parse, and the version is in the range.
pub(crate) fn in_range(range: &str, version: &str) -> bool {
    matches!((Range::parse(range), Version::parse(version)), (Ok(range), Ok(version)) if range.matches(&version))
}

fn dependencies(fields: &Fields) -> Decoded<Option<Vec<Dependency>>> {
    let mut keys = rustc_hash::FxHashSet::default();
    fields.list("dependencies", |node| {
        let dependency = Dependency::decode(node)?;
        if !keys.insert(dependency.key().to_owned()) {
            let problem = format!(
                "more than one dependency with name or alias {:?}",
                dependency.key()
            );
            return Err(invalid(node, problem));
        }
        Ok(dependency)
    })
}

/// A map read as a Go struct: keys match in any case, and unknown ones are ignored.
struct Fields<'a>(&'a Node);

impl<'a> Fields<'a> {
    fn of(node: &'a Node) -> Decoded<Self> {
        node.as_map()
            .map(|_| Self(node))
            .ok_or_else(|| invalid(node, "expected a map"))
    }

    fn get(&self, key: &str) -> Option<&'a Node> {
        let matching = self
            .0
            .as_map()?
            .iter()
            .filter(|entry| entry.key.eq_ignore_ascii_case(key));
        let last = matching
            .filter(|entry| !entry.value.is_null())
            .max_by_key(|entry| &entry.key);
        last.map(|entry| &entry.value)
    }

    fn clean(&self, key: &str) -> Decoded<String> {
        self.get(key).map_or(Ok(String::new()), clean)
    }

    fn flag(&self, key: &str) -> Decoded<bool> {
        let Some(node) = self.get(key) else {
            return Ok(false);
        };
        node.to_data()
            .as_bool()
            .ok_or_else(|| invalid(node, format!("{key} must be true or false")))
    }

    fn list<T>(&self, key: &str, item: impl FnMut(&Node) -> Decoded<T>) -> Decoded<Option<Vec<T>>> {
        let Some(node) = self.get(key) else {
            return Ok(None);
        };
        let items = node
            .as_list()
            .ok_or_else(|| invalid(node, format!("{key} must be a list")))?;
        items.iter().map(item).collect::<Decoded<_>>().map(Some)
    }
}

/// What a Go `string` field receives from helm's YAML, which respells numbers: `1.10` is `1.1`.
pub(crate) fn scalar_text(value: &Data) -> Option<String> {
    match value {
        Data::Null => Some(String::new()),
        Data::Float(number) => Some(yaml::float32_text(*number)),
        Data::List(_) | Data::Map(_) => None,
        _ => Some(fmt::data(value)),
    }
}

fn string(node: &Node) -> Decoded<String> {
    let text = node
        .as_scalar()
        .and_then(|scalar| scalar_text(&scalar.value));
    text.ok_or_else(|| invalid(node, "expected a string"))
}

/// A string with every kind of white space made a space, and without control characters.
fn clean(node: &Node) -> Decoded<String> {
    let is_invisible = |c: char| {
        c.is_control()
            || matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{FEFF}')
    };
    let text = string(node)?;
    let spaced = text
        .chars()
        .map(|c| if c.is_whitespace() { ' ' } else { c });
    Ok(spaced.filter(|c| !is_invisible(*c)).collect())
}

fn string_map(node: &Node) -> Decoded<BTreeMap<String, String>> {
    let entries = node
        .as_map()
        .ok_or_else(|| invalid(node, "expected a map"))?;
    entries
        .iter()
        .map(|entry| Ok((entry.key.to_string(), string(&entry.value)?)))
        .collect()
}

fn invalid(node: &Node, problem: impl Into<String>) -> yaml::Error {
    yaml::Error {
        position: node.position,
        problem: problem.into(),
    }
}
