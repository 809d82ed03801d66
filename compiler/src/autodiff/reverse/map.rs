//! The reverse rule of a map. One closure computes the cotangents of an element's arguments and of the values
//! that it reads. Each read is then transposed: into a gather if its index can be [inverted](super::inverse),
//! and else into a scatter.

use indexmap::IndexMap;

use super::hoist::hoisted;
use super::index::Indices;
use super::inverse::Inversion;
use super::straight::{Reached, StraightLine, any_needed};
use super::terms::unless_empty;
use super::{Pull, Term, Terms, by_decomposition};
use crate::autodiff::closures::simplified;
use crate::autodiff::nodes::passed_on;
use crate::autodiff::write::{positions, present, summed, tabulate, with_gaps};
use crate::expand::writer::{Writer, array};
use crate::graph::{Closure, Collisions, Column, Node, Shape, View, sliced};
use crate::ir::{Op, Stmt, Value};
use crate::laws::Laws;

/// What a map of its own costs, in operations.
const COST_OF_MAP: usize = 8;

/// The reads of a closure that have one index and one shape.
struct ReadGroup<'a> {
    reads: Vec<Value>,
    shape: &'a Shape,
    /// The inverse of the index. Without one, the cotangents are scattered.
    inversion: Option<Inversion>,
}

/// The terms for the columns of `input`, and then for the slots of `closure`. `pull.results` may be empty.
pub(super) fn pull(w: &mut Writer, input: &View, closure: &Closure, pull: Pull) -> Terms {
    let (straight, (cotangents, seeded)) =
        (StraightLine::new(closure, pull.varied), present(pull.cotangents));
    let (func, reached) = (straight.func(), straight.reached(&seeded));
    if straight.last_loop(&reached).is_some() {
        let node = &Node::Map { input: input.clone(), closure: closure.clone() };
        return by_decomposition(w, Pull { node, ..pull }, |w, node| hoisted(w, node, pull.varied, &seeded));
    }
    let params = Vec::from_iter((0..func.params.len()).filter(|&k| reached[func.params[k]].is_some()));
    let indices = Indices::of(&straight.closure);
    let reads = reached_reads(&indices, &straight.closure, &reached, &input.shape);

    let places = Vec::from_iter(
        reads.iter().map(|group| group.inversion.is_none().then(|| positions(w, group.shape))),
    );
    let taken = array(&input.shape, &[&input.columns, &cotangents, pull.results]);
    let adjoint = w.closure(&w.types(&taken.columns), Some(closure), |s, x| {
        let (args, (cotangents, results)) =
            (&x[..func.params.len()], x[func.params.len()..].split_at(cotangents.len()));
        // A costly result is taken from the map, and fusion may then store it.
        let known = |value: Value| {
            let is_costly =
                matches!(func[value].op, Op::Math(_) | Op::Sqrt | Op::Div) && func.ty(value).is_float();
            is_costly.then(|| {
                results.get(func.body.results.iter().position(|&result| result == value)?).copied()
            })?
        };
        let copy = straight.apply(s.b, args, known);
        let adjoints = straight.pull(&copy, &with_gaps(cotangents.iter().copied(), &seeded));
        let adjoint = |value: Value| adjoints[value].expect("it is reached");
        let position = |(group, places): (&ReadGroup, &Option<View>)| {
            let first = &func[group.reads[0]];
            let Op::Read { site: blamed, .. } = first.op else { unreachable!("it is a read") };
            let position = s.blaming(blamed, places.as_ref()?, &copy.flatten::<Vec<_>>(&first.args))[0];
            let is_needed = any_needed(group.reads.iter().map(|&read| adjoint(read)));
            Some(is_needed.map_or(position, |is_needed| is_needed.select(position, 0)))
        };
        let values = params
            .iter()
            .map(|&k| func.params[k])
            .chain(reads.iter().flat_map(|group| group.reads.iter().copied()));
        values
            .map(|value| adjoint(value).cotangent)
            .chain(reads.iter().zip(&places).filter_map(position))
            .collect()
    });
    let adjoint = Closure { func: simplified(&adjoint.func).into(), ..adjoint };

    let widths = Vec::from_iter(params.iter().map(|_| 1).chain(reads.iter().map(|group| group.reads.len())));
    let (mut groups, mut next_position) =
        (in_groups(w, &taken, &adjoint, &widths).into_iter(), widths.iter().sum::<usize>()..);
    let mut terms = vec![Vec::new(); pull.varied.len()];
    params.iter().zip(&mut groups).for_each(|(&k, group)| terms[k].push(Term::Dense(group.columns[0])));
    for (group, values) in reads.iter().zip(groups) {
        let always = group.reads.iter().copied().find(|&read| reached[read] == Some(true));
        let found = match &group.inversion {
            Some(inversion) => inversion.apply(w, (&indices, always), &values, group.shape),
            None => {
                let positions = sliced(&taken, &adjoint, &Vec::from_iter(next_position.next()));
                let plain = |&axis: &usize| {
                    func[group.reads[0]].args.iter().any(|&index| func[index].op == Op::Coord(axis as u8))
                };
                scattered(w, positions, &values, group.shape, always.map(|_| &plain as _))
            }
        };
        for (&read, term) in group.reads.iter().zip(found) {
            let Op::Read { slot, .. } = func[read].op else { unreachable!("it is a read") };
            terms[func.params.len() + slot as usize].push(term);
        }
    }
    terms
}

