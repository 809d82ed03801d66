//! Loads the part of a stencil's source that a [tile](super::tile) needs, with its halo, into shared memory.
//!
//! A load is taken to be near its element if its row and its column seem to be the element's own, but for
//! small offsets and edges. Each element then checks that, and loads from the device if it is not so, as
//! where an edge wraps around.

use std::collections::BTreeMap;

use smallvec::smallvec;

use super::shader::{Arg, Shader};
use super::tile::Tile;
use crate::build::{Rewriter, Val};
use crate::ir::{Access, Func, Memory, Op, Stmt, Type, Value};
use crate::kernel::Kernel;

/// With fewer near loads, the first cache serves as well.
const LEAST_LOADS: usize = 8;
const MOST_OFFSET: u64 = 4;
/// How many operations deep a coordinate is looked through.
const MOST_DEPTH: u32 = 12;

/// The near loads from one input, each at `row * pitch + column`.
pub(super) struct Window {
    pub input: usize,
    pub ty: Type,
    pitch: Value,
    /// Each with its row and its column.
    loads: BTreeMap<Value, [Value; 2]>,
    /// How far they reach along each axis.
    halo: [u64; 2],
}

/// The window of one tile, in shared memory.
pub(super) struct Staged<'b> {
    shader: Shader<'b>,
    window: &'b Window,
    cells: Access,
    /// Its first row and column, as `u32`s that wrap below 0.
    corner: [Val<'b>; 2],
    /// Its height and its width, which are 0 if nothing was loaded.
    shape: [Val<'b>; 2],
}

fn bare(func: &Func, mut value: Value) -> Value {
    while matches!(func[value].op, Op::AtMost(_) | Op::After) {
        value = func[value].args[0];
    }
    value
}

/// How far a value usually is from a coordinate, if it is near.
fn distance(func: &Func, value: Value, coordinate: Op, depth: u32) -> Option<u64> {
    let (inst, depth) = (&func[bare(func, value)], depth.checked_sub(1)?);
    let of = |k: usize| distance(func, inst.args[k], coordinate, depth);
    let found = match inst.op {
        op if op == coordinate => 0,
        Op::Add => of(0)?.saturating_add((func.constant(inst.args[1])? as i64).unsigned_abs()),
        Op::Min => of(0)?,
        Op::Select => of(1)?,
        _ => return None,
    };
    (found <= MOST_OFFSET).then_some(found)
}

impl Window {
    /// The window of a flattened kernel, for the first input that has enough near loads.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        let (func, mut windows) = (&kernel.element, Vec::<Self>::new());
        let operands = |value, op| {
            Some(&func[bare(func, value)])
                .filter(|inst| inst.op == op)
                .map(|inst| [inst.args[0], inst.args[1]])
        };
        for stmt in &func.body.stmts {
            if let Stmt::Let(load) = *stmt
                && let Op::Load(Access { memory: Memory::Input(input), .. }) = func[load].op
                && let Some([line, column]) = operands(func[load].args[0], Op::Add)
                && let Some([row, pitch]) = operands(line, Op::Mul)
                && let Op::Argument(_) = func[bare(func, pitch)].op
                && let Some(down) = distance(func, row, Op::Row, MOST_DEPTH)
                && let Some(across) = distance(func, column, Op::Column, MOST_DEPTH)
            {
                let (input, ty) = (input as usize, func.ty(load));
                let place = windows.iter().position(|window| (window.input, window.pitch) == (input, pitch));
                windows.extend(place.is_none().then(|| Self {
                    input,
                    ty,
                    pitch,
                    loads: BTreeMap::default(),
                    halo: [0; 2],
                }));
                let place = place.unwrap_or(windows.len() - 1);
                let Self { loads, halo, .. } = &mut windows[place];
                loads.insert(load, [row, column]);
                *halo = [halo[0].max(down), halo[1].max(across)];
            }
        }
        windows.into_iter().find(|window| window.loads.len() >= LEAST_LOADS && window.halo[0] > 0)
    }

    /// The elements that it has room for, beside a tile of `len` elements.
    pub fn cells(len: u32) -> u32 {
        2 * len
    }

    /// Whether that room holds a tile of this shape with its halo.
    pub fn holds(&self, [height, width]: [u64; 2], len: u32) -> bool {
        (height + 2 * self.halo[0]) * (width + 2 * self.halo[1]) <= Self::cells(len).into()
    }

    /// Whether the room holds half a square tile with its halo. If not, most of what is loaded would be halo.
    pub fn fits(&self, len: u32) -> bool {
        self.holds([len.isqrt() / 2, len.isqrt()].map(u64::from), len)
    }

    /// Loads it for a tile, if the dispatch has bound all of the input.
    pub fn stage<'b>(&'b self, tile: &Tile<'b>, len: u32) -> Staged<'b> {
        let (shader @ Shader { b, .. }, bound) = (tile.shader, tile.shader.arg(Arg::WindowLen));
        let corner = [0, 1].map(|k| tile.corner[k].cast(Type::U32) - self.halo[k]);
        let shape = [0, 1].map(|k| bound.differs(0).select(tile.shape[k] + 2 * self.halo[k], 0));
        let staged = Staged {
            shader,
            window: self,
            cells: b.scratch(Memory::Shared, self.ty, Self::cells(len)),
            corner,
            shape,
        };
        let pitch =
            staged.evaluate([shader.index(bound.like(0)); 3], |_, _| None).0.val(self.pitch).cast(Type::U32);
        let load = |state: &[Val<'b>]| {
            // No element needs a cell that lies outside the input.
            let index =
                ((corner[0] + state[0] / shape[1]) * pitch + corner[1] + state[0] % shape[1]).min(bound - 1);
            b.store(
                staged.cells,
                state[0],
                b.load(Access::of(Memory::Input(self.input as u32), self.ty), self.ty, index),
            );
            vec![state[0] + shader.schedule.workgroup_size()]
        };
        b.repeat(&[shader.local_id()], |state| state[0].lt(shape[0] * shape[1]), load);
        b.barrier();
        staged
    }
}

