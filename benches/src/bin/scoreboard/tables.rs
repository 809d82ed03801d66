//! Saved runs as the compact Markdown tables of the manual. A cell has a figure for each run.

use accfuse_benches::report::time;

use crate::run::{MeanOfRatios, Ratio, Run};

/// A suite is a grid of its groups and cases if at least this share of the cells has a row, and else a list.
const LEAST_FILL: f64 = 0.4;

/// The geometric means that `includes` takes, each beside its worst row.
pub fn means(runs: &[Run], includes: impl Fn(&MeanOfRatios) -> bool) -> String {
    let line = |mean: &MeanOfRatios| {
        let of_each_run = |cell: fn(&MeanOfRatios) -> String| {
            joined(runs.iter().map(|run| run.means.iter().find(|other| other.name == mean.name).map(cell)))
        };
        let worst = |mean: &MeanOfRatios| {
            let row = mean.worst();
            format!("{:.2}, `{}/{}`", row.value(), row.group, row.case)
        };
        let (value, worst) = (of_each_run(|mean| figure(mean.value(), mean.goal)), of_each_run(worst));
        vec![mean.name.clone(), mean.peer.clone(), mean.rows.len().to_string(), value, goal(mean.goal), worst]
    };
    let lines = runs[0].means.iter().filter(|mean| includes(mean)).map(line);
    markdown(&["Suite", "Peer", "Rows", "Geometric mean", "Goal", "Worst row"], lines)
}

/// Every row of a suite, if the first run has any.
pub fn suite(runs: &[Run], name: &str) -> Option<String> {
    let rows = Vec::from_iter(runs[0].ratios.iter().filter(|row| row.suite == name));
    let (groups, cases) =
        (distinct(rows.iter().map(|row| &*row.group)), distinct(rows.iter().map(|row| &*row.case)));
    let (group, case): (Key, Key) = (|row| &row.group, |row| &row.case);
    Some(match rows.len() {
        0 => return None,
        len if (len as f64) < LEAST_FILL * (groups.len() * cases.len()) as f64 => list(runs, &rows),
        _ if groups.len() >= cases.len() => grid(runs, &rows, group, case),
        _ => grid(runs, &rows, case, group),
    })
}

type Key = fn(&Ratio) -> &str;

fn list(runs: &[Run], rows: &[&Ratio]) -> String {
    let line = |&row: &&Ratio| {
        let ours = of_each_run(runs, row, |row| time(row.our_seconds));
        vec![
            format!("`{}/{}`", row.group, row.case),
            row.peer.clone(),
            ours,
            ratios(runs, row),
            goal(row.goal),
        ]
    };
    markdown(&["Row", "Peer", "Our time", "Ratio", "Goal"], rows.iter().map(line))
}

fn grid(runs: &[Run], rows: &[&Ratio], line_of: Key, column_of: Key) -> String {
    let columns = distinct(rows.iter().map(|row| column_of(row)));
    let line = |name: &str| {
        let own = Vec::from_iter(rows.iter().filter(|row| line_of(row) == name));
        let cell =
            |&column: &&str| own.iter().find(|row| column_of(row) == column).map(|row| ratios(runs, row));
        let goals = distinct(own.iter().filter_map(|row| row.goal).map(|value| goal(Some(value)))).join("; ");
        let cells = columns.iter().map(cell).map(Option::unwrap_or_default);
        [format!("`{name}`")].into_iter().chain(cells).chain([goals]).collect()
    };
    let lines = distinct(rows.iter().map(|row| line_of(row))).into_iter().map(line);
    markdown(&[&[""], &columns[..], &["Goal"]].concat(), lines)
}

fn ratios(runs: &[Run], row: &Ratio) -> String {
    of_each_run(runs, row, |row| figure(row.value(), row.goal))
}

fn of_each_run(runs: &[Run], row: &Ratio, cell: fn(&Ratio) -> String) -> String {
    let is_same =
        |other: &&Ratio| (&other.suite, &other.group, &other.case) == (&row.suite, &row.group, &row.case);
    joined(runs.iter().map(|run| run.ratios.iter().find(is_same).map(cell)))
}

fn joined(cells: impl Iterator<Item = Option<String>>) -> String {
    Vec::from_iter(cells.map(|cell| cell.unwrap_or("–".into()))).join(" / ")
}

/// In bold if it misses its goal.
fn figure(ratio: f64, goal: Option<f64>) -> String {
    if goal.is_some_and(|goal| ratio > goal) { format!("**{ratio:.2}**") } else { format!("{ratio:.2}") }
}

fn goal(goal: Option<f64>) -> String {
    goal.map(|goal| format!("{goal:?}")).unwrap_or_default()
}

/// In the order of their first appearance.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}

fn markdown(columns: &[&str], lines: impl Iterator<Item = Vec<String>>) -> String {
    let head = format!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
    lines.fold(head, |table, cells| format!("{table}\n| {} |", cells.join(" | ")))
}
