//! Turns a loop inside a closure, or the steps of a recurrence, into nodes of the graph. Reversing a loop
//! takes a tape, and a closure has no memory for one.
//!
//! A loop that only adds to its state becomes a sum along one more axis, which needs no tape. Any other
//! becomes a loop over arrays, in which an element that has finished keeps its state until the others have.

use indexmap::IndexSet;

use super::accumulators::only_adds;
use super::straight::{StraightLine, any_needed};
use super::tape::{push, repeat, stack};
use crate::autodiff::closures::{DATA, axes, counter};
use crate::autodiff::partials::{by_parts, plus};
use crate::autodiff::write::{check_size, picked, sums, tabulate, upper_bound};
use crate::build::{Parts, Rewriter, Val, choose, inline};
use crate::expand::writer::{Scope, Writer, array};
use crate::graph::{Closure, Column, Node, View};
use crate::ir::{Loop, Op, Stmt, Type, Value};

/// Decomposes a map: the last loop that a cotangent reaches becomes nodes of its own. The closure keeps the
/// loop for its values, and takes only their derivatives from those nodes.
pub(super) fn hoisted(w: &mut Writer, node: &Node, varied: &[bool], seeded: &[bool]) -> Vec<Column> {
    let Node::Map { input, closure } = node else { unreachable!("it is a map") };
    let hoist = Hoist::new(StraightLine::new(closure, varied), seeded, input.shape.len());
    let (func, repeat, own) = (hoist.straight.func(), hoist.repeat(), Some(&hoist.straight.closure));
    let given = w.map(input, own, |s, x| hoist.given(s, x, seeded));
    let count = match hoist.is_uniform {
        true => {
            w.map(&View::default(), own, |s, _| {
                vec![hoist.counted_steps(&hoist.before(s, None)).expect("it counts")]
            })
            .columns[0]
        }
        false => {
            let most = w.greatest(&array(&input.shape, &[&given.columns[..1]]));
            upper_bound(w, most)
        }
    };
    let flags = Vec::from_iter(repeat.outputs.iter().map(|&output| hoist.straight.varied.contains(output)));
    let last = if only_adds(func, repeat, &flags) {
        hoist.as_sums(w, &given, count, &flags)
    } else {
        hoist.as_loop(w, &given, count, &flags)
    };
    let rest = w.map(&array(&input.shape, &[&input.columns, &last]), own, |s, x| {
        let mut copy = Rewriter::new(s.b, func);
        copy.define_each(&func.params, x);
        for (place, stmt) in func.body.stmts.iter().enumerate() {
            copy.stmt(stmt, &mut |_, _| None);
            for (&output, &model) in picked(&repeat.outputs, &flags)
                .iter()
                .zip(&x[func.params.len()..])
                .filter(|_| place == hoist.place)
            {
                copy.define_each(&[output], &[copy.val(output).binary(Op::Surrogate, model)]);
            }
        }
        copy.flatten(&func.body.results)
    });
    rest.columns.into_vec()
}

/// The loop that is being taken out of a closure.
struct Hoist {
    straight: StraightLine,
    /// The number of the loop's statement.
    place: usize,
    rank: usize,
    /// The values from before the loop that are passed to it in arrays. The others are computed again, so
    /// that an index is still seen to be arithmetic on coordinates.
    passed: IndexSet<Value>,
    /// Whether all elements take equally many steps.
    is_uniform: bool,
}

impl Hoist {
    fn new(straight: StraightLine, seeded: &[bool], rank: usize) -> Self {
        let (func, reached) = (straight.func(), straight.reached(seeded));
        let ((place, repeat), axes) = (straight.last_loop(&reached).expect("it has a loop"), axes(func));
        let mut passed = IndexSet::from_iter(
            repeat.init.iter().chain(&repeat.head.results).chain(&repeat.body.results).copied(),
        );
        for block in [&repeat.head, &repeat.body] {
            block.walk(&mut |stmt| {
                passed
                    .extend(stmt.operands(func).iter().chain(stmt.blocks().flat_map(|inner| &inner.results)))
            });
        }
        let is_plain = |value: Value| {
            axes[value] & DATA == 0
                && !straight.hazards.contains(value)
                && (!straight.varied.contains(value) || matches!(func[value].op, Op::Read { .. }))
        };
        passed.retain(|&value| value < repeat.state[0] && !is_plain(value));
        let is_uniform = repeat.outputs.iter().any(|&output| reached[output] == Some(true))
            && counter(func, repeat)
                .is_some_and(|(_, bounds)| bounds.iter().all(|&bound| axes[bound] == 0 && is_plain(bound)));
        Self { straight, place, rank, passed, is_uniform }
    }

