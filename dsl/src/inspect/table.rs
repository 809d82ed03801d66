//! An array as a table.

use std::any::type_name;
use std::fmt::{self, Debug, Display};

use accfuse_compiler::ir::Type;

use super::markup;
use crate::elem::types_of;
use crate::{Array, Dim, Elem, Result};

/// The rows or columns that are shown at each end of a longer run.
const EDGE: usize = 5;
/// The characters that are shown at each end of a longer element.
const TEXT_EDGE: usize = 40;
const GAP: &str = "…";

/// The places that are shown among `len`, with `None` for a gap.
fn shown(len: usize, edge: usize) -> Vec<Option<usize>> {
    match len > 2 * edge + 1 {
        true => (0..edge).map(Some).chain([None]).chain((len - edge..len).map(Some)).collect(),
        false => (0..len).map(Some).collect(),
    }
}

fn shortened(text: String) -> String {
    let letters = Vec::from_iter(text.chars());
    shown(letters.len(), TEXT_EDGE).into_iter().map(|k| k.map_or('…', |k| letters[k])).collect()
}

/// The index of a row, without its last axis.
fn label(mut row: usize, extents: &[u64]) -> String {
    let mut index = vec![String::new(); extents.len()];
    for (coordinate, &extent) in index.iter_mut().zip(extents).rev() {
        (*coordinate, row) = ((row % extent as usize).to_string(), row / extent as usize);
    }
    index.join(", ")
}

/// The name of a type, without the paths in it.
fn short_name<T>() -> String {
    let is_in_path = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | ':');
    type_name::<T>()
        .split_inclusive(|letter| !is_in_path(letter))
        .filter_map(|path| path.rsplit("::").next())
        .collect()
}

/// The text of a table.
struct Table {
    caption: String,
    /// None for a vector.
    headings: Vec<String>,
    /// Each begins with its heading.
    rows: Vec<Vec<String>>,
}

impl<T: Elem + Debug, D: Dim> Array<T, D> {
    /// The array as an HTML table. A vector runs down it; a higher rank has its last axis across.
    /// Of more than 11 rows or columns it shows the first and the last 5. The markup may change.
    ///
    /// ```
    /// # use accfuse::prelude::*;
    /// let html = Array::from_iter(0..1000).to_html()?;
    /// assert!(html.contains("<td>999</td>") && !html.contains("<td>500</td>"));
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`to_vec`](Self::to_vec).
    pub fn to_html(&self) -> Result<String> {
        let Table { caption, headings, rows } = self.table(None)?;
        Ok(markup::table(caption, &headings, rows.into_iter()))
    }

    /// Shows [the table](Self::to_html) in a notebook, or why the array cannot be read. evcxr calls
    /// it for the last expression of a cell.
    pub fn evcxr_display(&self) {
        markup::display(&self.to_html().unwrap_or_else(markup::escaped));
    }

    fn table(&self, precision: Option<usize>) -> Result<Table> {
        let (down, across) =
            self.extents.split_at(self.extents.len().saturating_sub(1).max(1).min(self.extents.len()));
        let width = across.first().map_or(1, |&extent| extent as usize);
        let (rows, columns) = (shown(self.len() / width.max(1), EDGE), shown(width, EDGE));
        let cell = |row: Option<usize>, column: Option<usize>| {
            let Some(position) = row.zip(column).map(|(row, column)| row * width + column) else {
                return Ok(GAP.into());
            };
            let element = T::join_columns(&self.columns, position..position + 1)?[0];
            Ok(shortened(precision.map_or_else(|| format!("{element:?}"), |n| format!("{element:.n$?}"))))
        };
        let row = |row: Option<usize>| {
            let heading = Ok(row.map_or(GAP.into(), |row| label(row, down)));
            [heading].into_iter().chain(columns.iter().map(|&column| cell(row, column))).collect()
        };
        let rows: Vec<Vec<String>> = rows.into_iter().map(row).collect::<Result<_>>()?;
        let heading = |column: &Option<usize>| column.map_or(GAP.into(), |column| column.to_string());
        let headings = Vec::from_iter([String::new()].into_iter().chain(columns.iter().map(heading)));
        let caption = format!("Array<{}> of shape {:?}", short_name::<T>(), self.extents);
        Ok(Table { caption, headings: if across.is_empty() { Vec::new() } else { headings }, rows })
    }
}

/// The [table](Array::to_html) as text, or why the array cannot be read. It waits for the array. A
/// precision goes to the elements, unless they hold a `bool`, whose text it would cut. The layout
/// may change.
///
/// ```
/// # use accfuse::prelude::*;
/// let text = format!("{:.1}", Array::from_shape_vec((2, 2), vec![1.0f32, 0.52, 30.0, 4.0])?);
/// assert_eq!(text, "Array<f32> of shape [2, 2]\n      0    1\n0   1.0  0.5\n1  30.0  4.0");
/// assert!(format!("{:.1}", Array::from(vec![(0.5f32, true)])).ends_with("(0.5, true)"));
/// # Ok::<(), accfuse::Error>(())
/// ```
impl<T: Elem + Debug, D: Dim> Display for Array<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let precision = f.precision().filter(|_| !types_of::<T>().contains(&Type::Bool));
        let Table { caption, headings, rows } = match self.table(precision) {
            Ok(table) => table,
            Err(error) => return write!(f, "{error}"),
        };
        let rows = Vec::from_iter([headings].into_iter().chain(rows).filter(|row| !row.is_empty()));
        let aligned = |(column, text): (usize, &String)| {
            let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            format!("{text:>width$}")
        };
        f.write_str(&caption)?;
        rows.iter().try_for_each(|row| {
            write!(f, "\n{}", Vec::from_iter(row.iter().enumerate().map(aligned)).join("  "))
        })
    }
}
