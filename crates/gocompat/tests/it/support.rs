use std::sync::LazyLock;

use davit_gocompat::template::{
    Error, Fault, Host, Library, MissingKey, Param, Run, Set, Signature, Value,
};

pub(crate) static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    Library::new().with(&[
        Signature::new("include", &[Param::Str, Param::Any]),
        Signature::new("tpl", &[Param::Str, Param::Any]),
    ])
});

/// A host with `include` and `tpl`.
pub(crate) struct Including;

impl Host for Including {
    fn call(&self, name: &str, args: &[Value], run: &mut Run<'_>) -> Result<Value, Fault> {
        let first = args[0].as_str().unwrap_or_default();
        Ok(match name {
            "include" => run.render(first, &args[1])?,
            _ => run.render_source("tpl", first, &args[1])?,
        }
        .into())
    }
}

/// Parses `source` as the file `main`, and hands a run of it to `work`.
pub(crate) fn with_run<T>(
    source: &str,
    work: impl FnOnce(&mut Run<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut set = Set::new();
    set.add("main", &LIBRARY.parse("main", source)?);
    work(&mut Run::new(&LIBRARY, &set, &Including, MissingKey::Zero))
}

pub(crate) fn render(source: &str, dot: &Value) -> Result<String, Error> {
    with_run(source, |run| run.render("main", dot))
}

pub(crate) fn json(text: &str) -> Value {
    davit_gocompat::json::parse(text)
        .expect("valid JSON")
        .into()
}
