//! Rewrites the transform of one long vector as transforms of the rows of a matrix, by Bailey's four steps.
//!
//! With `n = n1·n2`, `j = j1·n2 + j2` and `k = k2·n1 + k1`, the sum over `j` is one over `j1`, a factor
//! `w^(j2·k1)`, and a sum over `j2`. The transposes between them are ordinary maps, which sharding turns into
//! all-to-alls. Bit-reversed order spares the transpose at its end, since reversing `k` swaps `k1` and `k2`.

use std::f64::consts::FRAC_PI_2;

use num_bigint::BigUint;

use crate::ErrorKind;
use crate::build::{Builder, Val, choose};
use crate::expand::writer::{Writer, array};
use crate::field::{Modular, Prime};
use crate::graph::{Column, Lifetime, Node, Rule, View};
use crate::ir::{MathFn, Op, Type};
use crate::transform::{Domain, Transform};

/// The transform of a vector, computed by transforms of rows. `len` is the length of the result.
pub(super) fn split(w: &mut Writer, input: &View, transform: &Transform, len: Column) -> View {
    match transform.domain {
        Domain::Real(float) => of_reals(w, input, (float, transform.is_inverse), len),
        _ => four_steps(w, input, transform),
    }
}

/// A real transform, by the complex transform of the same length.
fn of_reals(w: &mut Writer, input: &View, (float, is_inverse): (Type, bool), len: Column) -> View {
    let transform =
        Transform { domain: Domain::Complex, is_inverse, is_reversed: [false; 2], is_down_columns: false };
    if !is_inverse {
        let points = w.map(input, None, |s, x| vec![s.b.compose(&[x[0], s.b.int(float, 0)])]);
        let spectrum = four_steps(w, &points, &transform);
        return w.map(&array(&[len], &[]), None, |s, _| s.at(&spectrum, &s.coords(0..1)));
    }
    // The spectrum of real numbers is its own conjugate when it is reversed.
    let spectrum = w.map(&array(&[len], &[]), None, |s, _| {
        let (k, len) = (s.coords(0..1)[0], s.scalar(len));
        let z = s.at(input, &[k.min(len - k)])[0];
        let is_real = k.equals(0) | k.equals(len - k);
        let imaginary = is_real.select(s.b.int(float, 0), k.lt(len - k).select(z.part(1), -z.part(1)));
        vec![s.b.compose(&[z.part(0), imaginary])]
    });
    let points = four_steps(w, &spectrum, &transform);
    w.map(&points, None, |_, z| vec![z[0].part(0)])
}

fn four_steps(w: &mut Writer, input: &View, transform: &Transform) -> View {
    let (len, [from_reversed, to_reversed]) = (input.shape[0], transform.is_reversed);
    for (most_bits, message) in transform.conditions() {
        let holds = w.map(&array(&[], &[&[len]]), None, |_, n| {
            vec![
                (n[0].equals(0) | n[0].count_ones().equals(1) & n[0].trailing_zeros().le(most_bits))
                    .cast(Type::U64),
            ]
        });
        w.add(Node::Require(
            Rule::Holds(ErrorKind::InvalidSize, message.into()),
            [holds.columns, input.shape.clone()],
        ));
    }
    let [n1, n2] = factors(w, len, transform);
    let along_rows = |w: &mut Writer, rows: View| {
        array(&rows.shape.clone(), &[&w.add(Node::Transform(rows.clone(), transform.clone(), rows.shape[1]))])
    };
    let columns = match from_reversed {
        true => array(&[n2, n1], &[&input.columns]),
        false => transposed(w, &array(&[n1, n2], &[&input.columns])),
    };
    let inner = along_rows(w, columns);
    let rows = twiddled(w, &inner, len, transform);
    let outer = along_rows(w, rows);
    array(&input.shape, &[&if to_reversed { outer } else { transposed(w, &outer) }.columns])
}

/// A divisor of a length that is near its square root and not above it, and the quotient.
fn factors(w: &mut Writer, len: Column, transform: &Transform) -> [Column; 2] {
    let found = w.map(&array(&[], &[&[len]]), None, |s, n| {
        let half_bits = (s.b.int(Type::U32, 63) - (n[0] | 1).leading_zeros()) >> 1;
        let mut divisor = s.b.int(Type::U64, 1) << half_bits;
        if transform.domain == Domain::Complex {
            divisor = s.b.repeat(&[divisor], |d| (n[0] % d[0]).differs(0), |d| vec![d[0] - 1])[0];
        }
        vec![divisor, n[0] / divisor]
    });
    [found.columns[0], found.columns[1]]
}

/// The transpose is stored by a kernel of its own, which works in tiles. Fused into a transform, each term
/// would be loaded from another row.
fn transposed(w: &mut Writer, matrix: &View) -> View {
    let shape = [matrix.shape[1], matrix.shape[0]];
    let view =
        w.map(&array(&shape, &[]), None, |s, _| s.at(matrix, &[s.coords(1..2), s.coords(0..1)].concat()));
    array(&shape, &[&w.add(Node::Compute(view, Lifetime::Call))])
}

