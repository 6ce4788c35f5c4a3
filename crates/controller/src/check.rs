//! The report of `--check`.

use std::error::Error;
use std::io::{self, Write, stdout};

use davit_nodes::check::{Outcome, Report};

use crate::flags::Output;

/// Prints the report. The error says that a check has failed.
pub(crate) fn print(report: &Report, output: Output) -> Result<(), Box<dyn Error>> {
    let mut out = stdout().lock();
    match output {
        Output::Table => table(report, &mut out)?,
        Output::Json => writeln!(out, "{}", serde_json::to_string_pretty(report)?)?,
    }
    match report.count(Outcome::Fail) {
        0 => Ok(()),
        failed => Err(format!("{failed} of the checks failed").into()),
    }
}

fn table(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let [passed, failed, unchecked] =
        [Outcome::Pass, Outcome::Fail, Outcome::Unchecked].map(|outcome| report.count(outcome));
    writeln!(
        out,
        "{passed} passed, {failed} failed, {unchecked} could not be checked.\n"
    )?;
    let width = report
        .checks
        .iter()
        .map(|found| found.name.len())
        .max()
        .unwrap_or(0);
    for found in &report.checks {
        let outcome = match found.outcome {
            Outcome::Pass => "pass",
            Outcome::Fail => "FAIL",
            Outcome::Unchecked => "unchecked",
        };
        let row = format!("{outcome:9}  {:width$}  {}", found.name, found.detail);
        writeln!(out, "{}", row.trim_end())?;
        if let Some(fix) = &found.fix {
            writeln!(out, "{:9}  {:width$}  fix: {fix}", "", "")?;
        }
    }
    if !report.changes.is_empty() {
        writeln!(out, "\nOn a takeover:")?;
    }
    report
        .changes
        .iter()
        .try_for_each(|change| writeln!(out, "- {change}."))
}
