//! Shell-style variable substitution, for `ref+envsubst://`.

/// Replaces `$NAME`, `${NAME}` and `${NAME<op>word}` for the operators `-`, `=` and `+`, each with
/// or without a colon. `$$` is a dollar sign, and an unset variable is empty.
pub(super) fn substitute<'a>(
    text: &str,
    variable: &impl Fn(&str) -> Option<&'a str>,
) -> Result<String, &'static str> {
    let name_length = |text: &str| {
        text.find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(text.len())
    };
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        if let Some(braced) = after.strip_prefix('{') {
            let (inner, tail) = braced.split_once('}').ok_or("a closing brace is missing")?;
            let (name, operation) = inner.split_at(name_length(inner));
            let value = variable(name);
            let (present, operation) = match operation.strip_prefix(':') {
                Some(operation) => (value.is_some_and(|value| !value.is_empty()), operation),
                None => (value.is_some(), operation),
            };
            match (operation.split_at_checked(1), present) {
                (Some(("-" | "=", word)), false) | (Some(("+", word)), true) => {
                    out.push_str(&substitute(word, variable)?);
                }
                (Some(("-" | "=" | "+", _)), _) => out.push_str(value.unwrap_or_default()),
                _ if name == inner => out.push_str(value.unwrap_or_default()),
                _ => return Err("only the operators -, = and + are supported"),
            }
            rest = tail;
        } else if name_length(after) == 0 {
            out.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        } else {
            let (name, tail) = after.split_at(name_length(after));
            out.push_str(variable(name).unwrap_or_default());
            rest = tail;
        }
    }
    Ok(out + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutes_as_a_shell_does() {
        let variable = |name: &str| match name {
            "A" => Some("a"),
            "EMPTY" => Some(""),
            _ => None,
        };
        for (text, expected) in [
            ("$A/${A}b/$Ab", "a/ab/"),
            ("${NONE:-x}${EMPTY:-y}${EMPTY-z}${A:=w}", "xya"),
            ("${A:+x}${NONE+y}${NONE-$A}", "xa"),
            ("$$A costs 5$", "$A costs 5$"),
        ] {
            assert_eq!(substitute(text, &variable).unwrap(), expected);
        }
        assert!(substitute("${A", &variable).is_err());
        assert!(substitute("${Aé%x}", &variable).is_err());
    }
}
