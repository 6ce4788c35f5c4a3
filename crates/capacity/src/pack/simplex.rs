//! The revised simplex method for small covering problems that gain columns as they go.

const TOLERANCE: f64 = 1e-9;

/// A variable of the program.
pub(super) struct Column {
    pub(super) cost: f64,
    /// Rows with their coefficients.
    pub(super) entries: Vec<(usize, f64)>,
}

/// Minimises the cost of columns that together reach each row's demand.
pub(super) struct CoveringProgram {
    /// Each row's surplus first, then the caller's columns.
    columns: Vec<Column>,
    basis: Vec<usize>,
    inverse: Vec<Vec<f64>>,
    amounts: Vec<f64>,
}

impl CoveringProgram {
    /// Starts from one column for each row, given as its demand, coefficient and cost.
    pub(super) fn new(rows: &[(f64, f64, f64)]) -> Self {
        let size = rows.len();
        let surplus = (0..size).map(|row| Column {
            cost: 0.0,
            entries: vec![(row, -1.0)],
        });
        let mut program = Self {
            columns: surplus.collect(),
            basis: (size..2 * size).collect(),
            inverse: vec![vec![0.0; size]; size],
            amounts: Vec::new(),
        };
        for (row, (demand, coefficient, cost)) in rows.iter().enumerate() {
            program.add(Column {
                cost: *cost,
                entries: vec![(row, *coefficient)],
            });
            program.inverse[row][row] = 1.0 / coefficient;
            program.amounts.push(demand / coefficient);
        }
        program
    }

    pub(super) fn add(&mut self, column: Column) {
        self.columns.push(column);
    }

    /// Pivots to the optimum, and returns the steps that it took.
    pub(super) fn optimise(&mut self) -> usize {
        let size = self.basis.len();
        let mut steps = 0;
        // The bound on pivots ends the rare cycle; every basis on the way is feasible.
        for _ in 0..20 * size + 50 {
            steps += size * size / 4 + self.columns.len();
            let duals = self.duals();
            let gain = |column: &Column| {
                column
                    .entries
                    .iter()
                    .map(|(row, a)| duals[*row] * a)
                    .sum::<f64>()
                    - column.cost
            };
            let best = self
                .columns
                .iter()
                .map(gain)
                .enumerate()
                .max_by(|a, b| a.1.total_cmp(&b.1));
            match best {
                Some((entering, gain)) if gain > TOLERANCE && self.pivot(entering) => {}
                _ => break,
            }
        }
        steps
    }

    fn pivot(&mut self, entering: usize) -> bool {
        let entries = &self.columns[entering].entries;
        let through = |row: &Vec<f64>| entries.iter().map(|(at, a)| row[*at] * a).sum::<f64>();
        let direction: Vec<f64> = self.inverse.iter().map(through).collect();
        let step = |row: usize| self.amounts[row].max(0.0) / direction[row];
        let falling = (0..direction.len()).filter(|row| direction[*row] > TOLERANCE);
        let Some(leaving) = falling.min_by(|a, b| step(*a).total_cmp(&step(*b))) else {
            return false;
        };
        let amount = step(leaving);
        let pivot_row: Vec<f64> = self.inverse[leaving]
            .iter()
            .map(|a| a / direction[leaving])
            .collect();
        for (row, factor) in direction
            .iter()
            .enumerate()
            .filter(|(_, factor)| **factor != 0.0)
        {
            self.inverse[row]
                .iter_mut()
                .zip(&pivot_row)
                .for_each(|(a, b)| *a -= factor * b);
            self.amounts[row] -= factor * amount;
        }
        self.inverse[leaving] = pivot_row;
        self.amounts[leaving] = amount;
        self.basis[leaving] = entering;
        true
    }

    /// What one more unit of each row would cost.
    pub(super) fn duals(&self) -> Vec<f64> {
        let mut duals = vec![0.0; self.basis.len()];
        for (column, row) in self.basis.iter().zip(&self.inverse) {
            let cost = self.columns[*column].cost;
            duals
                .iter_mut()
                .zip(row)
                .for_each(|(dual, a)| *dual += cost * a);
        }
        duals
    }

    /// The caller's columns in use, with their amounts.
    pub(super) fn solution(&self) -> impl Iterator<Item = (&Column, f64)> {
        let used = self.basis.iter().zip(&self.amounts);
        used.filter(|(column, amount)| **column >= self.basis.len() && **amount > TOLERANCE)
            .map(|(column, amount)| (&self.columns[*column], *amount))
    }
}
