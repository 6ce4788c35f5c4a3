//! `.helmignore`.

use crate::chart::base_name;
use crate::glob::Glob;

pub(super) struct Rules(Vec<Rule>);

struct Rule {
    glob: Glob,
    negated: bool,
    folders_only: bool,
    /// Whether the pattern is held against the whole path, and not its last part.
    whole_path: bool,
}

impl Rules {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let lines = text
            .lines()
            .map(str::trim)
            .chain(["templates/.?*"])
            .zip(1..);
        let rules = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let parsed = rules.map(|(line, number)| {
            Rule::parse(line).map_err(|problem| format!("line {number}: {problem}"))
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }

    /// Unlike in `.gitignore`, `!pattern` ignores everything that it does not match.
    pub(super) fn ignore(&self, path: &str, is_folder: bool) -> bool {
        let base = base_name(path);
        self.0.iter().any(|rule| {
            let name = if rule.whole_path { path } else { base };
            ((is_folder || !rule.folders_only) && rule.glob.matches(name)) != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("double-star (**) syntax is not supported");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Ok(Self {
            glob: Glob::path(pattern.strip_prefix('/').unwrap_or(pattern))
                .ok_or("syntax error in pattern")?,
            negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }
}
