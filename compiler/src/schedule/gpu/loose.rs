//! The fallback for a kernel of which even one unit reaches more memory than can be bound.
//!
//! A unit may be too wide in three ways: it is a block of a fold, it is a word of narrow elements,
//! or it loads from one input at places far apart. So the elements are computed apart from the
//! fold, one to a unit, and each load gets an input of its own. A unit then touches one element of
//! each column, unless the data say which.

use std::sync::Arc;

use cranelift_entity::EntitySet;

use super::Schedule;
use crate::analysis::Indices;
use crate::build::rewrite;
use crate::ir::{Access, Func, Memory, Op, Type};
use crate::kernel::{Axes, Form, Kernel, Variant};

/// One of the kernels that together do the work of another, with the same arguments.
pub struct Step {
    /// How it runs.
    pub schedule: Schedule,
    /// Its index analysis.
    pub indices: Indices,
    /// For each of its columns, a column of the original kernel or, counting on from those, one
    /// of its [operands](Schedule::operand_types).
    pub columns: Vec<usize>,
}

impl Schedule {
    /// The types of the temporary columns between the [steps](Self::loosened), each with an element for every
    /// position.
    pub fn operand_types(&self) -> impl Iterator<Item = Type> {
        self.kernel.element.result_types().skip(self.final_results())
    }

    /// How many results of the element go to their outputs as they are.
    fn final_results(&self) -> usize {
        if self.kernel.is_running() || self.kernel.is_recurrence() { 0 } else { self.kernel.stored }
    }

    /// Splits the kernel into steps that do the same work with the narrowest possible units.
    pub fn loosened(&self) -> Vec<Step> {
        let kernel = &*self.variant.kernel;
        let inputs = 0..kernel.inputs.len();
        let stored = inputs.end..inputs.end + self.final_results();
        let totals = stored.end..inputs.end + kernel.outputs().len();
        let operands = totals.end..totals.end + self.operand_types().count();
        let results = kernel.element.body.results.len();
        let map = Kernel {
            stored: results,
            folds: Vec::new(),
            form: Form::Parallel,
            scan: None,
            scatter: None,
            ..kernel.clone()
        };
        let (map, rest) = match kernel.is_recurrence() {
            true => by_rows(map, kernel),
            false => (map, kernel.reloading(self.final_results())),
        };
        let mut steps = vec![self.step(map, inputs.clone().collect(), stored.chain(operands.clone()))];
        if !operands.is_empty() {
            steps.push(self.step(rest, inputs.chain(operands).collect(), totals));
        }
        steps
    }

    fn step(
        &self,
        mut kernel: Kernel,
        mut columns: Vec<usize>,
        outputs: impl Iterator<Item = usize>,
    ) -> Step {
        let folds =
            kernel.folds.iter_mut().flat_map(|fold| [&mut fold.combine].into_iter().chain(&mut fold.seed));
        for func in [&mut kernel.element].into_iter().chain(folds) {
            *func = separate_loads(func, |input| {
                columns.push(columns[input]);
                kernel.inputs.push(kernel.inputs[input]);
                columns.len() - 1
            });
        }
        columns.extend(outputs);
        let indices = Indices::of(&kernel);
        let mut schedule =
            Schedule::new(&Variant { kernel: Arc::new(kernel), ..self.variant.clone() }, &self.target);
        schedule.tiling.block_len = self.tiling.block_len;
        if schedule.tiling.grain > 1 {
            schedule.tiling = schedule.tiling.in_single_elements(1);
        }
        Step { schedule, indices, columns }
    }
}

/// Splits a recurrence into a map that stores its operands, and a recurrence that loads them. They are stored
/// row by row, whatever the order of the recurrence's own positions.
fn by_rows(map: Kernel, kernel: &Kernel) -> (Kernel, Kernel) {
    let with_position = |func: &Func, minor: &[usize]| {
        rewrite(func, func.stage, |b, inst, _| {
            let index = |op| b.op(op, Type::U64, &[]);
            let [row, column, columns] = [Op::Row, Op::Column, Kernel::argument(Kernel::COLUMNS)].map(index);
            let minor =
                minor.iter().fold(row.like(1), |count, &extent| count * index(Kernel::argument(extent)));
            (inst.op == Op::Position).then(|| (row / minor * columns + column) * minor + row % minor)
        })
    };
    let (axes, rest) = (&kernel.axes, kernel.reloading(0));
    let element = with_position(&map.element, &axes.extents[axes.major()..axes.parallel]);
    (
        Kernel { element, axes: Axes { minor: 0, ..axes.clone() }, ..map },
        Kernel { element: with_position(&rest.element, &[]), axes: axes.clone(), ..rest },
    )
}

/// Makes each load read a `duplicate` of its input. Those that depend on data may reach all of it,
/// so they go on sharing its bindings.
fn separate_loads(func: &Func, mut duplicate: impl FnMut(usize) -> usize) -> Func {
    let mut depends_on_data = EntitySet::new();
    for (value, inst) in &func.insts {
        if matches!(inst.op, Op::Load(_) | Op::Param)
            || inst.args.iter().any(|&arg| depends_on_data.contains(arg))
        {
            depends_on_data.insert(value);
        }
    }
    rewrite(func, func.stage, |b, inst, args| match inst.op {
        Op::Load(access @ Access { memory: Memory::Input(input), .. })
            if !depends_on_data.contains(inst.args[0]) =>
        {
            let memory = Memory::Input(duplicate(input as usize) as u32);
            Some(b.load(Access { memory, ..access }, inst.ty, args[0]))
        }
        _ => None,
    })
}
