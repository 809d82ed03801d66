//! The rules of folds, scans and recurrences.
//!
//! Sums, minima and maxima have rules of their own. Any other takes a state along each row, and its cotangent obeys a
//! linear recurrence from the end of the row. For an associative function that is a scan of affine maps, so it stays
//! parallel (Bruun et al., "Reverse-Mode AD of Reduce-by-Index and Scan in Futhark", 2023). With that cotangent, each
//! step is pulled back as a map is.

use super::hoist::stepwise;
use super::straight::Straight;
use super::winners::Winners;
use super::{Pull, Term, Terms, by_model, dense, map};
use crate::autodiff::partials::{by_parts, strong_mul, tangent_type};
use crate::autodiff::write::{
    adder, check_size, picked, present, reversed, scalar, spread, tabulate, within,
};
use crate::build::{Val, choose};
use crate::expand::ordered::{after_seed, in_order, recurrence_of};
use crate::expand::writer::{Scope, Writer, array};
use crate::graph::{Closure, Column, Node, View};
use crate::ir::{Op, Type};
use crate::kernel::Fold;
use crate::laws::Laws;

/// The most floats in a state whose Jacobians are scanned. Their products take the cube of that.
const MOST_SCANNED: usize = 4;

/// The columns of a recurrence, and then its state before each step.
pub(super) fn with_states(w: &mut Writer, node: &Node) -> Vec<Column> {
    let mut taped = node.clone();
    let Node::Recurrence { step, init, .. } = &mut taped else { unreachable!("it is a recurrence") };
    let (width, types) = (
        init.func.body.results.len(),
        Vec::from_iter(step.func.params.iter().map(|&param| step.func.ty(param))),
    );
    *step = w.closure(&types, Some(step), &[], |s, x| [&x[..width], &s.apply(&[x])].concat());
    let mut columns = w.add(taped);
    columns.rotate_left(width);
    columns
}

pub(super) fn pull(w: &mut Writer, pull: Pull) -> Terms {
    let (input, (cotangents, seeded)) =
        (pull.node.input().expect("it has an input"), present(pull.cotangents));
    let (Node::Fold { combine, laws, .. } | Node::Scan { combine, laws, .. }) = pull.node else {
        return Steps::new(pull, &pull.results[seeded.len()..], false).pull(w);
    };
    let (func, axis) = (&combine.func, input.shape.len() - 1);
    // The first of two equals wins, as it does in the combiner.
    let is_in_order = |k: usize| func[func.body.results[k]].args[0] == func.params[k];
    let is_simple = |(k, op): (usize, &Op)| {
        !seeded[k] || *op == Op::Add || matches!(op, Op::Min | Op::Max) && is_in_order(k)
    };
    match (pull.node, Fold::operations(func)) {
        (Node::Fold { seed, .. }, Some(ops)) if ops.iter().enumerate().all(is_simple) => {
            of_simple_fold(w, input, seed.as_ref(), &ops, pull)
        }
        (Node::Scan { .. }, Some(ops)) if picked(&ops, &seeded).iter().all(|&op| op == Op::Add) => {
            let (input, combine) =
                (reversed(w, &array(&input.shape, &[&cotangents])), adder(w, &w.types(&cotangents)));
            let sums =
                array(&input.shape.clone(), &[&w.add(Node::Scan { input, combine, axis, laws: Laws::BOTH })]);
            dense(spread(reversed(w, &sums).columns, &seeded))
        }
        _ if !laws.allow_regrouping(func) => by_model(w, pull, in_order),
        _ => {
            let seed = pull.node.closures().nth(1);
            let rows = seed.map_or_else(|| input.clone(), |seed| w.swapped(|w| after_seed(w, input, seed)));
            let running = array(
                &rows.shape.clone(),
                &[&w.add(Node::Scan { input: rows, combine: combine.clone(), axis, laws: *laws })],
            );
            let states = tabulate(w, &input.shape, |s, at| {
                s.at(
                    &running,
                    &[&at[..axis], &[if seed.is_some() { at[axis] } else { at[axis].max(1) - 1 }]].concat(),
                )
            });
            let is_scan = usize::from(matches!(pull.node, Node::Scan { .. }));
            let whole = Pull {
                node: &recurrence_of(w, pull.node, false),
                varied_results: &pull.varied_results.repeat(1 + is_scan),
                cotangents: &[pull.cotangents, &vec![None; seeded.len() * is_scan]].concat(),
                ..pull
            };
            Steps::new(whole, &states.columns, true).pull(w)
        }
    }
}

