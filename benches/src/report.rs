//! Markdown tables of the rows that pass the filters, printed as they are measured.

use std::fmt::Debug;

use crate::Result;

/// The tables of one run.
pub struct Report {
    filters: Vec<String>,
    /// The start of the current table, held back until it has a row.
    heading: Option<(String, String)>,
    /// The title and the Markdown of each table that has a row.
    tables: Vec<(String, String)>,
    rows: usize,
    failures: usize,
}

impl Report {
    /// It takes the rows whose names contain any of `filters`, or all if there are none.
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, heading: None, tables: Vec::new(), rows: 0, failures: 0 }
    }

    /// Begins a table. `columns` are those after the name of the row.
    pub fn table(&mut self, title: &str, note: &str, columns: &[&str]) {
        let rule = "---|".repeat(columns.len());
        self.heading =
            Some((title.into(), format!("{note}\n\n| Row | {} |\n|---|{rule}", columns.join(" | "))));
    }

    /// Measures a row if a filter takes it. A failure is printed in its place, and the rest go on.
    pub fn row(&mut self, name: &str, measure: impl FnOnce() -> Result<Vec<String>>) {
        if !self.filters.is_empty() && !self.filters.iter().any(|filter| name.contains(filter)) {
            return;
        }
        if let Some((title, head)) = self.heading.take() {
            println!("\n## {title}\n\n{head}");
            self.tables.push((title, head));
        }
        let cells = measure().unwrap_or_else(|error| {
            self.failures += 1;
            vec![format!("**failed**: {}", error.to_string().replace('\n', " "))]
        });
        self.rows += 1;
        let line = format!("| `{name}` | {} |", cells.join(" | "));
        println!("{line}");
        if let Some((_, table)) = self.tables.last_mut() {
            *table += &format!("\n{line}");
        }
    }

    /// The title and the Markdown of each table so far, which the report then forgets.
    pub fn take_tables(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.tables)
    }

    /// Prints what follows from the rows above, whatever the filters are.
    pub fn summary(&self, name: &str, cells: &[String]) {
        println!("| **{name}** | {} |", cells.join(" | "));
    }

    /// A missed goal is a finding, but a row that could not be measured is an error.
    pub fn finish(self) -> Result<()> {
        match (self.rows, self.failures) {
            (0, _) => Err(format!("no row's name contains any of {:?}", self.filters).into()),
            (_, 0) => Ok(()),
            (rows, failures) => Err(format!("{failures} of {rows} rows failed").into()),
        }
    }
}

/// A time to three digits, with its unit.
pub fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (unit, name) = units.into_iter().find(|&(unit, _)| seconds >= unit).unwrap_or((1e-9, "ns"));
    let value = seconds / unit;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {name}")
}

/// A size, with its unit.
pub fn mebibytes(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / f64::from(1 << 20))
}

/// The cell that says whether a goal is met.
pub fn verdict(met: bool) -> String {
    if met { "yes" } else { "**no**" }.into()
}

/// The cells of a ratio, its goal, and whether that is met.
pub fn against_goal(ratio: f64, goal: Option<f64>) -> [String; 3] {
    let (goal, met) = goal.map(|goal| (format!("≤ {goal}"), verdict(ratio <= goal))).unwrap_or_default();
    [format!("{ratio:.3}"), goal, met]
}

/// Fails at the first element of ours that does not agree with the peer's.
pub fn check_elements<T: Copy + Debug>(ours: &[T], peers: &[T], agree: impl Fn(T, T) -> bool) -> Result<()> {
    if ours.len() != peers.len() {
        return Err(format!("we gave {} elements and the peer {}", ours.len(), peers.len()).into());
    }
    match ours.iter().zip(peers).position(|(&a, &b)| !agree(a, b)) {
        Some(k) => Err(format!("element {k} is {:?}, but the peer's is {:?}", ours[k], peers[k]).into()),
        None => Ok(()),
    }
}

/// `2^20` for a power of two, else the digits.
pub fn size_label(size: usize) -> String {
    if size.is_power_of_two() { format!("2^{}", size.ilog2()) } else { size.to_string() }
}
