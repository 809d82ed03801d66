//! An array as a table.

use std::any::type_name;
use std::fmt::Debug;

use super::markup;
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
        let (down, across) =
            self.extents.split_at(self.extents.len().saturating_sub(1).max(1).min(self.extents.len()));
        let width = across.first().map_or(1, |&extent| extent as usize);
        let (rows, columns) = (shown(self.len() / width.max(1), EDGE), shown(width, EDGE));
        let cell = |row: Option<usize>, column: Option<usize>| {
            let Some(position) = row.zip(column).map(|(row, column)| row * width + column) else {
                return Ok(GAP.into());
            };
            Ok(shortened(format!("{:?}", T::join_columns(&self.columns, position..position + 1)?[0])))
        };
        let row = |row: Option<usize>| {
            let heading = Ok(row.map_or(GAP.into(), |row| label(row, down)));
            [heading].into_iter().chain(columns.iter().map(|&column| cell(row, column))).collect()
        };
        let rows: Vec<Vec<String>> = rows.into_iter().map(row).collect::<Result<_>>()?;
        let heading = |column: &Option<usize>| column.map_or(GAP.into(), |column| column.to_string());
        let headings = Vec::from_iter([String::new()].into_iter().chain(columns.iter().map(heading)));
        let caption = format!("Array<{}> of shape {:?}", short_name::<T>(), self.extents);
        Ok(markup::table(caption, if across.is_empty() { &[] } else { &headings }, rows.into_iter()))
    }

    /// Shows [the table](Self::to_html) in a notebook, or why the array cannot be read. evcxr calls
    /// it for the last expression of a cell.
    pub fn evcxr_display(&self) {
        markup::display(&self.to_html().unwrap_or_else(markup::escaped));
    }
}
