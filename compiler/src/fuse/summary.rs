//! What fusion needs to know of one node: what it costs, and how it reads its operands.

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::graph::{Closure, Column, Node};
use crate::ir::{Block, Func, Inst, Op, Stmt, Value};

/// The most operations that a view spends on the index of a column.
const MOST_VIEW_COST: usize = 16;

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
    /// Whether it only moves elements: each result is a read, at indices that no element decides.
    pub is_view: bool,
    /// Whether its coordinates decide which of several values it gives, as in a padding.
    pub has_edges: bool,
}

/// Columns that are read at one index.
#[derive(Clone)]
pub(crate) struct Gather {
    pub columns: SmallVec<[Column; 2]>,
    pub reuse: Reuse,
    /// Whether the index ignores an axis of the reader, so that the reader has far more elements than it
    /// reads.
    pub is_broadcast: bool,
}

/// How often each element of an array may be wanted in one place, from the least to the most costly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reuse {
    Once,
    /// Once, except that a clamped index also reads an edge element where another array is chosen, as in a
    /// concatenation.
    AtEdges,
    /// Any number of times.
    Repeated,
    /// For each place of a sliding window, or wherever the data say. No schedule can share such reads.
    Scattered,
}

/// How an index depends on the coordinates of the element being computed.
#[derive(Clone, Copy, Default, PartialEq)]
enum Dependence {
    None,
    /// On this axis alone, and differently for each of its values.
    Axis {
        axis: u8,
        is_scaled: bool,
        is_clamped: bool,
    },
    /// On the counter of a loop.
    Counter,
    /// On the counter of a loop that starts where the data say. The loops of different elements are taken
    /// not to overlap, as those over segments do not.
    Segment,
    /// On a sum of coordinates or counters.
    Window,
    /// On elements of an array.
    Data,
    #[default]
    Other,
}

