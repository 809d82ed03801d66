//! Deinterleaves a strided window once into scratch space, where a body would shuffle each element many
//! times.
//!
//! A filter that decimates by 4 loads `x[4 * i + k]` for many `k`. Once `x` is dealt out to four
//! lines of scratch space, each of those loads is consecutive: the polyphase form.

use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::smallvec;

use super::super::loops::{Loops, up_to};
use super::steps::{INDEX, steps};
use crate::build::{Rewriter, Val};
use crate::ir::{Func, Op, Stmt, Value};
use crate::target::Isa;
use crate::vectorize::MOST_INTERLEAVED;

/// The indices of a loop that are staged together.
const TILE: u64 = 512;
/// The most windows of one body, and the most elements in one.
const MOST_WINDOWS: usize = 8;
const MOST_SPAN: u64 = 1024;

/// Loads from one input that move by one step, each with its distance from the first.
pub(super) struct Window {
    step: u64,
    loads: Vec<(Value, u64)>,
}

/// Whether so many neighbouring loads with this step share their elements often enough.
pub(crate) fn is_worth_staging(step: u64, loads: u64) -> bool {
    (2..=MOST_INTERLEAVED.into()).contains(&step) && loads >= 3 * step
}

pub(super) fn windows(func: &Func) -> Vec<Window> {
    let (steps, mut streams) =
        (steps(func, INDEX), IndexMap::<_, Vec<(Value, i64)>, FxBuildHasher>::default());
    for stmt in &func.body.stmts {
        if let Stmt::Let(load) = *stmt
            && matches!(func[load].op, Op::Load(_))
            && let Some(step @ 2..) = steps[func[load].args[0]].filter(|_| func.ty(load).bytes() <= 8)
        {
            let (terms, offset) = func.linear(func[load].args[0]);
            streams.entry((func[load].op, step as u64, terms)).or_default().push((load, offset));
        }
    }
    let window = |((_, step, _), mut loads): (_, Vec<(Value, i64)>)| {
        loads.sort_by_key(|load| load.1);
        let loads = Vec::from_iter(loads.iter().map(|&(load, offset)| (load, offset.abs_diff(loads[0].1))));
        (is_worth_staging(step, loads.len() as u64) && loads[loads.len() - 1].1 < MOST_SPAN)
            .then_some(Window { step, loads })
    };
    streams.into_iter().filter_map(window).take(MOST_WINDOWS).collect()
}

impl<'b> Loops<'b> {
    /// Runs a body over a range, tile by tile, with its windows deinterleaved. `arguments` gives the body's
    /// arguments at an index.
    pub(super) fn staged(
        self,
        func: &Func,
        windows: &[Window],
        range: Range<Val<'b>>,
        arguments: impl Fn(Val<'b>) -> Vec<Val<'b>>,
        effects: impl Fn(Val<'b>, Vec<Val<'b>>),
    ) {
        let b = self.b;
        let pitch = |window: &Window| {
            (TILE + window.loads[window.loads.len() - 1].1 / window.step + 1).next_multiple_of(16)
        };
        let lines = Vec::from_iter(windows.iter().map(|window| {
            b.packed_scratch(func.ty(window.loads[0].0), (window.step * pitch(window)) as u32)
        }));
        self.in_parts(range, TILE, |tile| {
            let mut first = Rewriter::new(b, func);
            first.define_each(&func.params, &arguments(tile.start));
            first.block(&func.body, &mut |first, value| {
                func[value].op.has_effect().then(|| smallvec![first.val(func[value].args[0])])
            });
            for (window @ &Window { step, ref loads }, &lines) in windows.iter().zip(&lines) {
                let (load, span) = (&func[loads[0].0], loads[loads.len() - 1].1 + 1);
                // All of this lies between the first load of the first index and the last load of the last.
                let deal = |k: Val<'b>, phases: u64| {
                    for phase in 0..phases {
                        let element = b.op(load.op, load.ty, &[first.val(load.args[0]) + k * step + phase]);
                        b.store(lines, k + phase * pitch(window), element);
                    }
                };
                let whole = tile.end - tile.start - 1 + span / step;
                self.fill(up_to(whole), |k| deal(k, step));
                deal(whole, span % step);
            }
            self.fill(tile.clone(), |index| {
                // The next tile arrives while this one is computed.
                for &Window { step, ref loads } in windows.iter().filter(|_| self.model.isa >= Isa::Avx2) {
                    let (load, ahead) = (&func[loads[0].0], (index - tile.start + TILE) * step);
                    let access = load.op.access().expect("it is a load");
                    b.prefetch(access, first.val(load.args[0]) + ahead);
                }
                let mut rewriter = Rewriter::new(b, func);
                rewriter.define_each(&func.params, &arguments(index));
                let results = rewriter.block(&func.body, &mut |_, value| {
                    windows.iter().zip(&lines).find_map(|(window, &lines)| {
                        let distance = window.loads.iter().find(|load| load.0 == value)?.1;
                        let cell = index - tile.start
                            + (distance % window.step * pitch(window) + distance / window.step);
                        Some(smallvec![b.load(lines, func.ty(value), cell)])
                    })
                });
                effects(index, results)
            });
        });
    }
}
