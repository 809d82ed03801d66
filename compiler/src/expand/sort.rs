//! A sort, as a radix sort with a pass for each byte in which the keys differ.

use super::writer::{Body, Writer, array};
use crate::graph::{Closure, Flow, Node, View};
use crate::ir::Type;

/// Each pass splits by the eight bits of the key from the lowest that is left to differ.
pub(super) fn sorted(w: &mut Writer, input: &View, key: &Closure) -> View {
    let ty = key.func.result_types().next().expect("it gives a key");
    // The bits that are ever set, and those that are ever clear.
    let bits =
        w.map(input, Some(key), &[], |s, x| s.apply(&[x]).into_iter().flat_map(|key| [key, !key]).collect());
    let combine = w.closure(&[ty; 4], None, &[], |_, x| vec![x[0] | x[2], x[1] | x[3]]);
    let seed = Some(w.closure(&[], None, &[], |s, _| vec![s.b.int(ty, 0); 2]));
    let seen = array(&[], &[&w.add(Node::Fold { input: bits, combine, seed })]);
    let test: Body =
        &|w, state, _| vec![w.map(&state[1], None, &[], |_, seen| vec![(seen[0] & seen[1]).differs(0)])];
    let step: Body = &|w, state, import| {
        let (elements, seen, key) = (&state[0], &state[1], &import.closure(w, key));
        let shift = &w.map(seen, None, &[], |_, seen| vec![(seen[0] & seen[1]).trailing_zeros()]);
        let digits = w.map(elements, Some(key), &[shift], |s, x| {
            vec![(s.apply(&[x])[0] >> s.read(0, &[])[0].min(ty.bits() - 1)).cast(Type::uint(8))]
        });
        let split = w.add(Node::Split(array(&elements.shape, &[&digits.columns, &elements.columns])));
        let left = w.map(seen, None, &[shift], |s, seen| {
            vec![seen[0] & !(s.b.int(ty, 255) << s.read(0, &[])[0]), seen[1]]
        });
        vec![array(&elements.shape, &[&split[1..]]), left]
    };
    let sorted = w.control(Flow::Loop, &[input.clone(), seen], [test, step]);
    array(&input.shape, &[&sorted[0].columns])
}
