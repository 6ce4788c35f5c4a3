//! Hooks and their command lines.

use davit_gocompat::template::{Dict, Value};

use crate::context::Scope;
use crate::spec::{Item, Record};
use crate::template::{Renderer, data};
use crate::{Error, Hook, HookEvent, Release, State};

/// What a hook is told about why it runs.
#[derive(Clone, Copy, Debug)]
pub struct HookCall<'a> {
    /// `.Event.Name`.
    pub event: HookEvent,
    /// `.Event.Error`.
    pub error: Option<&'a str>,
    /// `.HelmfileCommand`, such as `apply`.
    pub command: &'a str,
}

/// A hook's command line, to be run in [`State::folder`]. It may hold secrets.
#[derive(Clone)]
pub struct HookCommand {
    /// The program.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
}

/// The hooks of a state or a release.
pub(crate) fn hooks_of(owner: &Record, scope: &Scope<'_>) -> Vec<Hook> {
    let events = HookEvent::ALL.map(HookEvent::name);
    let hook = |(index, record): (usize, &Record)| {
        for event in record
            .list("events")
            .iter()
            .filter(|event| !events.contains(&event.text()))
        {
            let warning = event
                .at
                .diagnostic(format!("there is no event `{}`", event.text()));
            let warning = warning.hint(format!("the events are {}", events.join(", ")));
            scope.warn(warning.suggest(event.text(), events));
        }
        let applies = record.get("kubectlApply").map(|_| "kubectlApply");
        if applies.is_some() && record.text("command").is_some() {
            scope.warn(
                record
                    .place_of("command")
                    .diagnostic("`command` is ignored beside `kubectlApply`"),
            );
        }
        let name = record.text("name").or(applies).or(record.text("command"));
        Hook {
            index,
            name: name.unwrap_or("").to_owned(),
            events: record.strings("events"),
            show_logs: record.is_on("showlogs"),
            position: record.at.position(),
        }
    };
    owner.records("hooks").enumerate().map(hook).collect()
}

impl State {
    /// Renders the command line of a hook of this state, or of `release`.
    pub fn render_hook(
        &self,
        hook: &Hook,
        release: Option<&Release>,
        call: HookCall<'_>,
    ) -> Result<HookCommand, Error> {
        let release = release.map(|release| self.spec_of(release));
        let record = release
            .unwrap_or(&self.inner.spec)
            .records("hooks")
            .nth(hook.index);
        let record = record.expect("the hook belongs to this release or state");
        self.inner.cx.run(|scope| {
            if scope.cx.switches.no_hooks {
                return Err(record
                    .at
                    .diagnostic("HELMFILE_DISABLE_HOOKS forbids this hook")
                    .into());
            }
            let dot = self.hook_data(release, call);
            let renderer = Renderer::new(scope, &self.folder, &self.folder);
            let render = |word: &Item| renderer.text(word.text(), &dot, Some(&word.at));
            let (program, args) = command_line(record)?;
            Ok(HookCommand {
                program: render(&program)?,
                args: args.iter().map(render).collect::<Result<_, _>>()?,
            })
        })
    }

    fn hook_data(&self, release: Option<&Record>, call: HookCall<'_>) -> Value {
        let inner = &self.inner;
        let root = Dict::new();
        root.insert(
            "Environment",
            data::environment(&inner.environment, &inner.environment.values),
        );
        root.insert("Namespace", inner.spec.text("namespace").unwrap_or(""));
        let fields = [
            ("Name", call.event.name().into()),
            ("Error", data::error(call.error)),
        ];
        root.insert("Event", data::structure("event.event", fields));
        root.insert("HelmfileCommand", call.command);
        if let Some(release) = release {
            root.insert("Values", inner.values.clone());
            root.insert("Release", data::whole(release));
        }
        root.into()
    }
}

/// The program and its arguments, not yet rendered.
fn command_line(hook: &Record) -> Result<(Item, Vec<Item>), Error> {
    let word = |text: &str| Item::new(text, &hook.at);
    if hook.get("kubectlApply").is_none() {
        let program = hook.get("command").filter(|program| !program.is_empty());
        let program = program.ok_or_else(|| hook.at.diagnostic("this hook has no `command`"))?;
        return Ok((program.clone(), hook.list("args").to_vec()));
    }
    let targets = hook.map("kubectlApply");
    let (flag, target) = match (targets.get("filename"), targets.get("kustomize")) {
        (Some(file), None) => ("-f", file),
        (None, Some(folder)) => ("-k", folder),
        _ => {
            let message = "`kubectlApply` takes either `filename` or `kustomize`";
            return Err(hook.place_of("kubectlApply").diagnostic(message).into());
        }
    };
    Ok((
        word("kubectl"),
        vec![word("apply"), word(flag), target.clone()],
    ))
}