/// A sum hands its cotangent to every element, and a minimum or a maximum to the first that equals it.
fn of_simple_fold(w: &mut Writer, input: &View, seed: Option<&Closure>, ops: &[Op], pull: Pull) -> Terms {
    let (axis, rows) = (input.shape.len() - 1, &input.shape[..input.shape.len() - 1]);
    let (mut terms, mut of_seed) = (
        vec![Vec::new(); pull.varied.len() - seed.map_or(0, |seed| seed.reads.len())],
        pull.cotangents.to_vec(),
    );
    for (k, cotangent) in
        pull.cotangents.iter().enumerate().filter_map(|(k, &cotangent)| Some((k, cotangent?)))
    {
        if ops[k] == Op::Add {
            let each = tabulate(w, &input.shape, |s, at| s.at(&array(rows, &[&[cotangent]]), &at[..axis]));
            terms[k].push(Term::Dense(each.columns[0]));
            continue;
        }
        let (total, len) = (array(rows, &[&pull.results[k..=k]]), input.shape[axis]);
        let first = first_equal(w, &array(&input.shape, &[&input.columns[k..=k]]), &total);
        // No element equals a NaN.
        let found = w.swapped(|w| {
            w.map(&array(rows, &[&[first, cotangent], &total.columns]), seed, &[], |s, x| {
                let (len, is_seed) =
                    (s.scalar(len), seed.map_or(s.b.bool(false), |_| s.apply(&[])[k].equals(x[2])));
                vec![x[0].min(len - 1), (x[0].lt(len) & !is_seed).select(x[1], 0), is_seed.select(x[1], 0)]
            })
        });
        let winners = Winners { shape: input.shape.clone(), axis, places: found.columns[0] };
        // With a seed a row may be empty, and have no winner.
        terms[k].push(if seed.is_some() {
            Term::Dense(winners.spread(w, found.columns[1]))
        } else {
            Term::Winning(winners, found.columns[1])
        });
        of_seed[k] = Some(found.columns[2]);
    }
    terms.extend(seed.map_or_else(Vec::new, |seed| of_first_state(w, rows, seed, &of_seed, pull)));
    terms
}

/// The first place in each row that has its `wanted` value, or the greatest `u64`.
fn first_equal(w: &mut Writer, rows: &View, wanted: &View) -> Column {
    let input = w.map(rows, None, &[], |s, x| {
        let (row, place) = (s.coords(0..wanted.shape.len()), s.coords(wanted.shape.len()..rows.shape.len()));
        vec![x[0].equals(s.at(wanted, &row)[0]).select(place[0], u64::MAX)]
    });
    let combine = w.closure(&[Type::U64; 2], None, &[], |_, x| vec![x[0].min(x[1])]);
    let none = w.closure(&[], None, &[], |s, _| vec![s.b.bits(Type::U64, u64::MAX)]);
    w.add(Node::Fold { input, combine, seed: Some(none), laws: Laws::BOTH })[0]
}

/// The terms for the slots of a node's second closure, which gives each row its first state.
fn of_first_state(
    w: &mut Writer,
    rows: &[Column],
    init: &Closure,
    cotangents: &[Option<Column>],
    pull: Pull,
) -> Terms {
    let varied = &pull.varied[pull.varied.len() - init.reads.len()..];
    w.swapped(|w| map::pull(w, &array(rows, &[]), init, Pull { varied, results: &[], cotangents, ..pull }))
}

/// A recurrence, with its state before each step.
struct Steps<'a> {
    pull: Pull<'a>,
    line: Straight,
    /// The states, the elements, and the cotangents of the results that have one.
    taken: View,
    varied_state: &'a [bool],
    /// Which results have a cotangent.
    seeded: Vec<bool>,
    is_associative: bool,
}

