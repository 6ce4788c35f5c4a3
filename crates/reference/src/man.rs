//! One man page for the program, and one for each command.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::{Appendix, descendants};

/// Each page with its file name. `root` must be built.
pub(crate) fn pages(root: &Command, appendix: Appendix) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut closing = Roff::new();
    list(&mut closing, "ENVIRONMENT", appendix.variables);
    list(&mut closing, "EXIT STATUS", appendix.exit_codes);
    let mut pages = vec![page(root, root, &closing)?];

    let mut closing = Roff::new();
    closing.control("SH", ["SEE ALSO"]);
    closing.text([bold(root.get_name()), roman("(1)")]);
    for command in descendants(root) {
        pages.push(page(root, command, &closing)?);
    }
    Ok(pages)
}

fn page(root: &Command, command: &Command, closing: &Roff) -> io::Result<(String, Vec<u8>)> {
    let version = root.get_version().unwrap_or_default();
    let man = Man::new(command.clone()).source(format!("{} {version}", root.get_name()));
    let mut page = Vec::new();
    man.render(&mut page)?;
    closing.to_writer(&mut page)?;
    Ok((man.get_filename(), page))
}

fn list(roff: &mut Roff, heading: &str, rows: &[(&str, &str)]) {
    roff.control("SH", [heading]);
    for &(term, meaning) in rows {
        roff.control("TP", []);
        roff.text([bold(term)]).text([roman(meaning)]);
    }
}
