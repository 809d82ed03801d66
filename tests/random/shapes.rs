//! One compiled function, called with many shapes in turn.
//!
//! A backend specialises its kernels to the sizes of a call and keeps them, as it does its buffers. So a call may
//! be given what was made for an earlier one.

use accfuse::Dim3;
use accfuse::prelude::*;
use accfuse_tests::{Subject, conform, noise};
use proptest::collection::vec;
use proptest::prelude::*;

use super::campaign::{Verdict, check_all};
use super::carrier::{Carrier, with_carrier};
use super::closure::Value;
use super::collective::Site;
use super::graph::input;
use super::judge::{INTERPRETER, Judge, Outcome, words};
use super::operation::{Form, Move, RowOperation, form, moves, row_operation};
use super::recipe::{Type, types};
use super::{axes, rows};

conform!(but the interpreter: many_in_turn);

type Cube = Acc<u32, Dim3>;

#[derive(Debug, Clone)]
enum Stage {
    /// Along an axis, with the elements converted to the carrier of this form and type.
    Move(Form, Type, usize, Move),
    /// On each matrix under `vmap` if the flag is set, or else on all their rows as one.
    Rows(RowOperation, bool),
}

impl Stage {
    fn apply(&self, x: Cube) -> Cube {
        // What closures read. It is long enough for any index that nothing guards.
        let table = u32::store(37, input(37, 0));
        let site = &Site { arrays: std::slice::from_ref(&table), array: &table, slips: false };
        match *self {
            Stage::Move(form, ty, axis, ref next) => with_carrier!(form, ty, C => {
                let packed: Acc<C, Dim3> = x.map(|x| C::pack(Value::U32(x)));
                axes::moved_blindly(site, packed, axis, next).map(|x| C::unpack(x).to::<u32>())
            }),
            Stage::Rows(ref operation, true) if operation.can_be_mapped() => {
                x.map_rows(|matrix| rows::apply(site, matrix, operation))
            }
            Stage::Rows(ref operation, _) => {
                let (count, height, width) = x.extents();
                rows::apply(site, x.reshape((count * height, width)), operation).reshape(x.shape())
            }
        }
    }

    fn binds_whole_arrays(&self) -> bool {
        if let Stage::Move(.., next) = self { next.gathers() } else { true }
    }
}

fn stage(has_floats: bool) -> impl Strategy<Value = Stage> {
    // A long array must not grow much.
    let moves = moves(has_floats, true).prop_filter_map("it needs the extents", |next| match next {
        Move::Slice(..) | Move::Broadcast(_) => None,
        Move::Pad(before, after, value) => Some(Move::Pad(before % 3, after % 3, value)),
        Move::Replicate(combiner, count) => Some(Move::Replicate(combiner, 1 + count % 3)),
        _ => Some(next),
    });
    prop_oneof![
        (form(), types(false), 0..3usize, moves)
            .prop_map(|(form, ty, axis, next)| Stage::Move(form, ty, axis, next)),
        (row_operation(has_floats), any::<bool>())
            .prop_map(|(operation, is_mapped)| Stage::Rows(operation, is_mapped)),
    ]
}

/// An empty shape, that of one element, a short one and two long ones, in any order. The long ones have the same
/// long axis, so that only their constants tell their kernels apart.
fn shapes(long_len: usize) -> impl Strategy<Value = Vec<[usize; 3]>> {
    let short = || [1..4usize, 1..10, 1..20];
    let arrange = move |(mut empty, short, mut long, axis): ([usize; 3], _, [[usize; 3]; 2], usize)| {
        empty[axis % 3] = 0;
        for shape in &mut long {
            shape[1 + axis % 2] *= long_len.div_ceil(shape.iter().product());
        }
        vec![empty, [1; 3], short, long[0], long[1]]
    };
    (short(), short(), [short(), short()], 0..6usize).prop_map(arrange).prop_shuffle()
}

fn many_in_turn(t: &Subject) {
    // Enough elements to fill more than one small binding, or for a CPU to make constants of the short extents.
    let long_len = if t.has_few_bindings() { 1100 } else { 8400 };
    let series = (vec(stage(!t.is_gpu()), 1..4), shapes(long_len));
    check_all(t, series, [4, 2], |(stages, shapes)| agrees(t, stages, shapes));
}

fn outcome(result: accfuse::Result<Array<u32, Dim3>>) -> Outcome {
    let result = result?;
    let shape = <[usize; 3]>::from(result.shape()).map(|extent| extent as i64);
    Ok([vec![shape.into()], words(Ok(result))?].concat())
}

fn agrees(t: &Subject, stages: &[Stage], shapes: &[[usize; 3]]) -> Verdict {
    let function = |x: Cube| stages.iter().fold(x, |x, stage| stage.apply(x));
    let (oracle, subject) = (INTERPRETER.run1(function)?, t.backend.run1(function));
    let may_lack_bindings = t.has_few_bindings() && stages.iter().any(Stage::binds_whole_arrays);
    let judge = Judge { slips: true, may_lack_bindings, ..Judge::default() };
    let argument = |&[count, height, width]: &[usize; 3]| {
        let x =
            Array::from_shape_vec((count, height, width), noise::<u32>(count * height * width, width as u64))
                .unwrap();
        (outcome(oracle.call(&x)), x)
    };
    let cases = Vec::from_iter(shapes.iter().map(argument));
    if t.executes() || subject.is_err() {
        // The first comes again. No result is read before the last call, which must not have touched any of them.
        let turns = || cases.iter().chain(&cases[..1]);
        let results = Vec::from_iter(turns().map(|(_, x)| subject.clone()?.call(x)));
        for (turn, ((expected, _), result)) in turns().zip(results).enumerate() {
            let verdict = judge.compare(expected, &outcome(result));
            verdict.map_err(|failure| TestCaseError::fail(format!("call {turn}: {failure}")))?;
        }
    }
    Ok(cases.iter().filter(|(expected, _)| expected.is_ok()).count() > 2)
}
