//! The reverse rule of a recurrence, which also serves folds and scans with an arbitrary combiner.
//!
//! The cotangent of the state obeys a linear recurrence that runs from the end of the row. If the step is
//! associative, that recurrence is a scan of affine maps, and so stays parallel (Bruun et al., "Reverse-Mode
//! AD of Reduce-by-Index and Scan in Futhark", 2023). Once it is known, each step is pulled back as an
//! element of a map is.

use super::hoist::stepwise;
use super::straight::StraightLine;
use super::{Pull, Terms, by_decomposition, map};
use crate::autodiff::partials::{by_parts, strong_mul, tangent_type};
use crate::autodiff::write::{check_size, clamped, picked, present, reversed, scalar, tabulate, with_gaps};
use crate::build::{Val, choose};
use crate::expand::writer::{Scope, Writer, array};
use crate::graph::{Closure, Column, Node, View};
use crate::ir::{Op, Type};
use crate::laws::Laws;

/// The most floats in a state whose Jacobians are scanned. A product of two Jacobians costs the cube of this.
const MOST_SCANNED: usize = 4;

/// The columns of a recurrence, and then its state before each step.
pub(super) fn with_states(w: &mut Writer, node: &Node) -> Vec<Column> {
    let mut taped = node.clone();
    let Node::Recurrence { step, init, .. } = &mut taped else { unreachable!("it is a recurrence") };
    let (width, types) = (
        init.func.body.results.len(),
        Vec::from_iter(step.func.params.iter().map(|&param| step.func.ty(param))),
    );
    *step = w.closure(&types, Some(step), |s, x| [&x[..width], &s.apply(&[x])].concat());
    let mut columns = w.add(taped);
    columns.rotate_left(width);
    columns
}

/// The terms for the slots of a node's second closure, which gives each row its first state.
pub(super) fn of_first_state(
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
pub(super) struct RecurrenceRule<'a> {
    pull: Pull<'a>,
    straight: StraightLine,
    /// The states, the elements, and the cotangents of the results that have one.
    taken: View,
    varied_state: &'a [bool],
    /// Which results have a cotangent.
    seeded: Vec<bool>,
    is_associative: bool,
}

impl<'a> RecurrenceRule<'a> {
    pub fn new(pull: Pull<'a>, states: &[Column], is_associative: bool) -> Self {
        let Node::Recurrence { input, step, .. } = pull.node else { unreachable!("it is a recurrence") };
        let results = pull.cotangents.len() - states.len();
        let (varied_state, (cotangents, seeded)) =
            (&pull.varied_results[results..], present(&pull.cotangents[..results]));
        let straight = StraightLine::new(step, &[varied_state, pull.varied].concat());
        Self {
            pull,
            straight,
            taken: array(&input.shape, &[states, &input.columns, &cotangents]),
            varied_state,
            seeded,
            is_associative,
        }
    }

