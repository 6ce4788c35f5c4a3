//! A review as a comment for a pull request.

use davit_rollout::diff::Hunk;

use super::outline::{Outline, Section};
use crate::commands::plan::markdown::escape;
use crate::commands::plan::outline::counted;
use crate::ui::one_line;

/// GitHub takes 65,536 characters. The rest is for the closing note, and for a marker that a job adds.
const MAX_BYTES: usize = 64_000;
/// A longer line or sentence is cut, so that no single one takes the room of all others.
const MAX_LINE: usize = 500;
/// No list but that of the dangers takes more of the room than this.
const MAX_LIST_BYTES: usize = 8_000;
/// A longer list or section is folded away.
const MAX_OPEN_LINES: usize = 15;

#[derive(Default)]
struct Comment {
    text: String,
    /// What did not fit.
    left_out: Vec<String>,
}

pub(super) fn draw(outline: &Outline) -> String {
    let mark = match (outline.dangers.is_empty(), outline.unknown.is_empty()) {
        (false, _) => "⚠️ ",
        (true, false) => "❔ ",
        (true, true) => "",
    };
    let mut comment = Comment {
        text: format!("### {mark}{}\n", escape(&cut(&outline.headline))),
        ..Comment::default()
    };
    comment.list("Dangers", &outline.dangers, MAX_BYTES, false);
    comment.list("Not known", &outline.unknown, MAX_LIST_BYTES, false);
    for (heading, points) in &outline.lists {
        comment.list(
            heading,
            points,
            MAX_LIST_BYTES,
            points.len() > MAX_OPEN_LINES,
        );
    }
    let omitted: usize = outline
        .sections
        .iter()
        .map(|section| comment.section(section))
        .sum();
    if omitted > 0 {
        comment.left_out.push(counted(omitted, "hunk"));
    }
    if !comment.left_out.is_empty() {
        let what = cut(&comment.left_out.join(", "));
        comment.text += &format!(
            "\n**Left out to fit a comment:** {}. `--output review` has them all.\n",
            escape(&what)
        );
    }
    comment.text
}

impl Comment {
    fn room(&self) -> usize {
        MAX_BYTES.saturating_sub(self.text.len())
    }

    fn list(&mut self, heading: &str, points: &[String], most_bytes: usize, is_folded: bool) {
        let (start, end) = match is_folded {
            true => (
                format!(
                    "\n<details>\n<summary>{} ({})</summary>\n\n",
                    escape(heading),
                    points.len()
                ),
                "\n</details>\n",
            ),
            false => (format!("\n#### {}\n\n", escape(heading)), ""),
        };
        let mut room = self
            .room()
            .min(most_bytes)
            .saturating_sub(start.len() + end.len());
        let lines = points
            .iter()
            .map(|point| format!("- {}\n", escape(&cut(point))));
        let fitting: Vec<_> = lines
            .take_while(|line| {
                room.checked_sub(line.len())
                    .map(|rest| room = rest)
                    .is_some()
            })
            .collect();
        if fitting.len() < points.len() {
            self.left_out.push(format!(
                "{} under \"{heading}\"",
                counted(points.len() - fitting.len(), "line")
            ));
        }
        if !fitting.is_empty() {
            self.text.extend([&start, &fitting.concat(), end]);
        }
    }

    /// Adds the hunks that fit, and returns the number of the others.
    fn section(&mut self, section: &Section) -> usize {
        let hunks: Vec<_> = section.hunks.iter().map(hunk).collect();
        // A fence is ended only by one that is at least as long.
        let longest = hunks
            .iter()
            .flat_map(|text| text.split(|c| c != '`'))
            .map(str::len)
            .max();
        let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
        let lines: usize = section.hunks.iter().map(|hunk| hunk.lines.len()).sum();
        let open = if lines > MAX_OPEN_LINES { "" } else { " open" };
        // Markdown is not read inside `summary`, so its text is escaped as HTML.
        let title = maud::html! { code { (one_line(&cut(&section.title))) } }.into_string();
        let start = format!("\n<details{open}>\n<summary>{title}</summary>\n\n{fence}diff\n");
        let end = format!("{fence}\n\n</details>\n");
        let mut room = self.room().saturating_sub(start.len() + end.len());
        let fits = |text: &&String| {
            room.checked_sub(text.len())
                .map(|rest| room = rest)
                .is_some()
        };
        let fitting: Vec<_> = hunks.iter().filter(fits).map(String::as_str).collect();
        if !fitting.is_empty() {
            self.text.extend([&*start, &fitting.concat(), &end]);
        }
        hunks.len() - fitting.len()
    }
}

fn hunk(hunk: &Hunk) -> String {
    let path = (!hunk.path.is_empty()).then(|| format!("@@ {} @@", hunk.path));
    let lines = path
        .into_iter()
        .chain(hunk.lines.iter().map(ToString::to_string));
    lines.map(|line| one_line(&cut(&line)) + "\n").collect()
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(MAX_LINE) {
        Some((at, _)) => format!(
            "{}… ({} more)",
            &text[..at],
            counted(text[at..].chars().count(), "character")
        ),
        None => text.to_owned(),
    }
}