/// Groups the reads that a cotangent reaches, in a map of this shape.
fn reached_reads<'a>(
    indices: &Indices,
    closure: &'a Closure,
    reached: &Reached,
    of_map: &[Column],
) -> Vec<ReadGroup<'a>> {
    let (func, mut reads) = (&closure.func, IndexMap::<_, ReadGroup>::new());
    for stmt in &func.body.stmts {
        if let Stmt::Let(value) = *stmt
            && let (Op::Read { slot, .. }, Some(_)) = (func[value].op, reached[value])
        {
            let (index, shape) = (&func[value].args, &closure.reads[slot as usize].1);
            let new =
                || ReadGroup { reads: Vec::new(), shape, inversion: Inversion::of(indices, index, of_map) };
            reads.entry((index, shape)).or_insert_with(new).reads.push(value);
        }
    }
    reads.into_values().collect()
}

/// Maps the first results of a closure, in groups of these widths. Each group gets a map of its own, which
/// can fuse with its reader. If that would repeat too much work, one map computes them all.
fn in_groups(w: &mut Writer, input: &View, closure: &Closure, widths: &[usize]) -> Vec<View> {
    let (func, mut numbers) = (&closure.func, 0..);
    let groups = Vec::from_iter(widths.iter().map(|&width| Vec::from_iter(numbers.by_ref().take(width))));
    let unchanged = |&k: &usize| passed_on(input, func, k);
    let computed =
        Vec::from_iter(groups.iter().filter(|group| !group.iter().all(|k| unchanged(k).is_some())));
    let (all, size) = (Vec::from_iter(computed.iter().copied().flatten().copied()), |results: &[usize]| {
        closure.sliced(results, 0).0.func.cost()
    });
    let mut room = size(&all) * 3 / 2 + COST_OF_MAP * computed.len();
    let is_apart =
        computed.iter().all(|group| room.checked_sub(size(group)).map(|left| room = left).is_some());
    let mut together = if is_apart { Vec::new() } else { w.add(sliced(input, closure, &all)) }.into_iter();
    let columns = |group: &Vec<usize>| match group.iter().map(unchanged).collect() {
        Some(columns) => columns,
        None if is_apart => w.add(sliced(input, closure, group)),
        None => together.by_ref().take(group.len()).collect::<Vec<Column>>(),
    };
    groups.iter().map(columns).map(|columns| array(&input.shape, &[&columns])).collect()
}

/// The terms for a read whose index cannot be inverted. The map `positions` gives its positions in an array
/// of this shape. Axes that those do not depend on are summed first.
///
/// `is_plain` is given only if the read is always made, and says whether a coordinate is itself one of its
/// indices. If all are, no two updates collide.
fn scattered(
    w: &mut Writer,
    positions: Node,
    values: &View,
    shape: &[Column],
    is_plain: Option<&dyn Fn(&usize) -> bool>,
) -> Vec<Term> {
    let Node::Map { mut input, mut closure } = positions else { unreachable!("it is a map") };
    let is_used = |axis: &usize| {
        !input.columns.is_empty() || closure.func.any(|inst| inst.op == Op::Coord(*axis as u8))
    };
    let kept = Vec::from_iter((0..input.shape.len()).filter(is_used));
    for inst in std::sync::Arc::make_mut(&mut closure.func).insts.values_mut() {
        if let Op::Coord(axis) = &mut inst.op {
            *axis = kept.partition_point(|&own| own < usize::from(*axis)) as u8;
        }
    }
    let values = summed(w, values, &kept);
    input.shape = values.shape.clone();
    let mut updates = array(&values.shape, &[&w.add(Node::Map { input, closure }), &values.columns]);
    // The zeros of a read that is not made go to position 0, if there is one.
    if is_plain.is_none() {
        let (both, own) = (updates.clone(), unless_empty(w, &updates.shape, shape));
        updates = tabulate(w, &own, |s, at| s.at(&both, &at[..kept.len()]));
    }
    let collisions = if is_plain.is_some_and(|is_plain| kept.iter().all(is_plain)) {
        Collisions::Never
    } else {
        Collisions::Any(Laws::BOTH)
    };
    let term = |&column: &Column| {
        Term::Scattered(array(&updates.shape, &[&[updates.columns[0], column]]), collisions)
    };
    updates.columns[1..].iter().map(term).collect()
}
