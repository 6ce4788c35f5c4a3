//! Lines for standard output, in colours of our own and with all else inert.

use anstyle::{AnsiColor, Style};
use davit_rollout::diff::Line;

#[derive(Default)]
pub(crate) struct Page {
    text: String,
    /// Whether GitHub Actions reads it, which takes some lines for commands.
    is_for_actions: bool,
}

impl Page {
    pub(crate) fn for_log(is_for_actions: bool) -> Self {
        Self {
            text: String::new(),
            is_for_actions,
        }
    }

    pub(crate) fn line(&mut self, style: Style, text: &str) {
        let text = self.inert(text);
        self.text += &super::paint(
            super::options().color_stdout && !text.is_empty(),
            style,
            &text,
        );
        self.text.push('\n');
    }

    pub(crate) fn diff_line(&mut self, line: &Line) {
        let style = match line {
            Line::Same(_) => Style::new(),
            Line::Added(_) => AnsiColor::Green.on_default(),
            Line::Removed(_) => AnsiColor::Red.on_default(),
            Line::Gap => Style::new().dimmed(),
        };
        self.line(style, &line.to_string());
    }

    /// A heading, under which GitHub Actions folds the lines up to [`Self::end_group`].
    pub(crate) fn begin_group(&mut self, style: Style, heading: &str) {
        if self.is_for_actions {
            self.text += &format!("::group::{}\n", self.inert(heading).replace('%', "%25"));
        } else {
            self.line(style, heading);
        }
    }

    pub(crate) fn end_group(&mut self) {
        self.text
            .extend(self.is_for_actions.then_some("::endgroup::\n"));
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    fn inert(&self, text: &str) -> String {
        let text = super::inert(text).replace('\n', "\\n");
        match self.is_for_actions {
            true if text.trim_start().starts_with("::") => text
                .replacen("::", ":\u{200b}:", 1)
                .replace("##[", "##\u{200b}["),
            true => text.replace("##[", "##\u{200b}["),
            false => text,
        }
    }
}
