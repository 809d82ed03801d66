//! Evaluates folds, scans and recurrences.
//!
//! All go from left to right, one element at a time. The exception is a combiner that rounds and may be
//! regrouped: it uses pairwise summation, which keeps a sum of floats accurate. If it multiplies floats, a
//! half may overflow where the whole does not, and then it is evaluated again from the left. A plain
//! product always goes from the left.

use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::fault::element_count;
use accfuse_compiler::graph::{Closure, NodeId, View};
use accfuse_compiler::ir::Type;
use accfuse_compiler::kernel::Fold;
use accfuse_compiler::laws::Laws;
use accfuse_runtime::Column;

use crate::arrays::Run;
use crate::closure::{Element, Evaluator};

/// The results of `evaluate`, which is told whether to go pairwise.
fn in_best_order(
    combine: &Closure,
    laws: Laws,
    evaluate: impl Fn(bool) -> Result<Vec<Arc<Column>>>,
) -> Result<Vec<Arc<Column>>> {
    let multiplies = Fold::multiplies_floats(&combine.func);
    let is_product = multiplies && combine.func.result_types().filter(|ty| ty.part().is_float()).count() == 1;
    let is_pairwise = Fold::rounds(&combine.func) && !is_product && laws.allow_regrouping(&combine.func);
    let results = evaluate(is_pairwise)?;
    for (column, ty) in results.iter().zip(combine.func.result_types()) {
        let bytes = if is_pairwise && multiplies { column.bytes()? } else { &[] };
        let has_overflowed = match ty.part() {
            Type::F32 => bytes.as_chunks().0.iter().any(|&x| !f32::from_le_bytes(x).is_finite()),
            Type::F64 => bytes.as_chunks().0.iter().any(|&x| !f64::from_le_bytes(x).is_finite()),
            _ => false,
        };
        if has_overflowed {
            return evaluate(false);
        }
    }
    Ok(results)
}

impl Run<'_, '_> {
    pub fn fold(
        &self,
        id: NodeId,
        input: &View,
        (combine, laws): (&Closure, Laws),
        seed: Option<&Closure>,
    ) -> Result<Vec<Arc<Column>>> {
        let evaluate = |is_pairwise| self.totals(id, input, (combine, is_pairwise), seed);
        in_best_order(combine, laws, evaluate)
    }

    fn totals(
        &self,
        id: NodeId,
        input: &View,
        (combine, is_pairwise): (&Closure, bool),
        seed: Option<&Closure>,
    ) -> Result<Vec<Arc<Column>>> {
        let extents = self.extents(&input.shape)?;
        let (&columns, rows) = extents.split_last().expect("a fold has an axis");
        let (element, mut combine) = (self.elements(input)?, self.evaluator(id, 0, combine)?);
        let mut seed = seed.map(|seed| self.evaluator(id, 1, seed)).transpose()?;
        self.tabulate((id, 0..input.columns.len()), element_count(rows)?, |row| {
            let mut total = seed.as_mut().map(|seed| seed.apply([])).transpose()?;
            let len = if is_pairwise { columns.max(1) } else { 1 };
            for start in (row * columns..(row + 1) * columns).step_by(len as usize) {
                let part = pairwise(start, len, &element, &mut combine)?;
                total = Some(
                    total.map_or(Ok(part.clone()), |total| combine.apply(total.into_iter().chain(part)))?,
                );
            }
            Ok(total.expect("a fold with no seed has no empty row"))
        })
    }

    pub fn scan(&self, id: NodeId, input: &View, combine: &Closure, laws: Laws) -> Result<Vec<Arc<Column>>> {
        in_best_order(combine, laws, |is_pairwise| self.prefixes(id, input, combine, is_pairwise))
    }

    fn prefixes(
        &self,
        id: NodeId,
        input: &View,
        combine: &Closure,
        is_pairwise: bool,
    ) -> Result<Vec<Arc<Column>>> {
        let extents = self.extents(&input.shape)?;
        let (element, mut combine) = (self.elements(input)?, self.evaluator(id, 0, combine)?);
        // The totals of the runs that make up the row so far. In pairwise order their lengths are falling
        // powers of two. A result joins them from the right, which keeps the prefix sums of non-negative
        // floats from ever falling.
        let mut runs = Vec::<Element>::new();
        self.tabulate((id, 0..input.columns.len()), element_count(&extents)?, |position| {
            let (column, mut total) = (position % extents[extents.len() - 1], element(position));
            if column == 0 {
                runs.clear();
            }
            let kept = if is_pairwise { runs.len() - column.trailing_ones() as usize } else { 0 };
            for earlier in runs.drain(kept..).rev() {
                total = combine.apply(earlier.into_iter().chain(total))?;
            }
            let mut earlier = runs.iter().rev();
            let result =
                earlier.try_fold(total.clone(), |rest, run| combine.apply(run.iter().cloned().chain(rest)));
            runs.push(total);
            result
        })
    }

    /// It goes over the rows once for the results of the steps, and again for the last states.
    pub fn recurrence(
        &self,
        id: NodeId,
        input: &View,
        [step, init]: [&Closure; 2],
    ) -> Result<Vec<Arc<Column>>> {
        let (extents, width) = (self.extents(&input.shape)?, step.func.body.results.len());
        let ((&columns, rows), results) =
            (extents.split_last().expect("it has an axis"), width - init.func.body.results.len());
        let (element, mut step, mut init) =
            (self.elements(input)?, self.evaluator(id, 0, step)?, self.evaluator(id, 1, init)?);
        let coords = |mut row: u64, column: u64| {
            let mut coords = vec![column; extents.len()];
            (0..rows.len()).rev().for_each(|axis| (coords[axis], row) = (row % rows[axis], row / rows[axis]));
            coords
        };
        let mut first_state = |row: u64| {
            init.coords = coords(row, 0);
            init.apply([])
        };
        let mut advance = |state: &mut Element, position: u64| -> Result<Element> {
            step.coords = coords(position / columns, position % columns);
            let mut all = step.apply(state.drain(..).chain(element(position)))?;
            state.extend(all.drain(results..));
            Ok(all)
        };
        let mut state = Element::new();
        let steps = self.tabulate((id, 0..results), element_count(&extents)?, |position| {
            if position % columns == 0 {
                state = first_state(position / columns)?;
            }
            advance(&mut state, position)
        })?;
        let states = self.tabulate((id, results..width), element_count(rows)?, |row| {
            let mut state = first_state(row)?;
            (row * columns..(row + 1) * columns)
                .try_for_each(|position| advance(&mut state, position).map(drop))
                .map(|()| state)
        })?;
        Ok([steps, states].concat())
    }
}

/// Combines `count` elements in order, as a balanced binary tree.
pub fn pairwise(
    start: u64,
    count: u64,
    element: &impl Fn(u64) -> Element,
    combine: &mut Evaluator,
) -> Result<Element> {
    if count == 1 {
        return Ok(element(start));
    }
    let left = pairwise(start, count / 2, element, combine)?;
    let right = pairwise(start + count / 2, count - count / 2, element, combine)?;
    combine.apply(left.into_iter().chain(right))
}