impl Summary {
    pub fn of(node: &Node) -> Self {
        let mut summary = Self::default();
        match node {
            Node::Map { input, closure } => {
                let uses = closure.func.use_counts();
                let params = closure.func.params.iter().zip(&input.columns);
                summary.aligned = params.filter(|(param, _)| uses[**param] > 0).map(|(_, c)| *c).collect();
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

        let dependences = dependences(func);
        let is_choice = |inst: &&Inst| {
            let decides = |arg: Value| !matches!(dependences[arg], Dependence::None | Dependence::Data);
            inst.op == Op::Select
                && decides(inst.args[0])
                && inst.args.iter().any(|&arg| dependences[arg] == Dependence::Data)
        };
        let chosen: FxHashSet<Value> =
            func.insts.values().filter(is_choice).flat_map(|inst| inst.args.clone()).collect();
        let is_moved = |&result: &Value| {
            matches!(func[result].op, Op::Read { .. })
                && func[result].args.iter().all(|&arg| dependences[arg] != Dependence::Data)
        };
        self.has_edges |= !chosen.is_empty();
        self.is_view = rank.is_some()
            && func.body.results.iter().all(is_moved)
            && self.cost <= MOST_VIEW_COST * func.body.results.len();
        self.gathers.extend(gathers(closure, rank, &dependences, &chosen));
    }
}

/// The reads of a closure, grouped by index. `chosen` has the operands of the selects at its edges.
fn gathers(
    closure: &Closure,
    rank: Option<usize>,
    dependences: &SecondaryMap<Value, Dependence>,
    chosen: &FxHashSet<Value>,
) -> Vec<Gather> {
    let (func, looped) = (&*closure.func, values_in_loops(&closure.func.body));
    let (axes, all_axes) = (axes_of_values(func), (1 << rank.unwrap_or(0)) - 1);
    let mut gathers = IndexMap::<_, Gather, FxBuildHasher>::default();
    for (value, inst) in &func.insts {
        let Op::Read { slot, site } = inst.op else { continue };
        let indices = || inst.args.iter().map(|&arg| dependences[arg]);
        let follows = |wanted: usize, may_clamp: bool| {
            indices().any(|index| match index {
                Dependence::Axis { axis, is_clamped, .. } => {
                    usize::from(axis) == wanted && (may_clamp || !is_clamped)
                }
                _ => false,
            })
        };
        let is_injective = |may_clamp: bool| {
            !looped.contains(value) && rank.is_some_and(|rank| (0..rank).all(|axis| follows(axis, may_clamp)))
        };
        let reuse = match () {
            _ if is_injective(false) || indices().eq([Dependence::Segment]) => Reuse::Once,
            _ if is_injective(true) && chosen.contains(&value) => Reuse::AtEdges,
            _ if indices().any(|index| matches!(index, Dependence::Window | Dependence::Data)) => {
                Reuse::Scattered
            }
            _ => Reuse::Repeated,
        };
        let (column, shape) = &closure.reads[slot as usize];
        // Reads at two sites have separate checks, so CSE cannot share what is computed from their indices.
        let key = (&inst.args, shape, (!shape.is_empty()).then_some(site));
        let is_broadcast = axes[value] & all_axes != all_axes;
        let gather = gathers.entry(key).or_insert(Gather { columns: SmallVec::new(), reuse, is_broadcast });
        gather.columns.push(*column);
        gather.reuse = gather.reuse.max(reuse);
    }
    gathers.into_values().collect()
}

/// For each value, a bit for each coordinate that it may depend on.
fn axes_of_values(func: &Func) -> SecondaryMap<Value, u32> {
    let mut axes = SecondaryMap::<Value, u32>::new();
    for (value, inst) in &func.insts {
        axes[value] = match inst.op {
            Op::Param => u32::MAX,
            Op::Coord(axis) => 1 << axis,
            _ => inst.args.iter().fold(0, |all, &arg| all | axes[arg]),
        };
    }
    axes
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
    use Dependence::*;
    let (mut found, mut starts) = (SecondaryMap::<Value, Dependence>::new(), FxHashMap::default());
    func.body.walk(&mut |stmt| {
        if let Stmt::Loop(repeat) = stmt {
            starts.extend(repeat.state.iter().copied().zip(repeat.init.iter().copied()));
        }
    });
    for (value, inst) in &func.insts {
        let args: SmallVec<[Dependence; 4]> = inst.args.iter().map(|&arg| found[arg]).collect();
        found[value] = match (inst.op, &args[..]) {
            (Op::Param, _) if func.params.contains(&value) => Data,
            (Op::Param, _) => Other,
            (Op::Coord(axis), _) => Axis { axis, is_scaled: false, is_clamped: false },
            (Op::Counter, _) if starts.get(&inst.args[0]).is_some_and(|&start| found[start] == Data) => {
                Segment
            }
            (Op::Counter, _) => Counter,
            _ if args.iter().all(|&arg| arg == None) => None,
            (op, _) if args.contains(&Data) || matches!(op, Op::Read { .. }) => Data,
            (Op::Add | Op::Sub, [Segment, None] | [None, Segment]) => Counter,
            (Op::Add | Op::Sub | Op::Xor, &[other, None] | &[None, other]) => other,
            // A stride is taken not to be 0. If it is, work is repeated, but the result is the same.
            (Op::Mul, &[Axis { axis, is_clamped, .. }, None] | &[None, Axis { axis, is_clamped, .. }]) => {
                Axis { axis, is_scaled: true, is_clamped }
            }
            (Op::Min | Op::Max, &[Axis { axis, is_scaled, .. }, None]) => {
                Axis { axis, is_scaled, is_clamped: true }
            }
            (Op::Min | Op::Max, &[Window, None]) => Window,
            (Op::Add | Op::Sub, _)
                if args
                    .iter()
                    .all(|arg| matches!(arg, Counter | Segment | Axis { is_scaled: false, .. })) =>
            {
                Window
            }
            _ => Other,
        };
    }
    found
}
