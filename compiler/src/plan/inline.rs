//! Writes the code that gives a kernel the element of any column: an argument, a load, or an inlined map.
//!
//! A read by index becomes a check of each coordinate and then either a load or the producer's own code, at
//! the coordinates that were checked.

use cranelift_entity::EntitySet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Host, Register};
use crate::Line;
use crate::build::{Builder, Val, inline};
use crate::fault::Fault;
use crate::fuse::{Facts, IterationSpace};
use crate::graph::{Closure, Column, Node, NodeId, Shape};
use crate::ir::{Access, Func, Memory, Op, Site, Stage, Type, Value};
use crate::kernel::Kernel;

/// What a kernel's inputs, outputs, arguments and sites stand for.
#[derive(Default)]
pub(super) struct KernelOperands {
    pub inputs: IndexSet<Column, FxBuildHasher>,
    pub outputs: Vec<Column>,
    pub arguments: Vec<Register>,
    /// The line of each check, by its node, closure, site in that closure and kind.
    pub sites: IndexMap<(NodeId, usize, Site, Fault), Line, FxBuildHasher>,
    /// Every node that it computes.
    pub nodes: Vec<NodeId>,
}

/// What the functions of one kernel share.
pub(super) struct Fuser<'a, 'g> {
    pub facts: &'a Facts<'g>,
    inlined: &'a EntitySet<NodeId>,
    pub host: &'a mut Host,
    pub operands: KernelOperands,
    argument_of: FxHashMap<Register, usize>,
    /// The arguments that are extents or counts of elements.
    pub extents: Vec<usize>,
}

/// Writes one function of a kernel: its element, or a fold's combiner or seed.
pub(super) struct FuncWriter<'b, 'f, 'a, 'g> {
    pub b: &'b Builder,
    pub fuser: &'f mut Fuser<'a, 'g>,
    /// Whether it may use the kernel's numbers of rows and columns for extents that equal them. The later passes
    /// of a fold run over another grid, so a combiner and a seed may not.
    has_grid: bool,
    /// The values of each node that has been computed, by its position.
    pub elements: FxHashMap<(NodeId, Value), Vec<Val<'b>>>,
}

/// A place in an array, with its coordinates in one shape.
pub(super) struct Index<'b> {
    pub position: Val<'b>,
    shape: Shape,
    coords: Coords<'b>,
}

type Coords<'b> = SmallVec<[Val<'b>; 3]>;

impl<'a, 'g> Fuser<'a, 'g> {
    /// `arguments` are the registers with the kernel's numbers of columns and rows.
    pub fn new(
        facts: &'a Facts<'g>,
        inlined: &'a EntitySet<NodeId>,
        host: &'a mut Host,
        arguments: Vec<Register>,
    ) -> Self {
        let operands = KernelOperands { arguments, ..KernelOperands::default() };
        let extents = vec![Kernel::COLUMNS, Kernel::ROWS];
        Self { facts, inlined, host, operands, argument_of: FxHashMap::default(), extents }
    }

    /// Closure number `which` of a node, as a function of its own. It has coordinates only if it is given a
    /// `space`, as those of a recurrence are.
    pub fn function(
        &mut self,
        id: NodeId,
        which: usize,
        closure: &Closure,
        space: Option<&IterationSpace>,
    ) -> Func {
        let b = Builder::new(Stage::Fused);
        let params = b.params_of(&closure.func);
        let mut writer = FuncWriter::new(&b, self, space.is_some());
        let coords = space.map(|space| writer.own_index(space, true).coords).unwrap_or_default();
        b.finish(&writer.apply(id, which, closure, &params, &coords))
    }

    fn site(&mut self, id: NodeId, which: usize, site: Site, fault: Fault) -> Site {
        let location = self.facts.graph.origins[id].site(which, site);
        self.operands.sites.insert_full((id, which, site, fault), location).0 as Site
    }
}

impl<'b, 'f, 'a, 'g> FuncWriter<'b, 'f, 'a, 'g> {
    pub fn new(b: &'b Builder, fuser: &'f mut Fuser<'a, 'g>, has_grid: bool) -> Self {
        Self { b, fuser, has_grid, elements: FxHashMap::default() }
    }

