//! Writes the nodes of a cluster, and those inlined into them, as one kernel.
//!
//! A read by index becomes a check of each coordinate and then either a load or the producer's
//! own code, at the coordinates that were checked.

use cranelift_entity::EntitySet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::{Host, Register};
use crate::Line;
use crate::build::{Builder, Val, inline};
use crate::fault::Fault;
use crate::fuse::{Cluster, Clustering, Facts, Split, iteration_space};
use crate::graph::{Closure, Collisions, Column, Node, NodeId, Shape};
use crate::ir::{Access, Func, Memory, Op, Site, Stage, Type, Value, prune};
use crate::kernel::{Axes, Fold, Form, Kernel};

/// What a kernel's inputs, outputs, arguments and sites stand for.
pub(crate) struct Operands {
    pub inputs: IndexSet<Column, FxBuildHasher>,
    pub outputs: Vec<Column>,
    pub arguments: Vec<Register>,
    /// The line of each check, by its node, closure, site in that closure and kind.
    pub sites: IndexMap<(NodeId, usize, Site, Fault), Line, FxBuildHasher>,
    /// Every node that it computes.
    pub nodes: Vec<NodeId>,
}

/// What the functions of one kernel share.
struct Fuser<'a, 'g> {
    facts: &'a Facts<'g>,
    inlined: &'a EntitySet<NodeId>,
    host: &'a mut Host,
    operands: Operands,
    argument_of: FxHashMap<Register, usize>,
    extents: Vec<usize>,
}

/// One of those functions, under construction.
struct Body<'b, 'f, 'a, 'g> {
    b: &'b Builder,
    fuser: &'f mut Fuser<'a, 'g>,
    /// The arguments that it may take for the extents of the grid. The later passes of a fold have
    /// another grid, so its own functions have none.
    grid: &'static [usize],
    /// The element of a node at a position.
    elements: FxHashMap<(NodeId, Value), Vec<Val<'b>>>,
}

/// A place in an array, with its coordinates in one shape.
struct Index<'b> {
    position: Val<'b>,
    shape: Shape,
    coords: Coords<'b>,
}

const GRID: [usize; 2] = [Kernel::ROWS, Kernel::COLUMNS];

type Coords<'b> = SmallVec<[Val<'b>; 3]>;