impl<'b> Staged<'b> {
    /// As [`Shader::element`].
    pub fn element(&self, position: Val<'b>, row: Val<'b>, column: Val<'b>) -> Vec<Val<'b>> {
        let (b, place) = (self.shader.b, [position, row, column]);
        let offsets = |rewriter: &Rewriter<'b, '_>, at: &[Value; 2]| {
            [0, 1].map(|k| rewriter.val(at[k]).cast(Type::U32) - self.corner[k])
        };
        let indices = self.evaluate(place, |_, _| None).0;
        let are_near = self.window.loads.values().fold(b.bool(true), |all, at| {
            let [down, across] = offsets(&indices, at);
            all & down.lt(self.shape[0]) & across.lt(self.shape[1])
        });
        let near = |rewriter: &Rewriter<'b, '_>, load| {
            let [down, across] = offsets(rewriter, self.window.loads.get(&load)?);
            Some(b.load(self.cells, self.window.ty, down * self.shape[1] + across))
        };
        b.branch(are_near, || self.evaluate(place, near).1, || self.shader.element(position, row, column))
    }

    /// Copies the element at a place. `rule` may replace any of its values.
    fn evaluate(
        &self,
        [position, row, column]: [Val<'b>; 3],
        rule: impl Fn(&Rewriter<'b, '_>, Value) -> Option<Val<'b>>,
    ) -> (Rewriter<'b, 'b>, Vec<Val<'b>>) {
        let (func, place) = (&self.shader.schedule.kernel.element, self.shader.place(position, row, column));
        let mut rewriter = Rewriter::new(self.shader.b, func);
        let results = rewriter.block(&func.body, &mut |rewriter, value| {
            Some(smallvec![place.locate(func[value].op).or_else(|| rule(rewriter, value))?])
        });
        (rewriter, results)
    }
}