impl<'a> Steps<'a> {
    fn new(pull: Pull<'a>, states: &[Column], is_associative: bool) -> Self {
        let Node::Recurrence { input, step, .. } = pull.node else { unreachable!("it is a recurrence") };
        let results = pull.cotangents.len() - states.len();
        let (varied_state, (cotangents, seeded)) =
            (&pull.varied_results[results..], present(&pull.cotangents[..results]));
        let line = Straight::new(step, &[varied_state, pull.varied].concat());
        Self {
            pull,
            line,
            taken: array(&input.shape, &[states, &input.columns, &cotangents]),
            varied_state,
            seeded,
            is_associative,
        }
    }

    fn pull(&self, w: &mut Writer) -> Terms {
        let Node::Recurrence { input, step, init, axis, .. } = self.pull.node else {
            unreachable!("it is a recurrence")
        };
        if self.line.last_loop(&self.line.reached(&[&self.seeded, self.varied_state].concat())).is_some() {
            return by_model(w, self.pull, stepwise);
        }
        let types = picked(&Vec::from_iter(init.func.result_types().map(tangent_type)), self.varied_state);
        let is_scanned = self.is_associative
            && types.iter().all(|ty| ty.part() == types[0].part())
            && types.iter().map(|ty| usize::from(ty.part_count())).sum::<usize>() <= MOST_SCANNED;
        let [after, first] = match () {
            _ if types.is_empty() => Default::default(),
            _ if is_scanned => self.by_scan(w, &types),
            _ => self.in_order(w, &types),
        };
        let (width, own_reads) = (self.varied_state.len(), self.pull.varied.len() - init.reads.len());
        let each = Pull {
            varied: &[&vec![false; width], &self.pull.varied[..own_reads]].concat(),
            results: &[],
            cotangents: &[&self.pull.cotangents[..self.seeded.len()], &spread(after, self.varied_state)]
                .concat(),
            ..self.pull
        };
        let mut terms = map::pull(
            w,
            &array(&input.shape, &[&self.taken.columns[..width + input.columns.len()]]),
            step,
            each,
        )
        .split_off(width);
        terms.extend(of_first_state(
            w,
            &input.shape[..*axis],
            init,
            &spread(first, self.varied_state),
            self.pull,
        ));
        terms
    }

    fn axis(&self) -> usize {
        self.taken.shape.len() - 1
    }