/// The kernel of a cluster. `host` gains the steps for the sizes that it needs.
pub(crate) fn fuse(
    facts: &Facts,
    clustering: &Clustering,
    cluster: &Cluster,
    host: &mut Host,
) -> (Kernel, Operands) {
    let (shape, split) = iteration_space(facts, clustering, cluster);
    let (rows, columns) = (&split.parallel(&shape), &shape[split.inner.clone()]);
    let arguments = vec![host.count(facts, columns), host.count(facts, rows)];
    let mut fuser = Fuser {
        facts,
        inlined: &clustering.inlined,
        host,
        argument_of: FxHashMap::default(),
        operands: Operands {
            inputs: cluster.transformed.map(|id| id.column(0)).into_iter().collect(),
            outputs: Vec::new(),
            arguments,
            sites: IndexMap::default(),
            nodes: Vec::new(),
        },
        extents: vec![Kernel::COLUMNS, Kernel::ROWS],
    };

    let b = Builder::new(Stage::Fused);
    let mut body = Body { b: &b, fuser: &mut fuser, grid: &GRID, elements: FxHashMap::default() };
    let keeps_axes = !cluster.is_source && cluster.transformed.is_none()
        || matches!(
            facts.graph.nodes[cluster.members[0]],
            Node::Scan { .. } | Node::Recurrence { .. } | Node::Scatter { .. }
        );
    let index = body.own_index(&shape, &split, keeps_axes);
    let (mut stores, mut folded, mut folds) = (Vec::new(), Vec::new(), Vec::new());
    // The results that have no output, and the outputs that have no result.
    let (mut form, mut first_results, mut of_step) = (Form::Parallel, Vec::new(), [Vec::new(), Vec::new()]);
    for &id in &cluster.members {
        let node = &facts.graph.nodes[id];
        if let Node::Fold { input, combine, .. }
        | Node::Scan { input, combine, .. }
        | Node::Histogram { input, combine, .. } = node
        {
            let mut operands = input.columns.iter().enumerate();
            if let Node::Histogram { .. } = node {
                stores.extend(operands.next().map(|(k, &key)| (id.column(k), body.element(key, &index))));
            }
            folded.extend(operands.map(|(k, &column)| (id.column(k), body.element(column, &index))));
            let combine = body.fuser.function(id, 0, combine, None);
            folds.push(Fold {
                combine,
                seed: node.closures().nth(1).map(|seed| body.fuser.function(id, 1, seed, None)),
            });
            if let Node::Histogram { bins, .. } = *node {
                let bins = body.fuser.host.count(facts, &[bins]);
                body.fuser.operands.arguments.push(bins);
            }
            body.fuser.operands.nodes.push(id);
        } else if let Node::Recurrence { input, step, init, is_implied, .. } = node {
            first_results.extend(input.columns.iter().map(|&column| body.element(column, &index)));
            let (results, all) = (node.width() - init.func.body.results.len(), |k| id.column(k));
            of_step = [
                (0..results).map(all).filter(|column| clustering.stored.contains(column)).collect(),
                (results..node.width()).map(all).collect(),
            ];
            let [mut combine, seed] = [(0, step), (1, init)]
                .map(|(which, closure)| body.fuser.function(id, which, closure, Some((&shape, &split))));
            combine.body.results = of_step
                .concat()
                .iter()
                .map(|column: &Column| combine.body.results[column.index as usize])
                .collect();
            folds.push(Fold { combine: prune(&combine), seed: Some(seed) });
            form = Form::Recurrence { is_implied: *is_implied };
            body.fuser.operands.nodes.push(id);
        } else if let Node::Scatter { input, combine, collisions, .. } = node {
            let position = body.element(input.columns[0], &index);
            for (&[_, mirror], columns) in clustering.mirrors.range([id, NodeId::from_u32(0)]..=[id, id]) {
                let types = (0..).map(|k| facts.graph.ty(mirror.column(k)));
                let old = columns
                    .iter()
                    .zip(types)
                    .map(|(&k, ty)| b.load(Access::of(Memory::Output(k as u32), ty), ty, position));
                body.elements.insert((mirror, index.position.value), old.collect());
                body.fuser.operands.nodes.push(mirror);
            }
            let update = Vec::from_iter(input.columns.iter().map(|&column| body.element(column, &index)));
            let values =
                combine.as_ref().map_or(update[1..].to_vec(), |combine| body.combined(id, combine, &update));
            first_results.push(update[0]);
            stores.extend((0..).zip(values).map(|(k, value)| (id.column(k), value)));
            form = Form::Update { is_distinct: *collisions == Collisions::Never };
            body.fuser.operands.nodes.push(id);
        } else if let Node::Split(input) = node {
            stores.extend(
                (0..).zip(&input.columns).map(|(k, &column)| (id.column(k), body.element(column, &index))),
            );
            // A filter has one bin, whose number is 0.
            let key = &mut stores[0].1;
            *key = if key.ty() == Type::Bool { !*key } else { *key }.cast(Type::U64);
            body.fuser.operands.nodes.push(id);
        } else if let Node::Transform(input, ..) | Node::Radix4(input, _) | Node::Order(input) = node {
            stores.push((id.column(0), body.element(input.columns[0], &index)));
            if let Some(twiddles) = node.twiddles() {
                body.fuser.operands.inputs.insert(facts.original(twiddles.table));
                let sizes = body.fuser.host.extents(facts, &twiddles.sizes);
                body.fuser.operands.arguments.extend(sizes);
            }
            body.fuser.operands.nodes.push(id);
        } else {
            body.compute(id, &index);
            let values = body.elements[&(id, index.position.value)].iter().enumerate();
            let columns = values.map(|(k, &value)| (id.column(k), value));
            stores.extend(columns.filter(|(column, _)| clustering.stored.contains(column)));
        }
    }
    let stored = stores.len() + of_step[0].len();
    let (mut outputs, results): (Vec<Column>, Vec<Val>) = stores.into_iter().chain(folded).unzip();
    outputs.extend(of_step.concat());

    let element = b.finish(&[first_results, results].concat());
    let has_coords = |func: &Func| func.insts.values().any(|inst| matches!(inst.op, Op::Coord(_)));
    let has_axes = split.inner.end < shape.len()
        || has_coords(&element)
        || folds.iter().any(|fold| fold.seed.iter().chain([&fold.combine]).any(has_coords));
    let axes = match () {
        _ if has_axes => {
            let extents = rows.iter().chain(columns).map(|&extent| body.extent_argument(&[extent])).collect();
            Axes { extents, parallel: rows.len(), minor: shape.len() - split.inner.end }
        }
        _ if rows.is_empty() => Axes { extents: smallvec![Kernel::COLUMNS], parallel: 0, minor: 0 },
        _ => Axes::default(),
    };

    let Fuser { mut operands, mut extents, .. } = fuser;
    operands.outputs = outputs;
    if matches!(form, Form::Recurrence { .. }) {
        operands.arguments.extend([operands.arguments[Kernel::COLUMNS]; 2]);
    }
    let bases = facts.graph.nodes[cluster.members[0]].overwritten();
    operands.nodes.sort_unstable();
    operands.nodes.dedup();
    extents.sort_unstable();
    extents.dedup();
    let kernel = Kernel {
        inputs: operands.inputs.iter().chain(bases).map(|&column| facts.graph.ty(column)).collect(),
        axes,
        element,
        stored,
        folds,
        form,
        scan: None,
        scatter: None,
        argument_count: operands.arguments.len(),
        extents,
        checks: operands.sites.keys().map(|key| key.3).collect(),
        prefetched: Vec::new(),
    };
    (kernel, operands)
}

