//! Reads a command line as helmfile's parser does.
//!
//! That parser takes any flag before or after the command's name, `--switch=false`, and values
//! that start with a dash. clap takes none of these, so the line is rewritten first.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// The same line with the command's name first and every flag in a form that clap accepts.
pub(super) fn normalize(root: &Command, args: Vec<OsString>) -> Vec<OsString> {
    let mut args = args.into_iter();
    let mut line: Vec<OsString> = args.next().into_iter().collect();
    let mut rest: Vec<OsString> = args.collect();
    let mut scopes = vec![root];
    while let Some((at, command)) = find_subcommand(&scopes, &rest) {
        line.push(rest.remove(at));
        scopes.push(command);
    }
    let mut rest = rest.into_iter();
    while let Some(word) = rest.next() {
        if word == "--" {
            line.push(word);
            line.extend(rest);
            break;
        }
        let text = word.to_str().unwrap_or_default();
        let (name, value) = text
            .split_once('=')
            .map_or((text, None), |(n, v)| (n, Some(v)));
        match (
            find_flag(&scopes, name),
            value.map(davit_gocompat::parse_bool),
        ) {
            (Some(flag), Some(Some(true))) if is_switch(flag) => line.push(name.into()),
            (Some(flag), Some(Some(false))) if is_switch(flag) => {
                line.retain(|earlier| earlier != name);
            }
            (Some(flag), None) if needs_value(flag) => line.push(match rest.next() {
                Some(value) => [word, value].join("=".as_ref()),
                None => word,
            }),
            _ => line.push(word),
        }
    }
    line
}

/// The first word that is no flag and no flag's value, if it names a subcommand.
fn find_subcommand<'a>(scopes: &[&'a Command], words: &[OsString]) -> Option<(usize, &'a Command)> {
    let parent = scopes.last()?;
    let mut words = words.iter().enumerate();
    while let Some((at, word)) = words.next() {
        let text = word.to_str()?;
        if text == "--" {
            return None;
        }
        if !text.starts_with('-') {
            return Some((at, parent.find_subcommand(text)?));
        }
        let of_a_subcommand = || {
            let mut commands = parent.get_subcommands();
            commands.find_map(|command| find_flag(&[command], text))
        };
        if find_flag(scopes, text)
            .or_else(of_a_subcommand)
            .is_some_and(needs_value)
        {
            words.next();
        }
    }
    None
}

fn find_flag<'a>(scopes: &[&'a Command], word: &str) -> Option<&'a Arg> {
    let mut flags = scopes.iter().rev().flat_map(|scope| scope.get_arguments());
    if let Some(long) = word.strip_prefix("--") {
        let has_alias = |flag: &Arg| {
            flag.get_all_aliases()
                .is_some_and(|all| all.contains(&long))
        };
        return flags.find(|flag| flag.get_long() == Some(long) || has_alias(flag));
    }
    let short = word.strip_prefix('-')?.parse().ok()?;
    flags.find(|flag| flag.get_short() == Some(short))
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

fn needs_value(flag: &Arg) -> bool {
    let optional = flag
        .get_num_args()
        .is_some_and(|range| range.min_values() == 0);
    flag.get_action().takes_values() && !optional
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalized(line: &str) -> String {
        let sync = Command::new("sync")
            .arg(Arg::new("wait").long("wait").action(ArgAction::SetTrue))
            .arg(Arg::new("args").long("args").action(ArgAction::Set));
        let root = Command::new("davit")
            .arg(Arg::new("selector").short('l').action(ArgAction::Append))
            .subcommand(sync);
        let words = normalize(&root, line.split(' ').map(OsString::from).collect());
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn flags_on_both_sides_of_the_command_are_kept() {
        assert_eq!(
            normalized("davit -l sync sync -l b=c"),
            "davit sync -l=sync -l=b=c"
        );
        assert_eq!(
            normalized("davit --args x --wait sync"),
            "davit sync --args=x --wait"
        );
    }

    #[test]
    fn a_switch_takes_a_boolean_and_the_last_one_wins() {
        assert_eq!(normalized("davit sync --wait=true"), "davit sync --wait");
        assert_eq!(normalized("davit sync --wait --wait=false"), "davit sync");
        assert_eq!(
            normalized("davit sync --wait=maybe"),
            "davit sync --wait=maybe"
        );
    }

    #[test]
    fn a_value_may_start_with_a_dash() {
        assert_eq!(
            normalized("davit sync --args --wait"),
            "davit sync --args=--wait"
        );
    }

    #[test]
    fn words_after_two_dashes_are_left_alone() {
        assert_eq!(
            normalized("davit sync -- -l x --wait=1"),
            "davit sync -- -l x --wait=1"
        );
    }
}
