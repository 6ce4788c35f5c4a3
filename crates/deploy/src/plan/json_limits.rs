//! Checks that JSON keeps to the same limits on depth and size as YAML, before it is parsed.

use std::path::Path;

use davit_gocompat::yaml::MAX_DEPTH;
use davit_helmfile::Position;

use crate::Error;

const MAX_VALUES: usize = 10_000_000;

/// Fails at the line where `text` nests too deeply or holds too many values. Its syntax is left to
/// the parser. `offset` lines of the file come before it.
pub(super) fn check(text: &str, offset: usize, file: &Path) -> Result<(), Error> {
    let (mut depth, mut values, mut line) = (0_usize, 0, offset + 1);
    let (mut in_string, mut escaped) = (false, false);
    for byte in text.bytes() {
        match byte {
            // No JSON string holds a line end, so a stray quote misleads for one line only.
            b'\n' => (line, in_string, escaped) = (line + 1, false, false),
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH || values > MAX_VALUES {
            let position = Position {
                file: file.into(),
                line: u32::try_from(line).ok(),
                column: None,
            };
            let problem = if depth > MAX_DEPTH {
                format!("maps and lists nest past the limit of {MAX_DEPTH} levels")
            } else {
                format!("the file holds more than the limit of {MAX_VALUES} values")
            };
            return Err(Error::at(&position, problem));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_and_commas_outside_strings_count() {
        let check =
            |text: String| check(&text, 0, Path::new("a.json")).map_err(|error| error.to_string());
        let open = "[".repeat(MAX_DEPTH);
        assert_eq!(check(format!(r#"{open}"\"[[", "\\"]["#)), Ok(()));
        assert!(
            check(format!("{open}\"\\\\\",\n["))
                .unwrap_err()
                .contains("a.json:2")
        );
        assert!(
            check(",".repeat(MAX_VALUES + 1))
                .unwrap_err()
                .contains("10000000 values")
        );
    }
}