impl Fuser<'_, '_> {
    /// A closure of a fold, as a function of its own. Those of a recurrence have the coordinates of its `space`.
    fn function(
        &mut self,
        id: NodeId,
        which: usize,
        closure: &Closure,
        space: Option<(&Shape, &Split)>,
    ) -> Func {
        let b = Builder::new(Stage::Fused);
        let (params, grid) = (b.params_of(&closure.func), if space.is_some() { &GRID[..] } else { &[] });
        let mut body = Body { b: &b, fuser: self, grid, elements: FxHashMap::default() };
        let coords =
            space.map(|(shape, split)| body.own_index(shape, split, true).coords).unwrap_or_default();
        b.finish(&body.apply(id, which, closure, &params, &coords))
    }

    fn site(&mut self, id: NodeId, which: usize, site: Site, fault: Fault) -> Site {
        let location = self.facts.graph.origins[id].site(which, site);
        self.operands.sites.insert_full((id, which, site, fault), location).0 as Site
    }
}

impl<'b> Body<'b, '_, '_, '_> {
    /// The first of the arguments that hold a value from the host.
    fn argument(&mut self, register: Register, ty: Type) -> usize {
        let arguments = &mut self.fuser.operands.arguments;
        self.grid.iter().copied().find(|&k| arguments[k] == register).unwrap_or_else(|| {
            *self.fuser.argument_of.entry(register).or_insert_with(|| {
                arguments.extend(register..register + ty.words());
                arguments.len() - ty.words()
            })
        })
    }

    /// The argument that is the number of elements of a shape, which may be a single extent.
    fn extent_argument(&mut self, shape: &[Column]) -> usize {
        let register = self.fuser.host.count(self.fuser.facts, shape);
        let argument = self.argument(register, Type::U64);
        self.fuser.extents.push(argument);
        argument
    }

    /// That number.
    fn count(&mut self, shape: &[Column]) -> Val<'b> {
        self.b.op(Kernel::argument(self.extent_argument(shape)), Type::U64, &[])
    }

    /// A kernel that does not keep its axes finds its coordinates from its row.
    fn own_index(&mut self, shape: &[Column], split: &Split, keeps_axes: bool) -> Index<'b> {
        let [position, row, column] =
            [Op::Position, Op::Row, Op::Column].map(|op| self.b.op(op, Type::U64, &[]));
        let (inner, parallel) = (split.inner.clone(), shape.len() - split.inner.len());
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

    fn element(&mut self, column: Column, index: &Index<'b>) -> Val<'b> {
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
    fn compute(&mut self, last: NodeId, index: &Index<'b>) {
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
            let has_coords = closure.func.any(|inst| matches!(inst.op, Op::Coord(_)));
            let coords = match has_coords && facts.canonical(&input.shape) != index.shape {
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

    /// The element that an update leaves, from its position and its values. It has their faults, whatever the old element is.
    fn combined(&mut self, id: NodeId, combine: &Closure, update: &[Val<'b>]) -> Vec<Val<'b>> {
        let old = |(k, new): (u32, &Val<'b>)| {
            self.b.load(Access::of(Memory::Output(k), new.ty()), new.ty(), update[0])
        };
        let args = Vec::from_iter(update[1..].iter().copied().chain((0..).zip(&update[1..]).map(old)));
        let results = self.apply(id, 0, combine, &args, &[]);
        results.into_iter().map(|result| update.iter().rev().copied().fold(result, Val::after)).collect()
    }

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
