//! The functions that helmfile adds to Sprig. No error here shows a value or an argument.

use std::io::ErrorKind;
use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use davit_gocompat::suggest::closest;
use davit_gocompat::template::Param::{Any, Dict as Map, List, Str};
use davit_gocompat::template::{Dict, Fault, Host, Run, Signature, Value};
use davit_gocompat::{Text, bytes, confine, text, yaml};

use super::Renderer;
use super::data::{DirEntry, for_yaml};
use crate::host::describe;
use crate::{Command, paths};

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("envExec", &[Any, Str, List]).variadic(Str),
    Signature::new("exec", &[Str, List]).variadic(Str),
    Signature::new("expandSecretRefs", &[Map]),
    Signature::new("fetchSecretValue", &[Str]),
    Signature::new("fromYaml", &[Str]),
    Signature::new("get", &[Str]).variadic(Any),
    Signature::new("getHostByName", &[Str]),
    Signature::new("getOrNil", &[Str, Any]),
    Signature::new("include", &[Str, Any]),
    Signature::new("isDir", &[Str]),
    Signature::new("isFile", &[Str]),
    Signature::new("readDir", &[Str]),
    Signature::new("readDirEntries", &[Str]),
    Signature::new("readFile", &[Str]),
    Signature::new("required", &[Str, Any]),
    Signature::new("requiredEnv", &[Str]),
    Signature::new("setValueAtPath", &[Str, Any, Map]),
    Signature::new("toYaml", &[Any]),
    Signature::new("tpl", &[Str, Any]),
];

/// The name under which `tpl` renders its argument.
pub(super) const TPL: &str = "tpl";

const INSECURE: [&str; 5] = ["envExec", "exec", "readDir", "readDirEntries", "readFile"];

impl Host for Renderer<'_> {
    fn call(&self, name: &str, args: &[Value], run: &mut Run<'_>) -> Result<Value, Fault> {
        use Value::{Dict as D, Nil, Str as S};
        let cx = self.scope.cx;
        if cx.switches.no_insecure_functions && INSECURE.contains(&name) {
            return Err(Fault::new(
                "HELMFILE_DISABLE_INSECURE_FEATURES or \
                 HELMFILE_DISABLE_INSECURE_TEMPLATE_FUNCTIONS turns this function off",
            ));
        }
        match (name, args) {
            ("envExec", [D(env), S(program), args, input @ ..]) => {
                self.exec(env, program, args, input)
            }
            ("envExec", [Nil, S(program), args, input @ ..])
            | ("exec", [S(program), args, input @ ..]) => {
                self.exec(&Dict::new(), program, args, input)
            }
            ("expandSecretRefs", [map]) => self.look_up(map),
            ("fetchSecretValue", [reference]) => match self.look_up(reference)? {
                secret @ S(_) => Ok(secret),
                _ => Err(Fault::new("the secret is not a string")),
            },
            ("fromYaml", [S(text)]) => Value::decoded(text, || {
                let data = cx.caches.parse_generated(text, cx.switches.dialect);
                data.map(Value::from)
                    .map_err(|error| Fault::new(format!("bad YAML at {error}")))
            }),
            ("get", [S(path), root]) => get(path, root).map_err(PathError::fault),
            ("get", [S(path), default, root]) => match get(path, root) {
                Err(PathError::NoKey { .. }) => Ok(default.clone()),
                found => found.map_err(PathError::fault),
            },
            ("get", _) => Err(Fault::new(
                "the arguments are a path, an optional default and a map",
            )),
            ("getHostByName", [S(host)]) => self.address_of(host),
            ("getOrNil", [S(path), root]) => Ok(get(path, root).unwrap_or_default()),
            ("include", [S(name), dot]) => Ok(run.render(name, dot)?.into()),
            ("isDir", [S(path)]) => Ok((self.is_dir(path)? == Some(true)).into()),
            ("isFile", [S(path)]) => Ok((self.is_dir(path)? == Some(false)).into()),
            ("readDir", [S(path)]) => {
                let files = self
                    .read_dir(path)?
                    .into_iter()
                    .filter(|entry| !entry.is_dir);
                let paths = files.map(|file| paths::join(Path::new(&**path), file.name));
                Ok(Value::strings(paths.map(|path| path.display().to_string())))
            }
            ("readDirEntries", [S(path)]) => {
                let entries = self.read_dir(path)?.into_iter().map(Value::object);
                Ok(entries.collect::<Vec<_>>().into())
            }
            ("readFile", [S(path)]) => match text::read_bytes(self.probe(path)) {
                Ok(content) => Ok(Text::from(bytes::to_text(&content)).into()),
                Err(error) => Err(Fault::new(error.to_string())),
            },
            ("required", [S(message), value])
                if matches!(value, Nil) || value.as_str() == Some("") =>
            {
                Err(Fault::new(&**message))
            }
            ("required", [_, value]) => Ok(value.clone()),
            ("requiredEnv", [S(name)]) => {
                match cx.variable(name, true).filter(|value| !value.is_empty()) {
                    Some(value) => Ok(value.into()),
                    None => Err(Fault::new(format!(
                        "the environment variable `{name}` is not set"
                    ))),
                }
            }
            ("setValueAtPath", [S(path), value, D(root)]) => set_value_at_path(path, value, root),
            ("toYaml", [value]) => {
                match yaml::ordered_to_string(&for_yaml(value)?, cx.switches.dialect) {
                    Ok(text) => Ok(text.into()),
                    Err(error) => Err(Fault::new(error.to_string())),
                }
            }
            ("tpl", [text @ S(source), _]) if !source.contains("{{") => Ok(text.clone()),
            ("tpl", [S(source), dot]) => Ok(run.render_source(TPL, source, dot)?.into()),
            _ => Err(Fault::new("an argument has the wrong type")),
        }
    }

    fn env(&self, name: &str) -> Option<String> {
        self.scope.cx.variable(name, false)
    }
}

