//! Expands a sort. Short rows go through a [sorting network](crate::bitonic), and all others through an LSD
//! radix sort, with a pass for each byte in which the keys differ.

use super::writer::{Body, Import, Writer, array};
use crate::bitonic::{self, Sorted};
use crate::graph::{Closure, Flow, Lifetime, Node, View};
use crate::ir::{Func, Op, Type};
use crate::laws::Laws;
use crate::target::Target;

/// The arguments are those of a [`Node::Sort`].
pub(super) fn sorted(w: &mut Writer, input: &View, key: &Closure, target: &Target) -> View {
    let bits = key.func.result_types().next().expect("it gives a key").bits();
    if bits > 64 {
        return array(&input.shape, &[&by_digits_in_rows(w, input, key).columns]);
    }
    let ty = Type::uint(bits.max(32));
    let [most_len, most_count] = [bitonic::most_len(ty, target), bitonic::most_count(ty, target)];
    // The radix sort would store a vector anyway. Stored before the branch, one that is too large is refused
    // before any kernel runs.
    let input = &match input.shape.len() {
        1 => array(&input.shape, &[&w.add(Node::Compute(input.clone(), Lifetime::Call))]),
        _ => input.clone(),
    };
    let sizes = [input.shape[input.shape.len() - 1], w.count(&input.shape)];
    let by_network = |w: &mut Writer, import: &mut Import| {
        let input = &import.view(w, input);
        let keys = w.map(input, Some(key), |s, x| vec![s.apply(&[x])[0].cast(ty)]);
        if is_xor_with_constant(&key.func) {
            let (element, keys) = (w.types(&input.columns)[0], w.add(Node::Order(keys, Sorted::Keys)));
            return w.map(&array(&input.shape, &[&keys]), Some(key), |s, sorted| {
                let constant = s.apply(&[&[s.b.int(element, 0)]])[0];
                vec![sorted[0].cast(element) ^ constant.cast(element)]
            });
        }
        let places = array(&input.shape, &[&w.add(Node::Order(keys, Sorted::Places))]);
        let last = input.shape.len() - 1;
        w.map(&places, None, |s, place| {
            let (row, place) = (s.coords(0..last), place[0].cast(Type::U64));
            s.at(input, &[row, vec![place.min(s.scalar(input.shape[last]) - 1)]].concat())
        })
    };
    let by_radix = |w: &mut Writer, import: &mut Import| {
        let input = &import.view(w, input);
        by_digits_in_rows(w, input, key)
    };
    // A vector is as likely to be long as short.
    let flow = if input.shape.len() == 1 { Flow::Branch } else { Flow::Fallback };
    let columns = w.either(
        flow,
        (&sizes, &|sizes| sizes[0].le(most_len) & sizes[1].le(most_count)),
        [&by_network, &by_radix],
    );
    array(&input.shape, &[&columns])
}

/// Whether an element is one integer and its key has the same bits, but for some that are always flipped. The
/// sorted keys then give the sorted elements.
fn is_xor_with_constant(key: &Func) -> bool {
    let (&[element], &[mut value]) = (&key.params[..], &key.body.results[..]) else { return false };
    loop {
        let inst = &key[value];
        if !inst.ty.is_int() || inst.ty.bits() != key.ty(element).bits() {
            return false;
        }
        value = match (inst.op, &inst.args[..]) {
            (Op::Cast | Op::Bitcast, &[x]) => x,
            (Op::Xor, &[x, y]) if key.is_constant(y) => x,
            _ => return value == element,
        };
    }
}

/// Sorts all elements by their keys, and then by their rows.
fn by_digits_in_rows(w: &mut Writer, input: &View, key: &Closure) -> View {
    let [rows @ .., len] = &input.shape[..] else { unreachable!("a sort has an axis") };
    if rows.is_empty() {
        return by_digits(w, input, key);
    }
    let matrix = array(&[w.count(rows), *len], &[&input.columns]);
    let numbered = w.map(&matrix, None, |s, x| [&s.coords(0..1), x].concat());
    let (numbered, types) = (w.flattened(&numbered), w.types(&numbered.columns));
    let keys = [w.closure(&types, Some(key), |s, x| s.apply(&[&x[1..]])), w.first_column_key(&numbered)];
    let sorted = keys.iter().fold(numbered, |elements, key| by_digits(w, &elements, key));
    array(&input.shape, &[&sorted.columns[1..]])
}

/// A radix sort of a vector. Each pass splits it by eight bits of the key, from the lowest bit that still
/// differs among the keys.
pub(super) fn by_digits(w: &mut Writer, input: &View, key: &Closure) -> View {
    let ty = key.func.result_types().next().expect("it gives a key");
    // The bits that are ever set, and those that are ever clear.
    let bits =
        w.map(input, Some(key), |s, x| s.apply(&[x]).into_iter().flat_map(|key| [key, !key]).collect());
    let combine = w.closure(&[ty; 4], None, |_, x| vec![x[0] | x[2], x[1] | x[3]]);
    let seed = Some(w.closure(&[], None, |s, _| vec![s.b.int(ty, 0); 2]));
    let seen = array(&[], &[&w.add(Node::Fold { input: bits, combine, seed, laws: Laws::BOTH })]);
    let test: Body =
        &|w, state, _| vec![w.map(&state[1], None, |_, seen| vec![(seen[0] & seen[1]).differs(0)])];
    let step: Body = &|w, state, import| {
        let (elements, seen, key) = (&state[0], &state[1], &import.closure(w, key));
        let shift = w.map(seen, None, |_, seen| vec![(seen[0] & seen[1]).trailing_zeros()]).columns[0];
        let digits = w.map(elements, Some(key), |s, x| {
            vec![(s.apply(&[x])[0] >> s.scalar(shift).min(ty.bits() - 1)).cast(Type::uint(8))]
        });
        let split = w.add(Node::Split(array(&elements.shape, &[&digits.columns, &elements.columns])));
        let left =
            w.map(seen, None, |s, seen| vec![seen[0] & !(s.b.int(ty, 255) << s.scalar(shift)), seen[1]]);
        vec![array(&elements.shape, &[&split[1..]]), left]
    };
    let sorted = w.control(Flow::Loop, &[input.clone(), seen], [test, step]);
    array(&input.shape, &[&sorted[0].columns])
}
