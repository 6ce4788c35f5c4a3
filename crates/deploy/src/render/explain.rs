//! Turns a failed render into errors that point at the user's files.

use std::path::PathBuf;

use davit_chart::{Excerpt, FailedAction, Helm, SchemaViolation};
use davit_gocompat::{template, yaml};
use davit_helmfile::{Diagnostic, Position};

use super::Job;
use super::provenance::Provenance;
use crate::Error;

/// How many values are shown beside one error of a template.
const MOST_VALUES: usize = 3;

impl Job<'_> {
    /// Points at the template, and at the lines that set the values which it reads there.
    pub(super) fn template_error(
        &self,
        error: &template::Error,
        action: FailedAction,
        helm: &Helm,
    ) -> Error {
        let Some(place) = error.place() else {
            return self.error(error);
        };
        let callees = std::iter::once(place).chain(error.callers());
        let calls = callees
            .zip(error.callers())
            .map(|(callee, caller)| match &callee.definition {
                Some(name) => format!("in {name:?}, called from {caller}"),
                None => format!("called from {caller}"),
            });
        let provenance = Provenance::new(&self.prepared.inputs, helm);
        let set = action.values.iter();
        let set = set.filter_map(|path| {
            provenance
                .slip_for(path)
                .or_else(|| provenance.setter_of(path))
        });
        self.in_chart(Diagnostic {
            position: Some(Position {
                file: self.chart_file(&place.file).into(),
                line: Some(place.line),
                column: Some(place.column),
            }),
            message: error.cause().to_string(),
            source_line: action.source_line,
            hint: error
                .nearest_name()
                .map(|name| format!("did you mean `{name}`?")),
            notes: calls.collect(),
            related: set.take(MOST_VALUES).collect(),
            ..Diagnostic::default()
        })
    }

    /// One error for each broken rule, at the line that set the value.
    pub(super) fn schema_error(&self, violations: &[SchemaViolation], helm: &Helm) -> Error {
        let provenance = Provenance::new(&self.prepared.inputs, helm);
        let error = |violation: &SchemaViolation| {
            let message =
                format!("values don't meet the specifications of the schema: {violation}");
            let setter = match violation.is_missing {
                true => provenance.slip_for(&violation.value),
                false => provenance.setter_of(&violation.value),
            };
            let Some(setter) = setter else {
                return self.error(message);
            };
            let nearest = violation
                .nearest
                .as_ref()
                .map(|key| format!("did you mean `{key}`?"));
            self.in_chart(Diagnostic {
                hint: nearest.or(setter.hint),
                // A flag has no place, so the note must name it.
                notes: Vec::from_iter(setter.position.is_none().then_some(setter.message)),
                message,
                ..setter
            })
        };
        Error::Several(violations.iter().map(error).collect())
    }

    /// Shows what the template gave, since no file has those lines.
    pub(super) fn manifest_error(
        &self,
        path: &str,
        cause: &yaml::Error,
        excerpt: Excerpt,
    ) -> Error {
        let mut rendered = Diagnostic::of_rendered(cause.position, excerpt.lines);
        let mut problem = cause.problem.to_string();
        if excerpt.is_of_secret || self.prepared.inputs.has_secrets() {
            rendered.hide_values();
            // A password that starts with `*` is read as an alias, whose name the problem quotes.
            if let Some(name) = cause
                .problem
                .split('\'')
                .nth(1)
                .filter(|quoted| quoted.len() > 1)
            {
                problem = problem.replace(name, davit_exec::mask::MASK);
            }
        }
        self.in_chart(Diagnostic {
            position: Some(Position {
                file: self.chart_file(path).into(),
                line: None,
                column: None,
            }),
            message: format!("{path} renders invalid YAML: {problem}"),
            related: vec![rendered],
            ..Diagnostic::default()
        })
    }

    /// A template's own file if that is on disk, and else its name within the chart.
    fn chart_file(&self, name: &str) -> PathBuf {
        let on_disk = name
            .split_once('/')
            .map(|(_, inside)| self.chart.join(inside));
        on_disk
            .filter(|path| path.is_file())
            .unwrap_or_else(|| name.into())
    }

    fn in_chart(&self, mut diagnostic: Diagnostic) -> Error {
        let chart = davit_sources::without_credentials(&self.release.chart.name);
        diagnostic.notes.push(format!("in chart {chart}"));
        diagnostic.release = Some(self.release.id.to_string());
        self.state.hide_secrets(&mut diagnostic);
        diagnostic.into()
    }
}