impl Renderer<'_> {
    fn exec(
        &self,
        env: &Dict,
        program: &str,
        args: &Value,
        input: &[Value],
    ) -> Result<Value, Fault> {
        let string = |what: &str, value: &Value| match value.as_str() {
            Some(text) => Ok(text.to_owned()),
            None => Err(Fault::new(format!(
                "{what} is of type {}, not a string",
                value.type_name()
            ))),
        };
        let args = args.as_list().unwrap_or_default().iter().enumerate();
        let args = args.map(|(index, arg)| string(&format!("argument {}", index + 1), arg));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        let variable =
            |(name, value): (Text, Value)| Ok((name.to_string(), string(&name, &value)?));
        let env = env.entries().into_iter().map(variable);
        let env = env.collect::<Result<Vec<_>, Fault>>()?;
        let stdin = bytes::from_text(input.first().and_then(Value::as_str).unwrap_or(""));
        self.repeatable.set(false);
        let command = Command {
            program,
            args: &args,
            dir: self.folder,
            env: &env,
            stdin: &stdin,
        };
        match self.scope.run_command(command) {
            Ok(output) => Ok(Text::from(bytes::to_text(&output)).into()),
            Err(error) => Err(Fault::new(describe(&error))),
        }
    }

    fn look_up(&self, references: &Value) -> Result<Value, Fault> {
        self.repeatable.set(false);
        let resolved = self
            .scope
            .resolve_refs(&references.to_data()?, self.state_folder);
        resolved.map(Value::from).map_err(Fault::new)
    }

    fn address_of(&self, host: &str) -> Result<Value, Fault> {
        self.repeatable.set(false);
        let address = (host, 0)
            .to_socket_addrs()
            .ok()
            .and_then(|mut all| all.next());
        let address = address.ok_or_else(|| Fault::new(format!("cannot resolve `{host}`")))?;
        Ok(address.ip().to_string().into())
    }

    fn probe(&self, path: &str) -> PathBuf {
        self.probed_files.set(true);
        self.scope.note_probed_file();
        paths::join(self.folder, path)
    }

    /// `None` if there is nothing at that path.
    fn is_dir(&self, path: &str) -> Result<Option<bool>, Fault> {
        match fs_err::metadata(self.probe(path)) {
            _ if !confine::allows(&self.probe(path)) => Ok(None),
            Ok(metadata) => Ok(Some(metadata.is_dir())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Fault::new(error.to_string())),
        }
    }

    fn read_dir(&self, path: &str) -> Result<Vec<DirEntry>, Fault> {
        if !confine::allows(&self.probe(path)) {
            return Ok(Vec::new());
        }
        let describe = |entry: std::io::Result<fs_err::DirEntry>| {
            let entry = entry?;
            let metadata = entry.metadata()?;
            Ok(DirEntry {
                name: entry.file_name().to_string_lossy().into_owned(),
                is_dir: metadata.is_dir(),
                size: metadata.len(),
            })
        };
        let entries =
            fs_err::read_dir(self.probe(path)).and_then(|all| all.map(describe).collect());
        let mut entries: Vec<_> = entries.map_err(|error| Fault::new(error.to_string()))?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }
}

/// Why a dotted path led nowhere.
enum PathError<'a> {
    NoKey { key: &'a str, within: Value },
    NotAMap { key: &'a str, within: Value },
}

impl PathError<'_> {
    fn fault(self) -> Fault {
        Fault::new(match self {
            Self::NoKey { key, within } => {
                let entries = within.as_dict().map(Dict::entries).unwrap_or_default();
                match closest(key, entries.iter().map(|(known, _)| &**known)) {
                    Some(best) => format!("there is no key `{key}`; did you mean `{best}`?"),
                    None => format!("there is no key `{key}`"),
                }
            }
            Self::NotAMap { key, within } => {
                format!(
                    "cannot read the key `{key}` of a value of type {}",
                    within.type_name()
                )
            }
        })
    }
}

fn get<'a>(mut path: &'a str, root: &Value) -> Result<Value, PathError<'a>> {
    let mut within = root.clone();
    while !path.is_empty() {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        let found = match &within {
            Value::Dict(map) => map.get(key),
            Value::Object(object) => object.field(key),
            _ => return Err(PathError::NotAMap { key, within }),
        };
        within = found.ok_or(PathError::NoKey { key, within })?;
        path = rest;
    }
    Ok(within)
}

fn set_value_at_path(path: &str, value: &Value, root: &Dict) -> Result<Value, Fault> {
    let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
    let root = Value::from(root.clone());
    match get(parents, &root).map_err(PathError::fault)? {
        Value::Dict(map) => map.insert(key, value.clone()),
        within => return Err(PathError::NotAMap { key, within }.fault()),
    }
    Ok(root)
}
