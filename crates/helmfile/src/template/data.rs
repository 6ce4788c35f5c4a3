//! The objects that templates see, shaped like helmfile's Go structs.

use davit_gocompat::template::{Dict, Fault, MapType, Object, Param, Value};
use davit_gocompat::yaml::Ordered;
use davit_gocompat::{Data, Text};

use crate::environment::Environment;
use crate::spec::{Item, Presence, Record, Val, encode};

/// A struct with fields and no methods.
pub(crate) struct Struct {
    type_name: &'static str,
    names: Vec<&'static str>,
    values: Vec<Value>,
}

pub(crate) fn structure(
    type_name: &'static str,
    fields: impl IntoIterator<Item = (&'static str, Value)>,
) -> Value {
    let (names, values) = fields.into_iter().unzip();
    Value::object(Struct {
        type_name,
        names,
        values,
    })
}

impl Object for Struct {
    fn type_name(&self) -> &str {
        self.type_name
    }

    fn field_names(&self) -> &[&'static str] {
        &self.names
    }

    fn field(&self, name: &str) -> Option<Value> {
        let index = self.names.iter().position(|known| *known == name)?;
        Some(self.values[index].clone())
    }
}

/// A value as Go's YAML encoder sees it: the fields of a struct keep their order, in lower case.
pub(super) fn for_yaml(value: &Value) -> Result<Ordered, Fault> {
    if let Some(Spec(record)) = value.downcast() {
        return Ok(Ordered::Fields(encode::fields(record)));
    }
    let Some(Struct { names, values, .. }) = value.downcast() else {
        return value.to_data().map(Ordered::Data);
    };
    let field = |(name, value): (&&str, _)| Ok((name.to_lowercase().into(), for_yaml(value)?));
    let fields = names.iter().zip(values).map(field);
    fields.collect::<Result<_, Fault>>().map(Ordered::Fields)
}

/// `.Environment`, with `values` as its `.Values`.
pub(crate) fn environment(env: &Environment, values: &Data) -> Value {
    structure(
        "environment.Environment",
        [
            ("Name", env.name.clone().into()),
            ("KubeContext", env.kube_context.clone().into()),
            ("Values", values.clone().into()),
            ("Defaults", env.defaults.clone().into()),
            ("CLIOverrides", env.set_values.clone().into()),
        ],
    )
}

/// The root for state files and environment values files.
pub(crate) fn for_state(env: &Environment, namespace: &str, values: &Data) -> Value {
    let values = Value::from(values.clone());
    structure(
        "*state.EnvironmentTemplateData",
        [
            ("Environment", environment(env, &env.values_with_flags())),
            ("Namespace", namespace.into()),
            ("Values", values.clone()),
            ("StateValues", values),
        ],
    )
}

/// The keys of a release that `.Release` shows to its own fields and values files.
pub(crate) const RELEASE_FIELDS: [(&str, &str); 6] = [
    ("Name", "name"),
    ("Namespace", "namespace"),
    ("Labels", "labels"),
    ("Chart", "chart"),
    ("ChartVersion", "version"),
    ("KubeContext", "kubeContext"),
];

/// The root for a release's fields and values files.
pub(crate) fn for_release(
    env: &Environment,
    values: &Data,
    state: &Record,
    release: &Record,
) -> Value {
    let values = Value::from(values.clone());
    let release = RELEASE_FIELDS.map(|(field, key)| (field, read(release, key)));
    structure(
        "state.releaseTemplateData",
        [
            ("Environment", environment(env, &env.values)),
            (
                "Release",
                structure("state.releaseTemplateDataRelease", release),
            ),
            ("Values", values.clone()),
            ("StateValues", values),
            ("KubeContext", read(state, "kubeContext")),
            ("Namespace", read(state, "namespace")),
            ("Chart", read(state, "chart")),
        ],
    )
}

/// A key of a record as its Go field holds it.
fn read(record: &Record, name: &str) -> Value {
    match (record.get(name), record.shape.key(name)) {
        (Some(item), _) => convert(item),
        (None, Some(key)) if key.presence != Presence::Explicit => encode::zero(key.kind).into(),
        (None, _) => Value::object(TypedNil),
    }
}

fn convert(item: &Item) -> Value {
    match &item.value {
        Val::Data(data) => data.clone().into(),
        Val::List(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Val::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, item)| (key.clone(), convert(item)));
            entries.collect::<Dict>().with_type(MapType::STRINGS).into()
        }
        Val::Record(record) => whole(record),
    }
}

