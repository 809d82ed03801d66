//! What fusion needs to know of one node: what it costs, and how it reads its operands.

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::graph::{Closure, Column, Node};
use crate::ir::{Block, Func, Op, Stmt, Value};

#[derive(Clone, Default)]
pub(crate) struct Summary {
    /// About how many machine operations its code has.
    pub size: usize,
    /// About how many it runs for each element.
    pub cost: usize,
    /// The columns that it reads at its own position.
    pub aligned: SmallVec<[Column; 2]>,
    /// What it reads by index.
    pub gathers: Vec<Gather>,
    /// How deep its branches and loops nest.
    pub nesting: usize,
    pub has_user_loop: bool,
}

/// Columns that are read at one index.
#[derive(Clone)]
pub(crate) struct Gather {
    pub columns: SmallVec<[Column; 2]>,
    /// Whether no element is read twice.
    pub is_injective: bool,
}

/// How an index depends on the coordinates of the element being computed.
#[derive(Clone, Copy, Default, PartialEq)]
enum Dependence {
    None,
    /// On this axis alone, and differently for each of its values.
    Axis(u8),
    #[default]
    Unknown,
}

impl Summary {
    pub fn of(node: &Node) -> Self {
        let mut summary = Self::default();
        match node {
            Node::Map { input, closure } => {
                let used = used_values(&closure.func);
                let params = closure.func.params.iter().zip(&input.columns);
                summary.aligned =
                    params.filter(|(param, _)| used.contains(**param)).map(|(_, c)| *c).collect();
                summary.add(closure, Some(input.shape.len()));
            }
            Node::Compute(..) => {}
            _ => {
                summary.aligned.extend_from_slice(node.aligned());
                summary.aligned.extend(node.twiddles().map(|twiddles| twiddles.table));
                node.closures().for_each(|closure| summary.add(closure, None));
            }
        }
        summary
    }

    /// All the columns that it reads.
    pub fn operands(&self) -> impl Iterator<Item = Column> {
        self.aligned.iter().chain(self.gathers.iter().flat_map(|gather| &gather.columns)).copied()
    }

    /// `rank` is given if the closure runs once for each element of that many axes.
    fn add(&mut self, closure: &Closure, rank: Option<usize>) {
        let func = &*closure.func;
        self.size += func.size();
        self.cost += func.cost();
        self.nesting = self.nesting.max(func.body.nesting());
        self.has_user_loop |= func.body.has_user_loop();

        let (dependences, looped) = (dependences(func), values_in_loops(&func.body));
        let mut gathers = IndexMap::<_, Gather, FxBuildHasher>::default();
        for (value, inst) in &func.insts {
            let Op::Read { slot, site } = inst.op else { continue };
            let follows =
                |axis| inst.args.iter().any(|&arg| dependences[arg] == Dependence::Axis(axis as u8));
            let is_injective = !looped.contains(value) && rank.is_some_and(|rank| (0..rank).all(follows));
            let (column, shape) = &closure.reads[slot as usize];
            // The checks of two sites are not shared, so neither is what is computed from them.
            let key = (&inst.args, shape, (!shape.is_empty()).then_some(site));
            let gather = gathers.entry(key).or_insert(Gather { columns: SmallVec::new(), is_injective });
            gather.columns.push(*column);
            gather.is_injective &= is_injective;
        }
        self.gathers.extend(gathers.into_values());
    }
}

fn used_values(func: &Func) -> EntitySet<Value> {
    let mut used = EntitySet::new();
    used.extend(func.body.results.iter().copied());
    func.body.walk(&mut |stmt| {
        used.extend(
            stmt.operands(func).iter().chain(stmt.blocks().flat_map(|block| &block.results)).copied(),
        );
    });
    used
}

fn values_in_loops(body: &Block) -> EntitySet<Value> {
    fn visit(block: &Block, is_in_loop: bool, found: &mut EntitySet<Value>) {
        for stmt in &block.stmts {
            found.extend(stmt.outputs().iter().copied().filter(|_| is_in_loop));
            stmt.blocks().for_each(|inner| visit(inner, is_in_loop || matches!(stmt, Stmt::Loop(_)), found));
        }
    }
    let mut found = EntitySet::new();
    visit(body, false, &mut found);
    found
}

fn dependences(func: &Func) -> SecondaryMap<Value, Dependence> {
    let mut found = SecondaryMap::<Value, Dependence>::new();
    for (value, inst) in &func.insts {
        let args: SmallVec<[Dependence; 4]> = inst.args.iter().map(|&arg| found[arg]).collect();
        found[value] = match (inst.op, &args[..]) {
            (Op::Param, _) => Dependence::Unknown,
            (Op::Coord(axis), _) => Dependence::Axis(axis),
            _ if args.iter().all(|&arg| arg == Dependence::None) => Dependence::None,
            (Op::Add | Op::Sub | Op::Xor, &[other, Dependence::None] | &[Dependence::None, other]) => other,
            // A stride is taken not to be 0. If it is, work is repeated, but the result is the same.
            (Op::Mul, &[other, Dependence::None] | &[Dependence::None, other]) => other,
            _ => Dependence::Unknown,
        };
    }
    found
}
