//! Lowers the operations of prime fields to machine words.
//!
//! Reduction is lazy across a whole function. Each result keeps its unpacked form and its bound for the
//! operations that use it, and its stored form is dead code unless something else wants it. A sum of products
//! reduces once, a negation waits for the next sum, and a small constant or a power of two costs no product.

use cranelift_entity::SecondaryMap;
use num_bigint::BigUint;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{MOST_PRODUCTS, Number, Residues, by_constant, for_products, for_sums};
use crate::build::{Builder, Rewriter, Val};
use crate::field::{Modular, Prime};
use crate::ir::{Func, LoopKind, Op, Type, Value};
use crate::target::Target;

/// The greatest constant factors that are multiplied by adding: in a field of one word, and in a wider one.
const MOST_SUMMED: [u32; 2] = [4, 16];

/// An element that is not yet stored.
#[derive(Clone)]
struct Lazy<'b> {
    number: Number<'b>,
    /// Whether the element is the negative of that.
    is_negated: bool,
    /// The same number as the sum of these products and `rest`. A later sum may merge the products with its
    /// own and reduce them once, which leaves `number` as dead code.
    products: Vec<[Number<'b>; 2]>,
    rest: Option<Number<'b>>,
}

impl<'b> Lazy<'b> {
    fn of(number: Number<'b>, is_negated: bool) -> Self {
        Self { rest: Some(number.clone()), number, is_negated, products: Vec::new() }
    }

    fn negated_if(self, negates: bool) -> Self {
        Self { is_negated: self.is_negated != negates, ..self }
    }
}

/// An operand, and the number that it stands for if it is a constant.
type Operand<'b> = (Lazy<'b>, Option<BigUint>);

struct Field {
    prime: &'static Prime,
    order: BigUint,
    /// Takes a stored form to its number.
    radix_inverse: BigUint,
    arithmetic: Box<dyn Residues>,
}

/// `func` without [`Op::Modular`].
pub fn lower(func: &Func, target: &Target) -> Func {
    let mut primes = FxHashMap::<&Prime, bool>::default();
    for inst in func.insts.values() {
        if let Op::Modular(op, prime) = inst.op {
            *primes.entry(prime).or_default() |= !matches!(op, Modular::Add | Modular::Sub);
        }
    }
    if primes.is_empty() {
        return func.clone();
    }
    let field = |(prime, multiplies)| (prime, Field::new(prime, multiplies, target));
    let (fields, uses) = (FxHashMap::from_iter(primes.into_iter().map(field)), func.use_counts());
    let (b, mut known) = (&Builder::continuing(func, func.stage), SecondaryMap::<Value, Option<Lazy>>::new());
    b.finish(&Rewriter::with_params(b, func).block(&func.body, &mut |rewriter, value| {
        let Op::Modular(op, prime) = func[value].op else { return None };
        let (field, args) = (&fields[prime], &func[value].args);
        let (arithmetic, first) = (&field.arithmetic, rewriter.val(args[0]));
        let operand = |&arg: &Value| {
            let lazy = match known[arg].clone() {
                Some(lazy) if uses[arg] == 1 => lazy,
                Some(lazy) => Lazy::of(lazy.number, lazy.is_negated),
                None => Lazy::of(arithmetic.unpack(rewriter.val(arg)), false),
            };
            (lazy, stored_constant(func, arg).map(|stored| stored * &field.radix_inverse % &field.order))
        };
        let operands = || args.iter().map(operand);
        let lazy = match op {
            Modular::Add | Modular::Sub => {
                let [(x, constant), (y, _)] = [&args[0], &args[1]].map(operand);
                let y = y.negated_if(op == Modular::Sub);
                if constant == Some(BigUint::ZERO) { y } else { field.sum(x, y) }
            }
            Modular::Mul | Modular::Dot(_) => {
                let terms = operands().step_by(2).zip(operands().skip(1).step_by(2));
                let sum = terms.filter_map(|(x, y)| field.product(x, y)).reduce(|x, y| field.sum(x, y));
                sum.unwrap_or_else(|| Lazy::of(arithmetic.unpack(first.like(0)), false))
            }
            Modular::Inverse => return Some(smallvec![field.inverse(first)]),
            Modular::FromInteger => {
                let square = prime.stored(&prime.stored(&1u32.into()));
                return Some(smallvec![arithmetic.multiply(constant(first, &square), first)]);
            }
            Modular::ToInteger if prime.radix_bits() == 0 => return Some(smallvec![first]),
            Modular::ToInteger => return Some(smallvec![arithmetic.multiply(first, first.like(1))]),
        };
        let stored = arithmetic.pack(&match lazy.is_negated {
            true => arithmetic.sub(&arithmetic.unpack(first.like(0)), &lazy.number),
            false => lazy.number.clone(),
        });
        known[value] = Some(lazy);
        Some(smallvec![stored])
    }))
}

