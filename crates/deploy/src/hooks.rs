//! Runs helmfile hooks.

use davit_exec::{Command, Stop};
use davit_helmfile::{Hook, HookCall, HookEvent, Release, State};

use crate::{Error, ErrorKind, Project, warn};

impl Project {
    /// What a hook is told about an event of this run's command, when nothing has failed.
    pub fn event(&self, event: HookEvent) -> HookCall<'static> {
        HookCall {
            event,
            error: None,
            command: self.settings().command,
        }
    }

    /// Runs the hooks of `release`, or else the global ones of `state`, for an event.
    ///
    /// They run in order, and the first failure ends them.
    pub fn run_hooks(
        &self,
        state: &State,
        release: Option<&Release>,
        call: HookCall<'_>,
        stop: &Stop,
    ) -> Result<(), Error> {
        let hooks = release.map_or(&state.hooks, |release| &release.hooks);
        let mut due = hooks.iter().filter(|hook| hook.runs_on(call.event));
        due.try_for_each(|hook| {
            if self
                .sources()
                .skips_as_untrusted(|| format!("the hook `{}`", hook.name))
            {
                return Ok(());
            }
            let ran = run(hook, state, release, call, stop);
            self.renderer().note_hook();
            ran
        })
    }

    /// For hooks whose failure helmfile only mentions.
    pub fn or_warn(&self, result: Result<(), Error>) {
        for cause in result.err().iter().flat_map(Error::diagnostics) {
            warn(&cause);
        }
    }

    /// Runs `work` between the `prepare` and `cleanup` hooks of a state and of these releases.
    ///
    /// Once the global `prepare` hooks have passed, the `cleanup` hooks run whatever happens.
    pub fn with_prepare_hooks<T>(
        &self,
        state: &State,
        releases: &[&Release],
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let stop = Stop::new();
        let fire = |release, event| self.run_hooks(state, release, self.event(event), &stop);
        fire(None, HookEvent::Prepare)?;
        let each = || releases.iter().map(|&release| Some(release));
        let result = each()
            .try_for_each(|release| fire(release, HookEvent::Prepare))
            .and_then(|()| work());
        for release in each() {
            self.or_warn(fire(release, HookEvent::Cleanup));
        }
        let cleaned = fire(None, HookEvent::Cleanup);
        result.and_then(|value| cleaned.map(|()| value))
    }
}

fn run(
    hook: &Hook,
    state: &State,
    release: Option<&Release>,
    call: HookCall<'_>,
    stop: &Stop,
) -> Result<(), Error> {
    let line = state.render_hook(hook, release, call)?;
    let owner = release
        .map(|release| format!(" of {}", release.id))
        .unwrap_or_default();
    let title = format!("{} hook `{}`{owner}", call.event, hook.name);
    tracing::debug!("{title} starts");
    let mut command = Command::new(&line.program).args(&line.args);
    if hook.show_logs {
        let title = title.clone();
        command = command.on_line(move |line| tracing::info!("{title}: {line}"));
    }
    let ran = command.dir(&state.folder).stop_with(stop).run();
    ran.map(drop).map_err(|cause| {
        Error::at(&hook.position, format!("{title} failed: {cause}"))
            .with_kind(ErrorKind::of(&cause))
    })
}
