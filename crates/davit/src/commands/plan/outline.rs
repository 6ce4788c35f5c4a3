//! A report as sentences and tables, which each format then draws in its own way.

use davit_capacity::{Resources, Usd};

/// Rows past this are left to the JSON.
pub(super) const MAX_ROWS: usize = 60;
const HOURS_A_MONTH: f64 = 730.0;

/// The parts of a report, in the order in which they are shown.
#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) status: Status,
    /// The answer, in one sentence.
    pub(crate) verdict: String,
    /// What was not counted, and so may overturn the answer.
    pub(crate) gaps: Vec<String>,
    /// What qualifies the answer.
    pub(crate) remarks: Vec<String>,
    /// Headings, each with its points.
    pub(crate) lists: Vec<(&'static str, Vec<String>)>,
    /// The tables that every reader wants.
    pub(crate) tables: Vec<Table>,
    /// The tables that go node by node, which a format may fold away.
    pub(crate) details: Vec<Table>,
}

impl Outline {
    /// The same without known secrets. A node selector or a name may be one.
    pub(super) fn masked(mut self) -> Self {
        let rows = self
            .tables
            .iter_mut()
            .chain(&mut self.details)
            .flat_map(|table| &mut table.rows);
        let in_rows = rows.flat_map(|row| {
            let cells = row
                .cells
                .iter_mut()
                .map(|(Cell::Text(text) | Cell::Bar { label: text, .. })| text);
            cells.chain(&mut row.detail)
        });
        let points = self.lists.iter_mut().flat_map(|(_, points)| points);
        for text in in_rows
            .chain(points)
            .chain(&mut self.gaps)
            .chain(&mut self.remarks)
            .chain([&mut self.verdict])
        {
            *text = davit_exec::mask::apply(text).into_owned();
        }
        self
    }
}

/// The heading over [`Outline::gaps`].
pub(super) const GAPS_TITLE: &str = "Not counted";

/// The three answers that a report can give.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Status {
    #[default]
    Yes,
    /// Yes, as far as could be checked.
    Incomplete,
    No,
}

pub(crate) struct Table {
    pub(crate) title: &'static str,
    pub(crate) columns: Vec<&'static str>,
    pub(crate) rows: Vec<Row>,
    /// How many rows were left out.
    pub(crate) more: usize,
}

pub(crate) struct Row {
    pub(crate) cells: Vec<Cell>,
    /// What stands under the row.
    pub(crate) detail: Vec<String>,
}

pub(crate) enum Cell {
    Text(String),
    /// A gauge. `used` is what is planned and `possible` what is reserved, both from 0 to 1.
    Bar {
        used: f64,
        possible: f64,
        label: String,
    },
}

impl Cell {
    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn usage(resource: &str, requested: &Resources, allocatable: &Resources) -> Self {
        let used = share(
            requested.get(resource) as f64,
            allocatable.get(resource) as f64,
        );
        let label = format!("{:.0}%", used * 100.0);
        Self::Bar {
            used,
            possible: used,
            label,
        }
    }
}

pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if part <= 0.0 {
        0.0
    } else {
        (part / whole).min(1.0)
    }
}

/// A bar of `width` characters. Anything above nothing shows.
pub(super) fn bar(used: f64, possible: f64, width: usize) -> String {
    let cells =
        |share: f64| ((share * width as f64).round() as usize).max(usize::from(share > 0.0));
    let (used, possible) = (cells(used), cells(possible.max(used)));
    [
        "█".repeat(used),
        "▒".repeat(possible - used),
        "░".repeat(width - possible),
    ]
    .concat()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Table {
    /// A table of the first [`MAX_ROWS`] rows.
    pub(crate) fn capped(
        title: &'static str,
        columns: &[&'static str],
        mut rows: impl Iterator<Item = Row>,
    ) -> Self {
        Self {
            title,
            columns: columns.to_vec(),
            rows: rows.by_ref().take(MAX_ROWS).collect(),
            more: rows.count(),
        }
    }

    /// The table without the column of this name.
    pub(super) fn without(mut self, column: &str) -> Self {
        if let Some(at) = self.columns.iter().position(|own| *own == column) {
            self.columns.remove(at);
            self.rows
                .iter_mut()
                .for_each(|row| drop(row.cells.remove(at)));
        }
        self
    }
}

pub(crate) fn per_hour_and_month(hourly: Usd) -> String {
    format!("{hourly} an hour ({} a month)", monthly(hourly))
}

/// Whole dollars a month, such as `$1,218`.
pub(crate) fn monthly(hourly: Usd) -> String {
    let dollars = hourly.dollars() * HOURS_A_MONTH;
    if dollars > 0.0 && dollars < 0.5 {
        return "under $1".to_owned();
    }
    let mut digits = format!("{dollars:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    format!("${digits}")
}

/// Whether a part of a price is large enough to be worth a reader's time: a dollar a month, and a
/// hundredth of the whole.
pub(super) fn is_notable(part: Usd, whole: Usd) -> bool {
    part.dollars() * HOURS_A_MONTH >= 1.0 && part.dollars() >= whole.dollars() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn monthly_prices_are_whole_dollars_in_groups_of_three() {
        let shown =
            [0.0, 0.0001, 0.1, 1.0, 2.0, 2000.0].map(|hourly| monthly(Usd::from_dollars(hourly)));
        assert_eq!(
            shown,
            ["$0", "under $1", "$73", "$730", "$1,460", "$1,460,000"]
        );
    }
}