    fn repeat(&self) -> &Loop {
        let Stmt::Loop(repeat) = &self.straight.func().body.stmts[self.place] else {
            unreachable!("it is a loop")
        };
        repeat
    }

    /// The number of steps, if the loop has a counter.
    fn counted_steps<'b>(&self, copy: &Rewriter<'b, '_>) -> Option<Val<'b>> {
        let [start, end] = counter(self.straight.func(), self.repeat())?.1.map(|bound| copy.val(bound));
        Some(end.max(start) - start)
    }

    /// For one element, the number of steps and then the [`passed`](Self::passed) values. Each that could
    /// fault is 0 where the closure would not use it.
    fn given<'b>(&self, s: &Scope<'b>, args: &[Val<'b>], seeded: &[bool]) -> Vec<Val<'b>> {
        let (b, repeat, mut copy) = (s.b, self.repeat(), self.straight.apply(s.b, args, |_| None));
        let adjoints = self.straight.demands(&copy, seeded);
        let is_needed =
            any_needed(repeat.outputs.iter().filter_map(|&output| adjoints[output])).unwrap_or(b.bool(true));
        let steps = self.counted_steps(&copy).unwrap_or_else(|| {
            let state =
                b.begin_loop(repeat.kind, &[copy.flatten(&repeat.init), vec![b.int(Type::U64, 0)]].concat());
            copy.define_each(&repeat.state, &state);
            b.begin_body(copy.block(&repeat.head, &mut |_, _| None)[0]);
            let next =
                [copy.block(&repeat.body, &mut |_, _| None), vec![state[repeat.state.len()] + 1]].concat();
            b.end_loop(&next)[repeat.state.len()]
        });
        let steps = is_needed.select(steps, 0);
        let guarded = |&value: &Value| match self.straight.hazards.contains(value) {
            true => {
                if repeat.init.contains(&value) { is_needed } else { steps.gt(0) }.select(copy.val(value), 0)
            }
            false => copy.val(value),
        };
        [steps].into_iter().chain(self.passed.iter().map(guarded)).collect()
    }

    /// Copies the statements before the loop into another map, with the values that [`given`](Self::given)
    /// stored. The parameters are not available there, so only values that are passed or that need none may
    /// be used.
    fn before<'b>(&self, s: &Scope<'b>, given: Option<&[Val<'b>]>) -> Rewriter<'b, '_> {
        let (func, mut copy) = (self.straight.func(), Rewriter::new(s.b, self.straight.func()));
        copy.define_each(
            &func.params,
            &Vec::from_iter(func.params.iter().map(|&param| s.b.int(func.ty(param), 0))),
        );
        let mut without_axes = |_: &Rewriter, value: Value| {
            (given.is_none() && matches!(func[value].op, Op::Coord(_)))
                .then(|| Parts::from_elem(s.b.int(Type::U64, 0), 1))
        };
        func.body.stmts[..self.place].iter().for_each(|stmt| copy.stmt(stmt, &mut without_axes));
        copy.define_each(
            &Vec::from_iter(self.passed.iter().copied()),
            given.map_or(&[], |given| &given[1..]),
        );
        copy
    }

    /// The state after step `number`, or the same state for an element that has fewer steps.
    fn step<'b>(&self, s: &Scope<'b>, given: &View, number: Val<'b>, state: &[Val<'b>]) -> Vec<Val<'b>> {
        let (repeat, given) = (self.repeat(), s.at(given, &s.coords(0..self.rank)));
        let mut copy = self.before(s, Some(&given));
        copy.define_each(&repeat.state, state);
        if let Some((k, [start, _])) = counter(self.straight.func(), repeat) {
            copy.define_each(&repeat.state[k..=k], &[copy.val(start) + number]);
        }
        copy.block(&repeat.head, &mut |_, _| None);
        let next = copy.block(&repeat.body, &mut |_, _| None);
        if self.is_uniform { next } else { choose(number.lt(given[0]), &next, state) }
    }

    fn first_state(&self, w: &mut Writer, given: &View) -> View {
        w.map(given, Some(&self.straight.closure), |s, x| {
            self.before(s, Some(x)).flatten(&self.repeat().init)
        })
    }

    /// The last values of the states with a flag, which are sums.
    fn as_sums(&self, w: &mut Writer, given: &View, count: Column, flags: &[bool]) -> Vec<Column> {
        let (shape, func) = ([&given.shape[..], &[count]].concat(), self.straight.func());
        check_size(w, &shape);
        let terms = w.map(&array(&shape, &[]), Some(&self.straight.closure), |s, _| {
            // A sum with -0 is exact, and so simplifies.
            let neutral = |&state: &Value| {
                by_parts(
                    s.b.int(func.ty(state), 0),
                    |_, zero| if zero.ty().is_float() { -zero } else { zero },
                )
            };
            let state = Vec::from_iter(self.repeat().state.iter().map(neutral));
            picked(&self.step(s, given, s.coords(self.rank..self.rank + 1)[0], &state), flags)
        });
        let (totals, first) =
            (sums(w, &terms, self.rank), picked(&self.first_state(w, given).columns, flags));
        let added = w.map(&array(&given.shape, &[&first, &totals.columns]), None, |_, x| {
            (0..first.len()).map(|k| plus(x[k], x[first.len() + k])).collect()
        });
        added.columns.into_vec()
    }

    /// The last values of the states with a flag, by a loop over arrays.
    fn as_loop(&self, w: &mut Writer, given: &View, count: Column, flags: &[bool]) -> Vec<Column> {
        let (first, outside) =
            (self.first_state(w, given), [vec![given.clone()], reads(&self.straight.closure)].concat());
        let last = repeat(w, count, &[first], &outside, &|w, number, state, outside| {
            let (closure, state) = (
                reading(&self.straight.closure, &outside[1..]),
                array(&outside[0].shape, &[&state[0].columns]),
            );
            vec![w.map(&state, Some(&closure), |s, x| self.step(s, &outside[0], s.scalar(number), x))]
        });
        picked(&last[0].columns, flags)
    }
}

