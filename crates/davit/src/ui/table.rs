//! Columns for the terminal.

use unicode_width::UnicodeWidthStr;

/// One line for each row, with two spaces between columns and no blanks at the end.
///
/// Only the last column may hold colours, since escape sequences would count towards a width.
pub(crate) fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let widest = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.width()).max()
    };
    let widths: Vec<_> = (0..).map_while(widest).collect();
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', width - cell.width() + 2));
        }
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_characters_keep_the_columns_straight() {
        let rows = [["NAME", "A"], ["日本語", ""], ["a", "b"]];
        let rows = rows.map(|row| row.map(str::to_owned).to_vec());
        assert_eq!(super::columns(&rows), ["NAME    A", "日本語", "a       b"]);
    }
}