    /// The cotangent of the last state of a row.
    fn last<'b>(&self, s: &Scope<'b>, types: &[Type]) -> Vec<Val<'b>> {
        let (rows, row) = (&self.taken.shape[..self.axis()], s.coords(0..self.axis()));
        let cotangents = picked(&self.pull.cotangents[self.seeded.len()..], self.varied_state);
        let read = |(cotangent, &ty): (Option<Column>, &Type)| {
            cotangent.map_or(s.b.int(ty, 0), |column| s.at(&array(rows, &[&[column]]), &row)[0])
        };
        cotangents.into_iter().zip(types).map(read).collect()
    }

    /// The cotangent of the state before the step at `place`, from that of the state after it and from those of its results.
    fn back<'b>(
        &self,
        s: &Scope<'b>,
        (taken, place): (&[Val<'b>], Val<'b>),
        after: Option<&[Val<'b>]>,
        has_results: bool,
    ) -> Vec<Val<'b>> {
        let func = self.line.func();
        let (args, results) = taken.split_at(func.params.len());
        let copy = self
            .line
            .apply(s.b, args, |value| (func[value].op == Op::Coord(self.axis() as u8)).then_some(place));
        let of_results = spread(results.iter().copied().filter(|_| has_results), &self.seeded);
        let adjoints = self.line.pull(
            &copy,
            &[of_results, spread(after.into_iter().flatten().copied(), self.varied_state)].concat(),
        );
        let cotangent = |param| {
            adjoints[param].map_or(s.b.int(tangent_type(func.ty(param)), 0), |adjoint| adjoint.cotangent)
        };
        picked(&func.params, self.varied_state).into_iter().map(cotangent).collect()
    }

    /// The cotangents of the state after each step, and before the first.
    fn in_order(&self, w: &mut Writer, types: &[Type]) -> [Vec<Column>; 2] {
        let (input, axis) = (reversed(w, &self.taken), self.axis());
        let step =
            w.closure(&[types, &w.types(&input.columns)].concat(), Some(&self.line.closure), &[], |s, x| {
                let ((after, taken), place) =
                    (x.split_at(types.len()), s.scalar(input.shape[axis]) - 1 - s.coords(axis..axis + 1)[0]);
                [after, &self.back(s, (taken, place), Some(after), true)].concat()
            });
        let init = w.swapped(|w| w.closure(&[], None, &[], |s, _| self.last(s, types)));
        let mut after = w.add(Node::Recurrence { input, step, init, axis, is_implied: false });
        let first = after.split_off(types.len());
        [reversed(w, &array(&self.taken.shape, &[&after])).columns.into_vec(), first]
    }

    /// The same by a scan. An element is a vector `b` and then the columns of a matrix `A`, for the map `v ↦ A·v + b`.
    fn by_scan(&self, w: &mut Writer, types: &[Type]) -> [Vec<Column>; 2] {
        let (shape, axis, part) = (&self.taken.shape, self.axis(), types[0].part());
        let size = types.iter().map(|ty| usize::from(ty.part_count())).sum::<usize>();
        let maps = w.map(&self.taken, Some(&self.line.closure), &[], |s, x| {
            let step = (x, s.coords(axis..axis + 1)[0]);
            let unit = |k: usize| {
                assembled(types, &Vec::from_iter((0..size).map(|own| s.b.int(part, (own == k).into()))))
            };
            let columns = (0..size).flat_map(|k| self.back(s, step, Some(&unit(k)), false));
            self.back(s, step, None, true).into_iter().chain(columns).flat_map(Val::parts).collect()
        });
        let (rows, longer) = (&shape[..axis], scalar(w, &shape[axis..], |_, len| len[0] + 1));
        let input = tabulate(w, &[rows, &[longer]].concat(), |s, at| {
            let len = s.scalar(shape[axis]);
            let last = self
                .last(s, types)
                .into_iter()
                .flat_map(Val::parts)
                .chain(vec![s.b.int(part, 0); size * size]);
            choose(
                at[axis].equals(0),
                &Vec::from_iter(last),
                &s.at(&maps, &[&at[..axis], &[within(len - at[axis], len)]].concat()),
            )
        });
        let combine = w.closure(&w.types(&input.columns).repeat(2), None, &[], |_, x| {
            let (earlier, (offset, matrix)) = (&x[..x.len() / 2], x[x.len() / 2..].split_at(size));
            let entry = |k: usize| {
                let products =
                    (0..size).map(|j| strong_mul(earlier[k / size * size + j], matrix[j * size + k % size]));
                products
                    .chain(offset.get(k).copied())
                    .reduce(|sum, term| sum + term)
                    .expect("there is a term")
            };
            (0..earlier.len()).map(entry).collect()
        });
        let scanned = array(
            &input.shape.clone(),
            &[&w.add(Node::Scan { input, combine, axis, laws: Laws::ASSOCIATIVE })[..size]],
        );
        check_size(w, rows);
        [&shape[..], rows].map(|own| {
            let found = tabulate(w, own, |s, at| {
                let place = at.get(axis).map_or(s.scalar(shape[axis]), |&j| s.scalar(shape[axis]) - 1 - j);
                assembled(types, &s.at(&scanned, &[&at[..axis], &[place]].concat()))
            });
            found.columns.into_vec()
        })
    }
}

/// Numbers of these types, from all their parts.
fn assembled<'b>(types: &[Type], mut parts: &[Val<'b>]) -> Vec<Val<'b>> {
    let b = parts[0].builder;
    let number = |&ty: &Type| {
        let own = parts.split_off(..usize::from(ty.part_count())).expect("there are enough");
        by_parts(b.int(ty, 0), |k, _| own[k])
    };
    types.iter().map(number).collect()
}
