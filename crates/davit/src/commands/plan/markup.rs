//! What the parts of the HTML page share.

use maud::{Markup, html};

use crate::ui::inert;

/// Text from users or servers. maud escapes it; control characters are spelled out as well, since
/// the page is printed to standard output, which may be a terminal.
pub(super) fn plain(text: &str) -> Markup {
    html! { (inert(&davit_exec::mask::apply(text))) }
}

/// The colour of the release at this index. Neighbours get hues that are far apart.
pub(super) fn color(index: usize) -> String {
    format!("hsl({} 58% 56%)", (210 + index * 137) % 360)
}

/// A coloured part of a bar.
pub(super) fn segment(share: f64, color: &str, title: &str) -> Markup {
    let style = format!("width:{:.2}%;background:{color}", share * 100.0);
    html! { i style=(style) title=(plain(title)) {} }
}
