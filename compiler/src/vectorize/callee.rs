//! Compiles a callee for the lanes of its caller.
//!
//! Its operands and its result lie in memory, so it is a small kernel with one iteration for each of
//! those lanes, and is vectorised like any other. One that cannot be takes the lanes in turn.

use std::ops::Range;

use super::shape::Shapes;
use super::{Context, Counted, cost, run};
use crate::build::{Builder, Val, inline};
use crate::ir::{Access, Func, LoopKind, Memory, Stmt, Type};
use crate::target::{Isa, Target};

/// How many registers of each limb a callee works on at once. More would spill, and the processor overlaps
/// one group of lanes with the next anyway.
const REGISTERS: u32 = 2;

/// The bytes from the start of a number in memory to each of its limbs. All the lanes of one limb
/// lie side by side.
pub fn limb_offsets(types: &[Type], lanes: u8) -> impl Iterator<Item = u32> {
    types.iter().scan(0, move |end, ty| Some(std::mem::replace(end, *end + ty.bytes() * u32::from(lanes))))
}

/// The kernel that applies `callee` to `lanes` lanes. Its inputs are the operands, of which those
/// that are uniform have one lane, and its output is the result.
pub fn compile(callee: &Func, lanes: u8, is_uniform: &[bool], target: &Target) -> Func {
    let b = Builder::continuing(callee, callee.stage);
    let call = Call { b: &b, callee, lanes, is_uniform };
    if lanes == 1 {
        call.apply(b.int(Type::U64, 0));
    } else {
        let limb = callee.ty(callee.params[0]).bytes();
        let chunk = (REGISTERS * target.isa().vector_bytes() / limb).min(lanes.into()) as u8;
        for k in (0..lanes).step_by(chunk.into()) {
            call.apply_to_each(k..k + chunk);
        }
    }
    run(&b.finish(&[]), target)
}

/// About how many instructions `callee` runs for `lanes` lanes.
pub(super) fn time(callee: &Func, lanes: u8, isa: Isa) -> f32 {
    let b = Builder::continuing(callee, callee.stage);
    let is_uniform = &vec![false; callee.params.len() / callee.body.results.len()];
    let lanes_of_loop = lanes.max(2);
    Call { b: &b, callee, lanes: lanes_of_loop, is_uniform }.apply_to_each(0..lanes_of_loop);
    let kernel = b.finish(&[]);
    let Some(Stmt::Loop(repeat)) = kernel.body.stmts.last() else { unreachable!("it ends with its loop") };
    let context = Context::of(&kernel, isa);
    match Counted::of(&kernel, repeat).and_then(|counted| Shapes::of(&context, &counted)) {
        Some(shapes) => cost::time(&shapes, &repeat.body, lanes),
        None => cost::time(&Shapes::uniform(&context), &repeat.body, 1) * f32::from(lanes),
    }
}

struct Call<'b> {
    b: &'b Builder,
    callee: &'b Func,
    lanes: u8,
    is_uniform: &'b [bool],
}

impl<'b> Call<'b> {
    fn apply_to_each(&self, lanes: Range<u8>) {
        let [start, end] = [lanes.start, lanes.end].map(|lane| self.b.int(Type::U64, lane.into()));
        self.b.count(LoopKind::Independent, start..end, &[], |lane, _| {
            self.apply(lane);
            Vec::new()
        });
    }

    fn apply(&self, lane: Val<'b>) {
        let (b, types) = (self.b, Vec::from_iter(self.callee.result_types()));
        let limbs = |memory: Memory, lanes: u8| {
            let access =
                move |(&ty, offset)| (Access { offset: offset as u16, ..Access::of(memory, ty) }, ty);
            types.iter().zip(limb_offsets(&types, lanes)).map(access)
        };
        let mut args = Vec::new();
        for (k, &is_uniform) in (0..).zip(self.is_uniform) {
            let (lanes, lane) = if is_uniform { (1, lane.like(0)) } else { (self.lanes, lane) };
            args.extend(limbs(Memory::Input(k), lanes).map(|(access, ty)| b.load(access, ty, lane)));
        }
        let results = inline(b, self.callee, &args, |_, _| None);
        for ((access, _), limb) in limbs(Memory::Output(0), self.lanes).zip(results) {
            b.store(access, lane, limb);
        }
    }
}