/// The transpose of a matrix, times the twiddle factors `w^(j2·k1)`. To keep the tables small, each factor is
/// the product of entries from two, which have a row for each `k1` and about `√n2` columns.
fn twiddled(w: &mut Writer, matrix: &View, len: Column, transform: &Transform) -> View {
    let (ty, [n2, n1]) = (w.types(&matrix.columns)[0], [matrix.shape[0], matrix.shape[1]]);
    let ([high, low], [from_reversed, to_reversed]) = (factors(w, n2, transform), transform.is_reversed);
    // In row `a·low + b`, `j2` is that number, or else `reverse(b)·high + reverse(a)`.
    let tables =
        [(high, low, !from_reversed), (low, high, from_reversed)].map(|(count, other, is_scaled)| {
            let table = w.map(&array(&[n1, count], &[]), None, |s, _| {
                let (index, n) = (s.coords(0..2), s.scalar(len).max(1));
                let k1 = if to_reversed { reversed(index[0], s.scalar(n1)) } else { index[0] };
                let j2 = if from_reversed { reversed(index[1], s.scalar(count)) } else { index[1] };
                let exponent = k1 * if is_scaled { j2 * s.scalar(other) } else { j2 };
                let exponent = if transform.is_inverse { (n - exponent) % n } else { exponent };
                vec![match &transform.domain {
                    Domain::Field { prime, root, order_bits } => {
                        field_root(prime, (root, *order_bits), exponent, n)
                    }
                    _ => complex_root(ty.part(), exponent, n),
                }]
            });
            array(&table.shape.clone(), &[&w.add(Node::Compute(table, Lifetime::Program))])
        });
    let product = w.map(&array(&[n1, high, low], &[]), None, |s, _| {
        let index = s.coords(0..3);
        let [first, second] = [0, 1].map(|k| s.at(&tables[k], &[index[0], index[1 + k]])[0]);
        let element = s.at(matrix, &[index[1] * s.scalar(low) + index[2], index[0]])[0];
        vec![times(&transform.domain, element, times(&transform.domain, first, second))]
    });
    array(&[n1, n2], &[&w.add(Node::Compute(product, Lifetime::Call))])
}

/// An index with its bits in the opposite order, below a power of two.
fn reversed<'b>(index: Val<'b>, len: Val<'b>) -> Val<'b> {
    (index.reverse_bits() >> 1) >> len.leading_zeros()
}

/// A product of elements in a traced graph. The arithmetic of `crate::transform` works only on lowered
/// numbers.
fn times<'b>(domain: &Domain, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    if let Domain::Field { prime, .. } = domain {
        return field_product(prime, x, y);
    }
    let [a, b, c, d] = [x.part(0), x.part(1), y.part(0), y.part(1)];
    x.builder.compose(&[a * c - b * d, a * d + b * c])
}

fn field_product<'b>(prime: &'static Prime, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    x.binary(Op::Modular(Modular::Mul, prime), y)
}

/// A power of the root of unity of order `n`, by square and multiply. The length is not known until run time,
/// so the host cannot make the table.
fn field_root<'b>(
    prime: &'static Prime,
    (root, order_bits): (&BigUint, u32),
    exponent: Val<'b>,
    n: Val<'b>,
) -> Val<'b> {
    let (b, times) = (n.builder, |x: Val<'b>, y: Val<'b>| field_product(prime, x, y));
    let element = |b: &'b Builder, number: &BigUint| {
        let words = prime.stored(number).to_u64_digits();
        b.words(prime.ty(), |k| words.get(k).copied().unwrap_or(0))
    };
    let own_root = b.repeat(
        &[element(b, root), n.trailing_zeros()],
        |state| state[1].lt(order_bits),
        |state| vec![times(state[0], state[0]), state[1] + 1],
    )[0];
    let step = |state: &[Val<'b>]| {
        let (power, square, bits) = (state[0], state[1], state[2]);
        vec![(bits & 1).equals(1).select(times(power, square), power), times(square, square), bits >> 1]
    };
    b.repeat(&[element(b, &1u32.into()), own_root, exponent], |state| state[2].differs(0), step)[0]
}

/// `exp(-2πi·exponent / n)`. The nearest quarter turn is taken off exactly, so the angle that is left rounds
/// little.
fn complex_root<'b>(float: Type, exponent: Val<'b>, n: Val<'b>) -> Val<'b> {
    let (b, quarters) = (n.builder, (exponent * 4 + (n >> 1)) / n);
    let angle = (exponent * 4 - quarters * n).cast(Type::I64).cast(float) / n.cast(float) * FRAC_PI_2;
    let [cos, sin] = [MathFn::Cos, MathFn::Sin].map(|function| b.op(Op::Math(function), float, &[angle]));
    let turned = choose((quarters & 1).equals(1), &[-sin, -cos], &[cos, -sin]);
    b.compose(&choose((quarters & 2).equals(2), &[-turned[0], -turned[1]], &turned))
}
