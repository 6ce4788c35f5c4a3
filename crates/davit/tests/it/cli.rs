//! Manners that all commands share.

use crate::support::Folder;

#[test]
fn an_unknown_flag_or_command_exits_3_as_under_helmfile() {
    let folder = Folder::new();
    for args in [&["version", "--no-such-flag"][..], &["no-such-command"]] {
        folder.davit(args).exits(3).says("no-such");
    }
}

#[test]
fn a_flag_with_nothing_to_act_on_says_so() {
    let ran = Folder::new().davit(&["--disable-force-update", "version"]);
    ran.exits(0).says("--disable-force-update has no effect");
}

/// Each flag in a help text of helmfile's, as it would be typed.
fn flags_in(help: &str) -> Vec<String> {
    let mut flags = Vec::new();
    for line in help
        .lines()
        .filter(|line| line.starts_with("  -") || line.starts_with("      --"))
    {
        let usage = line.trim_start().split("  ").next().unwrap();
        let (names, values): (Vec<_>, Vec<_>) =
            usage.split(' ').partition(|word| word.starts_with('-'));
        for name in names.iter().map(|name| name.trim_end_matches(',')) {
            flags.push(match name {
                "-h" | "--help" => continue,
                _ if values.is_empty() => name.to_owned(),
                "--cascade" => format!("{name}=orphan"),
                "--track-mode" => format!("{name}=helm"),
                "--output" | "-o" => format!("{name}=json"),
                _ => format!("{name}=1"),
            });
        }
    }
    flags
}

#[test]
fn every_command_takes_every_flag_that_helmfile_lists_for_it() {
    let folder = Folder::new();
    let overview = folder.helmfile(&["--help"]).exits(0).stdout;
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Available Commands:")
        .skip(1);
    let commands: Vec<_> = listed
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| !["help", "create", "unittest"].contains(name))
        .collect();
    assert!(commands.len() >= 20, "{overview}");
    for command in commands {
        let flags = flags_in(&folder.helmfile(&[command, "--help"]).exits(0).stdout);
        assert!(flags.len() > 30, "{command}: {flags:?}");
        // The line is read from the left, so an unknown flag is met before the request for help.
        let mut args = vec![command];
        args.extend(flags.iter().map(String::as_str).chain(["--help"]));
        folder.davit(&args).exits(0);
    }
    folder
        .davit(&["apply", "--no-such-flag", "--help"])
        .exits(3);
}
