//! Turns shape arithmetic into steps on registers.
//!
//! The host evaluates the scalars that size an array itself, which saves a launch and a wait.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Buffer, Extents, Launch, Plan, Register, Source, Step};
use crate::Line;
use crate::fuse::Facts;
use crate::graph::{Closure, Column, Node, NodeId, Rule, View};
use crate::ir::{Op, Type, Value};

type EvalArgs = SmallVec<[(Type, Register); 2]>;

/// A plan under construction, and where it has put each column so far.
pub(crate) struct Host {
    pub plan: Plan,
    /// The line that new steps blame.
    pub location: Line,
    pub(super) sources: FxHashMap<Column, Source>,
    /// The columns that are kept from call to call.
    pub(super) tables: FxHashSet<Column>,
    registers: FxHashMap<Column, Register>,
    counts: FxHashMap<Extents, Register>,
    /// The register of each operation so far, for CSE. The body of a loop pays for each of its steps in every
    /// iteration.
    evaluated: FxHashMap<(Op, Type, EvalArgs), Register>,
}

impl Host {
    /// A plan with the graph's parameters and no steps.
    pub(super) fn new(facts: &Facts) -> Self {
        let (mut plan, mut sources, mut registers) =
            (Plan::default(), FxHashMap::default(), FxHashMap::default());
        for (id, node) in &facts.graph.nodes {
            match *node {
                Node::Scalar { ty, word } => {
                    plan.registers.resize(plan.registers.len().max(word as usize + ty.words()), 0);
                    registers.insert(id.column(0), word as usize);
                }
                Node::Input { ty, index } => {
                    plan.inputs.resize(plan.inputs.len().max(index as usize + 1), ty);
                    plan.inputs[index as usize] = ty;
                    sources.insert(id.column(0), Source::Input(index as usize));
                }
                _ => {}
            }
        }
        Self {
            plan,
            location: Line::here(),
            sources,
            tables: FxHashSet::default(),
            registers,
            counts: FxHashMap::default(),
            evaluated: FxHashMap::default(),
        }
    }

    pub(super) fn push(&mut self, step: Step) {
        self.plan.steps.push((step, self.location));
    }

    /// Adds a launch, and gives it the next number of the whole program.
    pub(super) fn push_launch(&mut self, launch: Launch, launches: &mut usize) {
        self.push(Step::Launch(self.plan.launches.len()));
        self.plan.launches.push(Launch { number: *launches, ..launch });
        *launches += 1;
    }

    fn new_register(&mut self, value: u64) -> Register {
        self.plan.registers.push(value);
        self.plan.registers.len() - 1
    }

    /// The register that holds a column, if one does by now.
    pub fn register(&self, column: Column) -> Option<Register> {
        self.registers.get(&column).copied()
    }

    /// Whether everything that a node of the host needs has been computed.
    pub(super) fn can_evaluate(&self, facts: &Facts, id: NodeId) -> bool {
        let is_there = |column| self.registers.contains_key(&column) || self.sources.contains_key(&column);
        facts.host_operands(id).all(is_there)
    }

    /// The register of a scalar, which is read back if it is still on the device.
    fn fetch(&mut self, facts: &Facts, column: Column) -> Register {
        let column = facts.original(column);
        self.register(column).unwrap_or_else(|| {
            let (ty, register) = (facts.graph.ty(column), self.plan.registers.len());
            self.plan.registers.resize(register + ty.words(), 0);
            self.push(Step::ReadBack(self.sources[&column], ty, register));
            self.registers.insert(column, register);
            register
        })
    }

    /// The register of each extent, or of each word of other scalars.
    pub fn extents(&mut self, facts: &Facts, shape: &[Column]) -> Extents {
        shape
            .iter()
            .flat_map(|&scalar| (self.fetch(facts, scalar)..).take(facts.graph.ty(scalar).words()))
            .collect()
    }

    /// Where a column is by now.
    pub(super) fn source(&self, facts: &Facts, column: Column) -> Source {
        let column = facts.original(column);
        let scalar =
            || Source::Scalar(facts.graph.ty(column), self.register(column).expect("it is the host's"));
        self.sources.get(&column).copied().unwrap_or_else(scalar)
    }

    /// A new buffer for each of these columns.
    pub(super) fn buffers(
        &mut self,
        facts: &Facts,
        columns: impl IntoIterator<Item = Column>,
    ) -> Vec<Buffer> {
        let buffer = |column: Column| {
            self.sources.insert(column, Source::Buffer(self.plan.buffers.len()));
            self.plan.buffers.push((facts.graph.ty(column), facts.graph.origins[column.node].location));
            self.plan.buffers.len() - 1
        };
        columns.into_iter().map(buffer).collect()
    }

    /// The register with the number of elements of a shape that is known not to overflow.
    pub fn count(&mut self, facts: &Facts, shape: &[Column]) -> Register {
        match self.extents(facts, shape) {
            extents if extents.len() == 1 => extents[0],
            extents => self.checked_count(extents),
        }
    }

    fn checked_count(&mut self, extents: Extents) -> Register {
        if let Some(&register) = self.counts.get(&extents) {
            return register;
        }
        let register = self.new_register(1);
        if !extents.is_empty() {
            self.push(Step::Count(extents.clone(), register));
        }
        self.counts.insert(extents, register);
        register
    }

    /// Adds the steps of a node of the host.
    pub(super) fn evaluate(&mut self, facts: &Facts, id: NodeId) {
        self.location = facts.graph.origins[id].location;
        match &facts.graph.nodes[id] {
            Node::Count(shape) => {
                let extents = self.extents(facts, shape);
                let register = self.checked_count(extents);
                self.registers.insert(id.column(0), register);
            }
            Node::Require(rule, shapes) => {
                let shapes = shapes.each_ref().map(|shape| self.extents(facts, shape));
                if !(matches!(rule, Rule::SameShape | Rule::SameCount) && shapes[0] == shapes[1]) {
                    self.push(Step::Require(rule.clone(), shapes));
                }
            }
            Node::Map { input, closure } => self.apply(facts, id, input, closure),
            _ => {}
        }
    }

    fn apply(&mut self, facts: &Facts, id: NodeId, input: &View, Closure { func, reads }: &Closure) {
        let mut registers = SecondaryMap::<Value, Register>::new();
        for (&param, &column) in func.params.iter().zip(&input.columns) {
            registers[param] = self.fetch(facts, column);
        }
        for (value, inst) in &func.insts {
            let args: EvalArgs = inst.args.iter().map(|&arg| (func.ty(arg), registers[arg])).collect();
            let key = (inst.op, inst.ty, args.clone());
            registers[value] = match inst.op {
                Op::Param => continue,
                _ if let Some(&register) = self.evaluated.get(&key) => register,
                Op::Const(bits) => self.new_register(bits),
                Op::Read { slot, .. } => self.fetch(facts, reads[slot as usize].0),
                op => {
                    if let Op::NonZero(site) = op {
                        self.location = facts.graph.origins[id].site(0, site);
                    }
                    let result = self.new_register(0);
                    self.push(Step::Eval { op, ty: inst.ty, args, result });
                    result
                }
            };
            if !matches!(inst.op, Op::Read { .. }) {
                self.evaluated.insert(key, registers[value]);
            }
        }
        let results = func.body.results.iter().enumerate();
        self.registers.extend(results.map(|(k, &result)| (id.column(k), registers[result])));
    }
}
