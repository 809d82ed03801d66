//! Compiles a whole loop over arrays to one kernel, if its steps only read and update single elements.
//!
//! Such a loop, as in a search with a queue, would otherwise launch a kernel for each element. Here its single
//! values are registers, and the arrays of its state are updated where they lie. That is right only if nothing
//! reads an array after an update has replaced it, so each has a *version*, and an old one ends the attempt.
//! The kernel exits at its first fault, which costs less than carrying a flag through its loops.
//! A GPU has no use for a kernel of one invocation, whose time no one could bound.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::inline::checked_position;
use super::{Host, Launch, Operation, Usage};
use crate::build::{Builder, Val, inline};
use crate::expand::Expansion;
use crate::fault::Fault;
use crate::fuse::Facts;
use crate::graph::{Closure, Column, Control, Flow, Graph, Node, NodeId, Origin, Rule, Shape, readers_first};
use crate::ir::{Access, LoopKind, Memory, Op, Site, Stage, Stmt, Type};
use crate::kernel::{Form, Kernel};
use crate::target::Target;
use crate::{Line, float16, simplify};

/// The launch of a node, if it is such a loop.
pub(super) fn launch(facts: &Facts, id: NodeId, target: &Target, host: &mut Host) -> Option<Launch> {
    let (graph, b) = (facts.graph, &Builder::new(Stage::Fused));
    let Node::Control(control) = &graph.nodes[id] else { return None };
    (control.flow == Flow::Loop && target.gpu().is_none()).then_some(())?;
    let [scalars, arrays] = control.state_len();
    // A scalar that is passed twice is one argument, so that equal extents are seen to be so.
    let distinct = IndexSet::<Column, FxBuildHasher>::from_iter(
        control.scalars.iter().map(|&scalar| facts.canonical(&[scalar])[0]),
    );
    let argument = |&scalar: &Column| {
        let earlier = distinct.iter().take_while(|&&other| other != facts.canonical(&[scalar])[0]);
        let first = 2 + earlier.map(|&other| graph.ty(other).words()).sum::<usize>();
        Slot::Single(b.op(Kernel::argument(first), graph.ty(scalar), &[]))
    };
    let array = |k: usize| match k.checked_sub(arrays) {
        Some(input) => Slot::Array(Memory::Input(input as u32), 0),
        None => Slot::Array(Memory::Output((scalars + k) as u32), 0),
    };
    let operands =
        control.scalars.iter().map(argument).chain((0..control.columns.len()).map(array)).collect();
    let mut serial = Serial {
        b,
        versions: vec![0; scalars + arrays],
        updates: 0,
        in_bounds: Vec::new(),
        checks: IndexSet::default(),
        operations: vec![graph.origins[id].operation()],
    };
    let slots = serial.control(graph, control, operands)?;
    let result = |(k, slot): (usize, &Slot<'_>)| match *slot {
        Slot::Single(value) => b.val(value.value),
        _ => b.int(graph.ty(id.column(k)), 0),
    };
    let element = b.finish(&Vec::from_iter(slots.iter().enumerate().map(result)));

    host.location = graph.origins[id].location;
    let mut arguments = vec![host.count(facts, &[]); 2];
    arguments.extend(host.extents(facts, &Vec::from_iter(distinct)));
    let columns = [&control.columns[arrays..], &control.columns[..arrays]].concat();
    let kernel = Arc::new(Kernel {
        inputs: columns.iter().map(|&column| graph.ty(column)).collect(),
        element,
        stored: slots.len(),
        form: Form::Serial { arrays },
        argument_count: arguments.len(),
        checks: serial.checks.iter().map(|check| check.0).collect(),
        ..Kernel::copy(Type::Bool)
    });
    Some(Launch {
        number: 0,
        expansion: Expansion::in_place(&kernel, target).into(),
        kernel,
        arguments,
        inputs: columns.iter().map(|&column| host.source(facts, column)).collect(),
        donated: vec![false; arrays],
        outputs: host.buffers(facts, (0..slots.len()).map(|k| id.column(k))),
        sites: serial.checks.iter().map(|check| check.1).collect(),
        operations: serial.operations,
        refusals: Vec::new(),
        transformed: None,
        usage: Usage::InPlace,
    })
}