    pub fn pull(&self, w: &mut Writer) -> Terms {
        let Node::Recurrence { input, step, init, axis, .. } = self.pull.node else {
            unreachable!("it is a recurrence")
        };
        if self
            .straight
            .last_loop(&self.straight.reached(&[&self.seeded, self.varied_state].concat()))
            .is_some()
        {
            return by_decomposition(w, self.pull, stepwise);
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
            cotangents: &[&self.pull.cotangents[..self.seeded.len()], &with_gaps(after, self.varied_state)]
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
            &with_gaps(first, self.varied_state),
            self.pull,
        ));
        terms
    }

    fn axis(&self) -> usize {
        self.taken.shape.len() - 1
    }

    /// The cotangent of the last state of a row.
    fn last_cotangent<'b>(&self, s: &Scope<'b>, types: &[Type]) -> Vec<Val<'b>> {
        let (rows, row) = (&self.taken.shape[..self.axis()], s.coords(0..self.axis()));
        let cotangents = picked(&self.pull.cotangents[self.seeded.len()..], self.varied_state);
        let read = |(cotangent, &ty): (Option<Column>, &Type)| {
            cotangent.map_or(s.b.int(ty, 0), |column| s.at(&array(rows, &[&[column]]), &row)[0])
        };
        cotangents.into_iter().zip(types).map(read).collect()
    }

    /// Pulls back the step at `place`. Gives the cotangent of the state before it, from that of the state
    /// `after` it and, if `has_results`, from those of its results.
    fn step_back<'b>(
        &self,
        s: &Scope<'b>,
        (taken, place): (&[Val<'b>], Val<'b>),
        after: Option<&[Val<'b>]>,
        has_results: bool,
    ) -> Vec<Val<'b>> {
        let func = self.straight.func();
        let (args, results) = taken.split_at(func.params.len());
        let copy = self
            .straight
            .apply(s.b, args, |value| (func[value].op == Op::Coord(self.axis() as u8)).then_some(place));
        let of_results = with_gaps(results.iter().copied().filter(|_| has_results), &self.seeded);
        let adjoints = self.straight.pull(
            &copy,
            &[of_results, with_gaps(after.into_iter().flatten().copied(), self.varied_state)].concat(),
        );
        let cotangent = |param| {
            adjoints[param].map_or(s.b.int(tangent_type(func.ty(param)), 0), |adjoint| adjoint.cotangent)
        };
        picked(&func.params, self.varied_state).into_iter().map(cotangent).collect()
    }

    /// The cotangents of the state after each step and before the first, by a recurrence from the end of each
    /// row.
    fn in_order(&self, w: &mut Writer, types: &[Type]) -> [Vec<Column>; 2] {
        let (input, axis) = (reversed(w, &self.taken), self.axis());
        let step =
            w.closure(&[types, &w.types(&input.columns)].concat(), Some(&self.straight.closure), |s, x| {
                let ((after, taken), place) =
                    (x.split_at(types.len()), s.scalar(input.shape[axis]) - 1 - s.coords(axis..axis + 1)[0]);
                [after, &self.step_back(s, (taken, place), Some(after), true)].concat()
            });
        let init = w.swapped(|w| w.closure(&[], None, |s, _| self.last_cotangent(s, types)));
        let mut after = w.add(Node::Recurrence { input, step, init, axis, is_implied: false });
        let first = after.split_off(types.len());
        [reversed(w, &array(&self.taken.shape, &[&after])).columns.into_vec(), first]
    }

    /// The same by a scan of affine maps `v ↦ A·v + b`. An element is the vector `b` and then the columns of
    /// the matrix `A`.
    fn by_scan(&self, w: &mut Writer, types: &[Type]) -> [Vec<Column>; 2] {
        let (shape, axis, part) = (&self.taken.shape, self.axis(), types[0].part());
        let size = types.iter().map(|ty| usize::from(ty.part_count())).sum::<usize>();
        let maps = w.map(&self.taken, Some(&self.straight.closure), |s, x| {
            let step = (x, s.coords(axis..axis + 1)[0]);
            let unit = |k: usize| {
                assembled(types, &Vec::from_iter((0..size).map(|own| s.b.int(part, (own == k).into()))))
            };
            let columns = (0..size).flat_map(|k| self.step_back(s, step, Some(&unit(k)), false));
            self.step_back(s, step, None, true).into_iter().chain(columns).flat_map(Val::parts).collect()
        });
        let (rows, longer) = (&shape[..axis], scalar(w, &shape[axis..], |_, len| len[0] + 1));
        let input = tabulate(w, &[rows, &[longer]].concat(), |s, at| {
            let len = s.scalar(shape[axis]);
            let last =
                self.last_cotangent(s, types)
                    .into_iter()
                    .flat_map(Val::parts)
                    .chain(vec![s.b.int(part, 0); size * size]);
            choose(
                at[axis].equals(0),
                &Vec::from_iter(last),
                &s.at(&maps, &[&at[..axis], &[clamped(len - at[axis], len)]].concat()),
            )
        });
        let combine = w.closure(&w.types(&input.columns).repeat(2), None, |_, x| {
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