/// The arrays that a closure reads.
fn reads(closure: &Closure) -> Vec<View> {
    closure.reads.iter().map(|(column, shape)| array(shape, &[&[*column]])).collect()
}

/// The same closure, reading these arrays instead.
fn reading(closure: &Closure, arrays: &[View]) -> Closure {
    Closure {
        func: closure.func.clone(),
        reads: arrays.iter().map(|view| (view.columns[0], view.shape.clone())).collect(),
    }
}

/// The columns of a recurrence, from a loop over arrays that takes all rows a step further.
pub(super) fn stepwise(w: &mut Writer, node: &Node) -> Vec<Column> {
    let Node::Recurrence { input, step, init, axis, .. } = node else { unreachable!("it is a recurrence") };
    let (rows, count) = (&input.shape[..*axis], input.shape[*axis]);
    check_size(w, rows);
    let first = w.swapped(|w| w.map(&array(rows, &[]), Some(init), |s, _| s.apply(&[])));
    let types = Vec::from_iter(step.func.result_types().take(node.width() - first.columns.len()));
    let (state, outside) =
        ([first, stack(w, count, rows, &types)], [vec![input.clone()], reads(step)].concat());
    let last = repeat(w, count, &state, &outside, &|w, number, state, outside| {
        let (input, rows) = (&outside[0], &outside[0].shape[..*axis]);
        let next = w.map(&array(rows, &[&state[0].columns]), Some(&reading(step, &outside[1..])), |s, x| {
            let args = [x, &s.at(input, &[s.coords(0..*axis), vec![s.scalar(number)]].concat())].concat();
            inline(s.b, &step.func, &args, |inst, _| {
                (inst.op == Op::Coord(*axis as u8)).then(|| s.scalar(number))
            })
        });
        let (results, next) = next.columns.split_at(types.len());
        vec![array(rows, &[next]), push(w, &state[1], number, &array(rows, &[results]))]
    });
    let results = tabulate(w, &input.shape, |s, at| s.at(&last[1], &[&at[*axis..], &at[..*axis]].concat()));
    [&results.columns[..], &last[0].columns].concat()
}