/// What a column of a body is.
#[derive(Clone, Copy, PartialEq)]
enum Slot<'b> {
    Single(Val<'b>),
    /// An array in memory, and its version.
    Array(Memory, u32),
    /// An array whose elements are their own positions.
    Positions,
}

impl<'b> Slot<'b> {
    fn single(self) -> Option<Val<'b>> {
        if let Slot::Single(value) = self { Some(value) } else { None }
    }
}

struct Serial<'b> {
    b: &'b Builder,
    /// The version of each output that is in its memory now.
    versions: Vec<u32>,
    updates: u32,
    /// The pairs of an index and an extent that it is known to be below, at this point of the kernel.
    in_bounds: Vec<[Val<'b>; 2]>,
    checks: IndexSet<(Fault, Line), FxBuildHasher>,
    operations: Vec<Operation>,
}

type Slots<'b> = SecondaryMap<NodeId, Vec<Slot<'b>>>;

fn slot<'b>(slots: &Slots<'b>, column: Column) -> Slot<'b> {
    slots[column.node][column.index as usize]
}

fn singles<'b>(slots: &Slots<'b>, columns: &[Column]) -> Option<Vec<Val<'b>>> {
    columns.iter().map(|&column| slot(slots, column).single()).collect()
}

impl<'b> Serial<'b> {
    fn product(&self, extents: &[Val<'b>]) -> Val<'b> {
        extents.iter().fold(self.b.int(Type::U64, 1), |count, &extent| count * extent)
    }

    /// The memory of an array, unless a later version has replaced it.
    fn memory(&self, slot: Slot) -> Option<Memory> {
        match slot {
            Slot::Array(Memory::Output(k), version) if self.versions[k as usize] != version => None,
            Slot::Array(memory, _) => Some(memory),
            _ => None,
        }
    }

    /// The next version of an array. An input has only one.
    fn replaced(&mut self, memory: Memory) -> Slot<'b> {
        let Memory::Output(k) = memory else { return Slot::Array(memory, 0) };
        self.updates += 1;
        self.versions[k as usize] = self.updates;
        Slot::Array(memory, self.updates)
    }

    /// Runs a body, and gives its results.
    fn body(
        &mut self,
        outer: &Graph,
        control: &Control,
        k: usize,
        operands: &[Slot<'b>],
    ) -> Option<Vec<Slot<'b>>> {
        let (graph, mut slots) = (&readers_first(Graph::clone(&control.bodies[k].graph)), Slots::new());
        let known = self.in_bounds.len();
        for (id, node) in &graph.nodes {
            slots[id] = match control.place_of(outer, node) {
                Some(place) => vec![operands[place]],
                None => self.node(graph, id, &slots)?,
            };
        }
        let columns = graph.outputs[0].shape.iter().chain(&graph.outputs[0].columns);
        self.in_bounds.truncate(known);
        Some(columns.map(|&column| slot(&slots, column)).collect())
    }

    fn site(&mut self, fault: Fault, location: Line) -> Site {
        self.checks.insert_full((fault, location)).0 as Site
    }

    /// The position of some coordinates. The kernel exits unless they are in bounds.
    fn guarded_position(&mut self, coords: &[Val<'b>], extents: &[Val<'b>], location: Line) -> Val<'b> {
        let (b, mut position) = (self.b, self.b.int(Type::U64, 0));
        for (axis, (&coord, &extent)) in coords.iter().zip(extents).enumerate() {
            if !self.in_bounds.contains(&[coord, extent]) {
                let site = self.site(Fault::OutOfBounds { axis: axis as u8 }, location);
                b.when(!coord.lt(extent), || {
                    b.op(Op::InBounds(site), Type::U64, &[coord, extent]).observe(b.int(Type::U32, 0));
                    b.op(Op::Exit, Type::Bool, &[]);
                });
                self.in_bounds.push([coord, extent]);
            }
            position = position * extent + coord;
        }
        position
    }

