//! Plain columns.

/// Pads each cell to the width of its column. No line ends in blanks.
pub(super) fn align(rows: &[Vec<String>], separator: char, measure: fn(&str) -> usize) -> String {
    let columns = rows.first().map_or(0, Vec::len);
    let width_of = |column: usize| {
        rows.iter()
            .map(|row| measure(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..columns).map(width_of).collect();
    let mut table = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(&widths) {
            table.push_str(cell);
            table.extend(std::iter::repeat_n(' ', width - measure(cell)));
            table.push(separator);
        }
        table.truncate(table.trim_end_matches([' ', '\t']).len());
        table.push('\n');
    }
    table
}