    /// The first of the arguments that hold a value from the host.
    fn argument(&mut self, register: Register, ty: Type) -> usize {
        let arguments = &mut self.fuser.operands.arguments;
        let grid: &[usize] = if self.has_grid { &[Kernel::ROWS, Kernel::COLUMNS] } else { &[] };
        grid.iter().copied().find(|&k| arguments[k] == register).unwrap_or_else(|| {
            *self.fuser.argument_of.entry(register).or_insert_with(|| {
                arguments.extend(register..register + ty.words());
                arguments.len() - ty.words()
            })
        })
    }

    /// The argument that is the number of elements of a shape, which may be a single extent.
    pub fn extent_argument(&mut self, shape: &[Column]) -> usize {
        let register = self.fuser.host.count(self.fuser.facts, shape);
        let argument = self.argument(register, Type::U64);
        self.fuser.extents.push(argument);
        argument
    }

    /// The number of elements of a shape, as a value.
    fn count(&mut self, shape: &[Column]) -> Val<'b> {
        self.b.op(Kernel::argument(self.extent_argument(shape)), Type::U64, &[])
    }

    /// The index of the element that the kernel is computing. Unless it `keeps_axes`, it only has rows and
    /// columns, and finds its leading coordinates by dividing its row.
    pub fn own_index(&mut self, space: &IterationSpace, keeps_axes: bool) -> Index<'b> {
        let [position, row, column] =
            [Op::Position, Op::Row, Op::Column].map(|op| self.b.op(op, Type::U64, &[]));
        let (shape, inner) = (&space.shape[..], &space.inner);
        let parallel = shape.len() - inner.len();
        let coord = |axis: usize| match axis {
            _ if inner.contains(&axis) && inner.len() == 1 => column,
            _ if inner.contains(&axis) => {
                self.b.op(Op::Coord((parallel + axis - inner.start) as u8), Type::U64, &[])
            }
            _ if parallel == 1 => row,
            _ => self.b.op(
                Op::Coord(if axis < inner.start { axis } else { axis - inner.len() } as u8),
                Type::U64,
                &[],
            ),
        };
        let coords = match shape {
            [] | [_] => self.coordinates(position, shape),
            _ if keeps_axes => (0..shape.len()).map(coord).collect(),
            [rows @ .., _] => self.coordinates(row, rows).into_iter().chain([column]).collect(),
        };
        Index { position, shape: self.fuser.facts.canonical(shape), coords }
    }

    fn coordinates(&mut self, mut position: Val<'b>, shape: &[Column]) -> Coords<'b> {
        let mut coords: Coords = shape.iter().map(|_| position).collect();
        for axis in (1..shape.len()).rev() {
            let extent = self.count(&shape[axis..=axis]);
            (coords[axis], position) = (position % extent, position / extent);
            coords[axis - 1] = position;
        }
        coords
    }

    fn known(&self, id: NodeId, index: &Index<'b>) -> Option<&[Val<'b>]> {
        let values = self.elements.get(&(id, index.position.value))?;
        values.iter().all(|value| value.is_visible()).then_some(values)
    }

    pub fn element(&mut self, column: Column, index: &Index<'b>) -> Val<'b> {
        let facts = self.fuser.facts;
        let (column, ty) = (facts.original(column), facts.graph.ty(column));
        // An extent that was read back is worth more as an argument, which index analysis can use.
        let is_scalar = facts.is_on_host(column.node) || index.shape.is_empty();
        if let Some(register) = self.fuser.host.register(column).filter(|_| is_scalar) {
            return self.b.op(Kernel::argument(self.argument(register, ty)), ty, &[]);
        }
        if self.fuser.inlined.contains(column.node) {
            self.compute(column.node, index);
        }
        if let Some(values) = self.known(column.node, index) {
            return values[column.index as usize];
        }
        let input = self.fuser.operands.inputs.insert_full(column).0;
        self.b.load(Access::of(Memory::Input(input as u32), ty), ty, index.position)
    }

    /// Computes a map's element. A chain of maps may be long, so it is walked with a stack.
    pub fn compute(&mut self, last: NodeId, index: &Index<'b>) {
        let facts = self.fuser.facts;
        let mut stack = vec![last];
        while let Some(&id) = stack.last() {
            if self.known(id, index).is_some() {
                stack.pop();
                continue;
            }
            let (aligned, waiting) = (&facts.summaries[id].aligned, stack.len());
            let producers = aligned.iter().rev().map(|column| column.node);
            stack.extend(
                producers.filter(|&p| self.fuser.inlined.contains(p) && self.known(p, index).is_none()),
            );
            if stack.len() > waiting {
                continue;
            }
            let Node::Map { input, closure } = &facts.graph.nodes[id] else {
                unreachable!("only maps are inlined")
            };
            let b = self.b;
            let arg = |column: &Column| match aligned.contains(column) {
                true => self.element(*column, index),
                false => b.int(facts.graph.ty(*column), 0),
            };
            let args: Vec<Val> = input.columns.iter().map(arg).collect();
            let coords = match closure.func.has_coords() && facts.canonical(&input.shape) != index.shape {
                true => self.coordinates(index.position, &input.shape),
                false => index.coords.clone(),
            };
            let values = self.apply(id, 0, closure, &args, &coords);
            self.elements.insert((id, index.position.value), values);
            self.fuser.operands.nodes.push(id);
        }
    }

    fn apply(
        &mut self,
        id: NodeId,
        which: usize,
        closure: &Closure,
        args: &[Val<'b>],
        coords: &[Val<'b>],
    ) -> Vec<Val<'b>> {
        let b = self.b;
        inline(b, &closure.func, args, |inst, args| match inst.op {
            Op::Coord(axis) => Some(coords[usize::from(axis)]),
            Op::NonZero(site) => {
                let site = self.fuser.site(id, which, site, Fault::DivideByZero { ty: inst.ty });
                Some(b.op(Op::NonZero(site), inst.ty, args))
            }
            Op::Read { slot, site } => {
                let (column, shape) = &closure.reads[slot as usize];
                let index = self.checked(args, shape, (id, which, site));
                // The checks are made axis by axis, but a fault in any coordinate comes before them all.
                let coords = if args.len() > 1 { args } else { &[] };
                let causes = [index.position].into_iter().chain(coords.iter().rev().copied());
                Some(causes.fold(self.element(*column, &index), Val::after))
            }
            _ => None,
        })
    }

    /// The new element of an update with a combiner. `update` is its position and then its values. The result
    /// has their faults, even if the combiner ignores them.
    pub fn combined(&mut self, id: NodeId, combine: &Closure, update: &[Val<'b>]) -> Vec<Val<'b>> {
        let old = |(k, new): (u32, &Val<'b>)| {
            self.b.load(Access::of(Memory::Output(k), new.ty()), new.ty(), update[0])
        };
        let args = Vec::from_iter(update[1..].iter().copied().chain((0..).zip(&update[1..]).map(old)));
        let results = self.apply(id, 0, combine, &args, &[]);
        results.into_iter().map(|result| update.iter().rev().copied().fold(result, Val::after)).collect()
    }

    /// The index of a read, after the bounds checks that `blame` names: a node, one of its closures, and a
    /// site in that.
    fn checked(&mut self, coords: &[Val<'b>], shape: &[Column], blame: (NodeId, usize, Site)) -> Index<'b> {
        let b = self.b;
        let (position, checked) = checked_position(b, coords, |axis| {
            let site = self.fuser.site(blame.0, blame.1, blame.2, Fault::OutOfBounds { axis: axis as u8 });
            (self.count(shape.get(axis..=axis).unwrap_or(shape)), site)
        });
        Index { position, shape: self.fuser.facts.canonical(shape), coords: checked }
    }
}

/// The position of some coordinates, and those as they were checked. `bound` gives the extent of an axis and
/// the site of its check. Past the last axis it gives the number of elements.
pub(super) fn checked_position<'b>(
    b: &'b Builder,
    coords: &[Val<'b>],
    mut bound: impl FnMut(usize) -> (Val<'b>, Site),
) -> (Val<'b>, Coords<'b>) {
    let (mut position, mut checked) = (b.int(Type::U64, 0), Coords::new());
    for (axis, &coord) in coords.iter().enumerate() {
        let (extent, site) = bound(axis);
        checked.push(b.op(Op::InBounds(site), Type::U64, &[coord, extent]));
        position = position * extent + checked[axis];
    }
    if coords.len() > 1 {
        // Where one extent is 0, the other coordinates pass and still point past the data.
        let (count, site) = bound(coords.len());
        position = b.op(Op::InBounds(site), Type::U64, &[position, count]);
    }
    (position, checked)
}