    /// Some values without their faults. The kernel exits if they have any.
    fn observed(&self, values: &[Val<'b>]) -> Vec<Val<'b>> {
        let b = self.b;
        let observed = values.iter().map(|value| value.observe(b.int(Type::U32, 0))).collect();
        let are_sound = values.iter().fold(b.bool(true), |all, value| all & value.is_sound());
        b.when(!are_sound, || _ = b.op(Op::Exit, Type::Bool, &[]));
        observed
    }

    fn node(&mut self, graph: &Graph, id: NodeId, slots: &Slots<'b>) -> Option<Vec<Slot<'b>>> {
        let (origin, all) = (&graph.origins[id], |columns: &[Column]| {
            Vec::from_iter(columns.iter().map(|&column| slot(slots, column)))
        });
        Some(match &graph.nodes[id] {
            Node::Count(shape) => vec![Slot::Single(self.product(&singles(slots, shape)?))],
            // A check of shapes must be sure to pass, since the loads rely on it.
            Node::Require(Rule::SameShape, [left, right]) if all(left) == all(right) => Vec::new(),
            Node::Require(Rule::SameCount, [left, right]) => (self.product(&singles(slots, left)?)
                == self.product(&singles(slots, right)?))
            .then(Vec::new)?,
            Node::Compute(input, _) => all(&input.columns),
            Node::Map { input, closure } if input.shape.is_empty() => {
                self.operations.push(origin.operation());
                self.apply(closure, origin, &singles(slots, &input.columns)?, slots)?
                    .into_iter()
                    .map(Slot::Single)
                    .collect()
            }
            node if node.gives_positions() => vec![Slot::Positions],
            Node::Scatter { input, base, combine, .. } if input.shape.is_empty() => {
                let update = singles(slots, &input.columns)?;
                let memories = base
                    .columns
                    .iter()
                    .map(|&column| self.memory(slot(slots, column)))
                    .collect::<Option<Vec<_>>>()?;
                let cells = || {
                    memories
                        .iter()
                        .zip(&update[1..])
                        .map(|(&memory, new)| (Access::of(memory, new.ty()), new.ty()))
                };
                let old = Vec::from_iter(cells().map(|(cell, ty)| self.b.load(cell, ty, update[0])));
                let new = combine.as_ref().map_or(Some(update[1..].to_vec()), |f| {
                    self.apply(f, origin, &[&update[1..], &old].concat(), slots)
                })?;
                cells().zip(new).for_each(|((cell, _), value)| self.b.store(cell, update[0], value));
                // Two fields of an array may share a column.
                let is_own = |(&column, &memory)| {
                    matches!(self.memory(slot(slots, column))?, Memory::Output(_))
                        .then(|| self.replaced(memory))
                };
                base.columns.iter().zip(&memories).map(is_own).collect::<Option<_>>()?
            }
            Node::Control(inner) => {
                self.control(graph, inner, [all(&inner.scalars), all(&inner.columns)].concat())?
            }
            _ => return None,
        })
    }

    fn apply(
        &mut self,
        closure: &Closure,
        origin: &Origin,
        args: &[Val<'b>],
        slots: &Slots<'b>,
    ) -> Option<Vec<Val<'b>>> {
        let (b, func) = (self.b, simplify::closure(&float16::lower(&closure.func)));
        let read = |(column, shape): &(Column, Shape)| {
            let own = slot(slots, *column);
            let is_readable = if shape.is_empty() {
                own.single().is_some()
            } else {
                own == Slot::Positions || self.memory(own).is_some()
            };
            Some((own, singles(slots, shape)?)).filter(|_| is_readable)
        };
        let reads = closure.reads.iter().map(read).collect::<Option<Vec<_>>>()?;
        // Only straight-line code may exit at its first bad index. A fault in the arm that a select does not
        // take is no fault. And a division by zero must be reported before any index that is computed from
        // it.
        let is_straight = func
            .body
            .stmts
            .iter()
            .all(|stmt| matches!(*stmt, Stmt::Let(value) if !matches!(func[value].op, Op::Select | Op::NonZero(_))));
        let results = inline(b, &func, args, |inst, args| match inst.op {
            Op::NonZero(site) => {
                let site = self.site(Fault::DivideByZero { ty: inst.ty }, origin.site(0, site));
                Some(b.op(Op::NonZero(site), inst.ty, args))
            }
            Op::Read { slot, site } => {
                let ((own, extents), location) = (&reads[slot as usize], origin.site(0, site));
                let position = if is_straight {
                    self.guarded_position(args, extents, location)
                } else {
                    let bound = |axis: usize| {
                        let extent = extents.get(axis).copied().unwrap_or_else(|| self.product(extents));
                        (extent, self.site(Fault::OutOfBounds { axis: axis as u8 }, location))
                    };
                    checked_position(b, args, bound).0
                };
                Some(match *own {
                    Slot::Single(value) => value,
                    Slot::Positions => position,
                    Slot::Array(memory, _) => b.load(
                        Access { is_pinned: is_straight, ..Access::of(memory, inst.ty) },
                        inst.ty,
                        position,
                    ),
                })
            }
            _ => None,
        });
        Some(self.observed(&results))
    }

    fn control(
        &mut self,
        outer: &Graph,
        control: &Control,
        operands: Vec<Slot<'b>>,
    ) -> Option<Vec<Slot<'b>>> {
        if control.flow == Flow::Loop {
            self.repeat(outer, control, operands)
        } else {
            self.branch(outer, control, &operands)
        }
    }

    /// Both arms must leave each array that they give in the same memory.
    fn branch(&mut self, outer: &Graph, control: &Control, operands: &[Slot<'b>]) -> Option<Vec<Slot<'b>>> {
        let (b, scalars, before) = (self.b, control.results().1[0].len(), self.versions.clone());
        let mut arm = |k: usize| {
            self.versions = before.clone();
            let results = self.body(outer, control, k, operands)?;
            let values = results[..scalars].iter().map(|slot| slot.single()).collect::<Option<Vec<_>>>()?;
            let memories =
                results[scalars..].iter().map(|&slot| self.memory(slot)).collect::<Option<Vec<_>>>()?;
            Some((values, memories, self.versions.clone()))
        };
        b.begin_if(operands[0].single()?);
        let (yes, memories, versions) = arm(0)?;
        b.begin_else(&yes);
        let (no, _, _) = arm(1).filter(|other| other.1 == memories)?;
        let values = b.end_if(&no);
        for k in (0..versions.len()).filter(|&k| versions[k] != before[k]) {
            self.replaced(Memory::Output(k as u32));
        }
        let array = |memory| {
            Slot::Array(memory, if let Memory::Output(k) = memory { self.versions[k as usize] } else { 0 })
        };
        Some(values.into_iter().map(Slot::Single).chain(memories.into_iter().map(array)).collect())
    }

    /// Each array of the state must stay in its memory, and no other may be updated.
    fn repeat(
        &mut self,
        outer: &Graph,
        control: &Control,
        mut operands: Vec<Slot<'b>>,
    ) -> Option<Vec<Slot<'b>>> {
        let (b, (step, [results, _])) = (self.b, control.results());
        let (scalars, arrays) =
            (results.len(), control.scalars.len()..control.scalars.len() + control.state_len()[1]);
        let changes = |&k: &usize| control.place_of(outer, &step.nodes[results[k].node]) != Some(k);
        let changing = Vec::from_iter((0..scalars).filter(changes));
        let carried =
            |slots: &[Slot<'b>]| changing.iter().map(|&k| slots[k].single()).collect::<Option<Vec<_>>>();
        let mut memories = Vec::new();
        for operand in &mut operands[arrays.clone()] {
            memories.push(self.memory(*operand)?);
            *operand = self.replaced(memories[memories.len() - 1]);
        }
        let (versions, state) = (self.versions.clone(), b.begin_loop(LoopKind::User, &carried(&operands)?));
        changing.iter().zip(&state).for_each(|(&k, &value)| operands[k] = Slot::Single(value));
        let test =
            self.body(outer, control, 0, &operands)?[0].single().filter(|_| self.versions == versions)?;
        b.begin_body(test);
        let known = self.in_bounds.len();
        self.in_bounds.extend((test.op() == Op::Lt).then(|| [test.arg(0), test.arg(1)]));
        let next = self.body(outer, control, 1, &operands)?;
        self.in_bounds.truncate(known);
        let is_kept =
            |k: usize| self.versions[k] == versions[k] || memories.contains(&Memory::Output(k as u32));
        let is_in_place =
            next[scalars..].iter().map(|&slot| self.memory(slot)).eq(memories.iter().copied().map(Some));
        (is_in_place && (0..versions.len()).all(is_kept)).then_some(())?;
        let last = b.end_loop(&carried(&next)?);
        changing.iter().zip(last).for_each(|(&k, value)| operands[k] = Slot::Single(value));
        Some(operands[..scalars].iter().chain(&next[scalars..]).copied().collect())
    }
}
