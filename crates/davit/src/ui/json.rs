//! Errors in JSON output. Fields are only ever added.

use std::error::Error;

use davit_deploy::Cause;
use davit_exec::mask;
use davit_helmfile::Diagnostic;
use serde_json::{Value, json};

/// The entries of a document's `errors`: one for each cause, with secrets masked.
pub(crate) fn errors(failure: &(dyn Error + 'static)) -> Vec<Value> {
    let entry = |cause: Cause| {
        let mut entry = place(&cause.diagnostic);
        entry["kind"] = json!(cause.kind);
        entry["releases"] = json!(cause.releases);
        entry["notes"] = cause
            .diagnostic
            .notes
            .iter()
            .map(|note| mask::apply(note))
            .collect();
        entry["related"] = cause.diagnostic.related.iter().map(place).collect();
        entry
    };
    super::diagnostic::causes(failure)
        .into_iter()
        .map(entry)
        .collect()
}

fn place(diagnostic: &Diagnostic) -> Value {
    let position = diagnostic.position.as_ref();
    json!({
        "message": mask::apply(&diagnostic.message),
        "file": position.map(|position| mask::apply(&position.file.to_string_lossy()).into_owned()),
        "line": position.and_then(|position| position.line),
        "column": position.and_then(|position| position.column),
        "hint": diagnostic.hint.as_deref().map(mask::apply),
    })
}

/// A JSON text with the secrets in its strings masked. Its numbers and the order of its fields stay.
pub(crate) fn masked(json: &str) -> String {
    let (mut done, mut rest) = (String::new(), json);
    while let Some(start) = rest.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            break;
        };
        done.extend([&rest[..start], &Value::from(mask::apply(&text)).to_string()]);
        rest = &rest[start + strings.byte_offset()..];
    }
    done + rest
}

/// The document of a command that failed before it had any other to print.
pub(super) fn document(failure: &(dyn Error + 'static)) -> String {
    format!(
        "{:#}\n",
        json!({"schemaVersion": 1, "errors": errors(failure)})
    )
}