/// Every key of a release, as hooks and output paths see it.
pub(crate) fn whole(record: &Record) -> Value {
    Value::object(Spec(record.clone()))
}

struct Spec(Record);

impl Object for Spec {
    fn type_name(&self) -> &str {
        "*state.ReleaseSpec"
    }

    fn field(&self, name: &str) -> Option<Value> {
        let name = match name {
            "SetValues" => "set",
            "SetStringValues" => "setString",
            "SetValuesTemplate" => "setTemplate",
            "EnvValues" => "env",
            "Kubectl" => "kubectlApply",
            other if other.starts_with(char::is_uppercase) => other,
            _ => return None,
        };
        let key = self
            .0
            .shape
            .keys
            .iter()
            .find(|key| key.name.eq_ignore_ascii_case(name))?;
        Some(read(&self.0, key.name))
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        let is_release = self.0.shape.key("installed").is_some();
        (is_release && matches!(name, "Desired" | "ChartPathOrName")).then_some(&[])
    }

    fn call(&self, name: &str, _: &[Value]) -> Result<Value, Fault> {
        Ok(match name {
            "Desired" => self.0.flag("installed").unwrap_or(true).into(),
            _ => self
                .0
                .text("chartPath")
                .or(self.0.text("chart"))
                .unwrap_or("")
                .into(),
        })
    }

    fn to_data(&self) -> Result<Data, Fault> {
        let field = |key: &crate::spec::Key| {
            let name = key.name[..1].to_uppercase() + &key.name[1..];
            Ok((name.into(), read(&self.0, key.name).to_data()?))
        };
        let fields = self.0.shape.keys.iter().map(field);
        fields
            .collect::<Result<davit_gocompat::Map, Fault>>()
            .map(Data::from)
    }
}

/// A nil pointer or error, which is false and prints as `<nil>`.
struct TypedNil;

impl Object for TypedNil {
    fn type_name(&self) -> &str {
        "<nil>"
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Nil)
    }

    fn display(&self) -> Option<String> {
        Some("<nil>".to_owned())
    }
}

/// `.Event.Error`.
pub(crate) fn error(message: Option<&str>) -> Value {
    message.map_or_else(
        || Value::object(TypedNil),
        |message| Value::object(GoError(message.into())),
    )
}

struct GoError(Text);

impl Object for GoError {
    fn type_name(&self) -> &str {
        "*errors.errorString"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        (name == "Error").then_some(&[])
    }

    fn call(&self, _: &str, _: &[Value]) -> Result<Value, Fault> {
        Ok(self.0.clone().into())
    }

    fn display(&self) -> Option<String> {
        Some(self.0.to_string())
    }
}

/// What `readDirEntries` lists.
pub(super) struct DirEntry {
    pub(super) name: String,
    pub(super) is_dir: bool,
    pub(super) size: u64,
}

impl Object for DirEntry {
    fn type_name(&self) -> &str {
        "*os.unixDirent"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        matches!(name, "Name" | "IsDir" | "Info" | "Size").then_some(&[])
    }

    fn call(&self, method: &str, _: &[Value]) -> Result<Value, Fault> {
        let name = self.name.clone();
        Ok(match method {
            "Name" => name.into(),
            "IsDir" => self.is_dir.into(),
            "Size" => Value::Int64(self.size.cast_signed()),
            _ => Value::object(Self { name, ..*self }),
        })
    }

    fn display(&self) -> Option<String> {
        Some(match self.is_dir {
            true => format!("d {}/", self.name),
            false => format!("- {}", self.name),
        })
    }
}
