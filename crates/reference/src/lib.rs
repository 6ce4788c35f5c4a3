//! A command line's man pages, shell completions and Markdown reference, all from its parser.

mod man;
mod markdown;

use std::io;
use std::path::Path;

use clap::Command;
use clap_complete::Shell;

/// What a parser does not know of its program.
#[derive(Clone, Copy)]
pub struct Appendix {
    /// The environment variables, each with its effect. One row may name several, between commas.
    pub variables: &'static [(&'static str, &'static str)],
    /// The exit codes, each with its meaning.
    pub exit_codes: &'static [(&'static str, &'static str)],
}

/// Writes the files under `share`, where `man`, bash, zsh and fish look for them.
pub fn write(command: Command, appendix: Appendix, share: &Path) -> io::Result<()> {
    for (path, content) in files(command, appendix)? {
        let path = share.join(path);
        fs_err::create_dir_all(path.parent().unwrap_or(share))?;
        fs_err::write(path, content)?;
    }
    Ok(())
}

fn files(command: Command, appendix: Appendix) -> io::Result<Vec<(String, Vec<u8>)>> {
    let name = command.get_name().to_owned();
    let mut files = Vec::new();
    for (shell, path) in [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (
            Shell::Fish,
            format!("fish/vendor_completions.d/{name}.fish"),
        ),
        (Shell::Zsh, format!("zsh/site-functions/_{name}")),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), &name, &mut script);
        files.push((path, script));
    }

    let mut command = command.disable_help_subcommand(true);
    command.build();
    let reference = markdown::page(&command, appendix);
    files.push((format!("doc/davit/{name}.md"), reference.into_bytes()));
    for (file, page) in man::pages(&command, appendix)? {
        files.push((format!("man/man1/{file}"), page));
    }
    Ok(files)
}

/// The commands below `parent` that help shows, each before its own.
fn descendants(parent: &Command) -> Vec<&Command> {
    let shown = parent.get_subcommands().filter(|c| !c.is_hide_set());
    shown
        .flat_map(|child| std::iter::once(child).chain(descendants(child)))
        .collect()
}

#[cfg(test)]
mod tests {
    use clap::{Arg, ArgAction};

    use super::*;

    fn file(path: &str) -> Option<String> {
        let format = Arg::new("format")
            .short('o')
            .long("output")
            .help("Either a|b, or <none>")
            .value_parser(["a", "b"])
            .default_value("a")
            .env("TOOL_OUTPUT");
        let quiet = Arg::new("quiet").long("quiet").global(true);
        let folder = Arg::new("folder").long("folder").global(true);
        let clean = Command::new("clean")
            .about("Empty it")
            .arg(format)
            .arg(Arg::new("old").long("old").hide(true));
        let tool = Command::new("tool")
            .arg(quiet.action(ArgAction::SetTrue))
            .subcommand(Command::new("cache").arg(folder).subcommand(clean))
            .subcommand(Command::new("secret").hide(true));
        let appendix = Appendix {
            variables: &[("A, B", "two things")],
            exit_codes: &[("7", "bad luck")],
        };
        let mut files = files(tool, appendix).unwrap().into_iter();
        let (_, content) = files.find(|(name, _)| name == path)?;
        Some(String::from_utf8(content).unwrap())
    }

    #[test]
    fn a_flag_is_one_table_row_whatever_its_help_holds() {
        let page = file("doc/davit/tool.md").unwrap();
        let row = "| `-o`, `--output FORMAT` | Either a\\|b, or \\<none>. One of `a`, `b`. Default: `a`. Variable: `TOOL_OUTPUT`. |";
        assert!(page.contains(row), "{page}");
        assert!(page.contains("## tool cache clean\n"), "{page}");
    }

    #[test]
    fn a_global_flag_is_listed_once_and_a_hidden_one_never() {
        let page = file("doc/davit/tool.md").unwrap();
        for flag in ["--quiet", "--folder"] {
            assert_eq!(page.matches(flag).count(), 1, "{page}");
        }
        assert!(
            !page.contains("--old") && !page.contains("secret"),
            "{page}"
        );
    }

    #[test]
    fn each_shown_command_has_a_man_page_and_the_first_has_the_appendix() {
        assert!(file("man/man1/tool-cache-clean.1").is_some());
        assert!(file("man/man1/tool-secret.1").is_none());
        let page = file("man/man1/tool.1").unwrap();
        assert!(page.contains("EXIT STATUS") && page.contains("bad luck"));
    }
}