fn stored_constant(func: &Func, value: Value) -> Option<BigUint> {
    let words = if func[value].op == Op::Concat { &func[value].args[..] } else { &[value] };
    words.iter().rev().try_fold(BigUint::ZERO, |high, &word| Some((high << 64) + func.constant(word)?))
}

fn constant<'b>(like: Val<'b>, number: &BigUint) -> Val<'b> {
    like.builder.words(like.ty(), |k| number.iter_u64_digits().nth(k).unwrap_or(0))
}

impl Field {
    fn new(prime: &'static Prime, multiplies: bool, target: &Target) -> Self {
        let order = prime.order();
        let radix_inverse = prime.stored(&1u32.into()).modinv(&order).expect("the modulus is odd");
        let arithmetic = if multiplies { for_products(prime, target) } else { for_sums(prime, target) };
        Self { prime, order, radix_inverse, arithmetic }
    }

    fn sum<'b>(&self, x: Lazy<'b>, y: Lazy<'b>) -> Lazy<'b> {
        let field = &self.arithmetic;
        match (x.is_negated, y.is_negated) {
            (false, true) => return Lazy::of(field.sub(&x.number, &y.number), false),
            (true, false) => return Lazy::of(field.sub(&y.number, &x.number), false),
            _ => {}
        }
        let counts = [x.products.len(), y.products.len()];
        let [x, y] = match counts[0] + counts[1] > MOST_PRODUCTS {
            true if counts[0] >= counts[1] => [Lazy::of(x.number, x.is_negated), y],
            true => [x, Lazy::of(y.number, y.is_negated)],
            false => [x, y],
        };
        let has_new_products = !x.products.is_empty() && !y.products.is_empty();
        let products = [x.products, y.products].concat();
        let rest = x.rest.into_iter().chain(y.rest).reduce(|x, y| field.add(&x, &y));
        let number = match (has_new_products, &rest) {
            (false, _) => field.add(&x.number, &y.number),
            (true, None) => field.sum_of_products(&products),
            (true, Some(rest)) => field.add(&field.sum_of_products(&products), rest),
        };
        Lazy { number, is_negated: x.is_negated, products, rest }
    }

    /// `x * y`, or `None` if a factor is the constant 0.
    fn product<'b>(&self, x: Operand<'b>, y: Operand<'b>) -> Option<Lazy<'b>> {
        let ((x, _), (y, factor)) = if x.1.is_some() { (y, x) } else { (x, y) };
        let (field, is_negated) = (&self.arithmetic, x.is_negated != y.is_negated);
        let products = vec![[x.number.clone(), y.number]];
        let Some(factor) = factor else {
            return Some(Lazy { number: field.sum_of_products(&products), is_negated, products, rest: None });
        };
        let negative = &self.order - &factor;
        let most = MOST_SUMMED[usize::from(self.prime.ty().bits() > 64)];
        let small = u32::try_from((&factor).min(&negative)).ok().filter(|&small| small <= most);
        Some(match (small, field.by_power_of_two(&x.number, &factor)) {
            (Some(0), _) => return None,
            (None | Some(4..), Some((number, negates))) => Lazy::of(number, is_negated != negates),
            (Some(small), _) => Lazy::of(self.multiple(&x.number, small), is_negated != (negative < factor)),
            (None, None) => {
                Lazy { number: by_constant(&**field, &x.number, &factor), is_negated, products, rest: None }
            }
        })
    }

    /// `x` times a small number, by doubling and adding.
    fn multiple<'b>(&self, x: &Number<'b>, times: u32) -> Number<'b> {
        (0..times.ilog2()).rev().fold(x.clone(), |half, bit| {
            let double = self.arithmetic.add(&half, &half);
            if times >> bit & 1 == 1 { self.arithmetic.add(&double, x) } else { double }
        })
    }

    /// Fermat's `x^(p - 2)`. Every lane takes the same way through the bits of that exponent.
    fn inverse<'b>(&self, x: Val<'b>) -> Val<'b> {
        let (b, field, exponent) = (x.builder, &self.arithmetic, &self.order - 2u32);
        let times = |x, y| field.pack(&field.sum_of_products(&[[field.unpack(x), field.unpack(y)]]));
        let (bits, words) = (exponent.bits() as u32, exponent.to_u32_digits());
        let steps = b.int(Type::U32, 1)..b.int(Type::U32, bits.into());
        b.count(LoopKind::Bounded, steps, &[x], |step, power| {
            let place = step.like(bits - 1) - step;
            let word = (0u32..).zip(&words).fold(step.like(0), |found, (k, &word)| {
                (place >> 5).equals(k).select(step.like(word), found)
            });
            let square = times(power[0], power[0]);
            b.branch((word >> (place & 31) & 1).differs(0), || vec![times(square, x)], || vec![square])
        })[0]
    }
}
