//! Shows that two expressions are equal, by evaluating them on *fingerprints* in every [case](super::order).
//!
//! A fingerprint is a number modulo a large prime. A variable gets a pseudo-random one, and sums and products
//! are those of the field. Two polynomials with one fingerprint are the same polynomial, but for a chance of
//! their degree in 2^62 (Schwartz and Zippel). An identity over the integers also holds of integers that wrap, and of
//! the elements of any field. Any other operation gets a hash of its operands, which claims nothing of it.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::Case;
use crate::field::Modular;
use crate::ir::{Func, Op, Type, Value};

/// A prime with no pattern, so that no constant of a program is likely to be a multiple of it.
const PRIME: u64 = 0x4b00_51ad_0999_50d9;
const MOST_DEGREE: u64 = 1 << 12;
/// The most instructions that are evaluated for one proof.
const BUDGET: usize = 1 << 20;

/// Whether each result in the first half of a function's is proved equal to that in the second.
pub(super) fn halves_are_equal(func: &Func) -> bool {
    let (left, right) = func.body.results.split_at(func.body.results.len() / 2);
    let (mut prover, pairs) =
        (Prover::new(func), left.iter().zip(right).map(|(&left, &right)| [left, right]));
    // If there are cases, each result is proved alone, since their cases would multiply.
    let has_cases = func.any(|inst| inst.ty == Type::Bool || matches!(inst.op, Op::Min | Op::Max));
    Vec::from_iter(pairs)
        .chunks(if has_cases { 1 } else { left.len() })
        .all(|pairs| prover.prove(pairs).is_some())
}

struct Prover<'f> {
    func: &'f Func,
    /// See [`Func::branches_as_selects`].
    selects: SecondaryMap<Value, Option<[Value; 3]>>,
    /// The fingerprint of each value, and a bound on its degree.
    values: SecondaryMap<Value, (u64, u64)>,
    /// What the results of bitwise operations, of `abs` and of `Compose` are made of.
    operands: FxHashMap<(Op, Type, u64), Vec<u64>>,
    constants: FxHashMap<(Type, u64), u64>,
    /// The values that may come from arithmetic in a field. Integer arithmetic on their stored words obeys
    /// none of the field's identities, so it is only hashed.
    residues: EntitySet<Value>,
    case: Case,
    budget: usize,
}

fn hash(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish() % PRIME
}

fn sum(a: u64, b: u64) -> u64 {
    (a + b) % PRIME
}

fn negative(a: u64) -> u64 {
    (PRIME - a) % PRIME
}

fn product(a: u64, b: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(PRIME)) as u64
}

fn power_of_two(exponent: i64) -> u64 {
    let base = if exponent < 0 { PRIME.div_ceil(2) } else { 2 };
    (0..exponent.unsigned_abs()).fold(1, |power, _| product(power, base))
}

/// The fingerprint of a constant. A finite float is an integer times a power of two. An integer is read as
/// signed, so that -1 is the same at any width, unless it may be an element of a field. A large integer is
/// hashed like a variable, since it might be congruent to a small one.
fn constant(ty: Type, bits: u64, has_fields: bool) -> u64 {
    if !ty.is_float() {
        let number = if ty.is_int() && !has_fields { ty.signed().int_value(bits) } else { bits.into() };
        return if number.unsigned_abs() >> 32 == 0 {
            number.rem_euclid(PRIME.into()) as u64
        } else {
            hash(number)
        };
    }
    let x = ty.float_value(bits);
    let (biased, fraction) = (x.abs().to_bits() >> 52, x.to_bits() & ((1 << 52) - 1));
    let magnitude = match biased {
        0x7ff => hash(x.is_nan()),
        0 => product(fraction, power_of_two(-1074)),
        _ => product(fraction | 1 << 52, power_of_two(biased as i64 - 1075)),
    };
    if x < 0.0 { negative(magnitude) } else { magnitude }
}

/// The statement that a float is NaN.
fn nan(ty: Type, x: u64) -> u64 {
    hash((Op::IsNan, ty, x))
}

impl<'f> Prover<'f> {
    fn new(func: &'f Func) -> Self {
        let (values, operands, constants, case) = Default::default();
        let mut this = Self {
            func,
            selects: func.branches_as_selects(),
            values,
            operands,
            constants,
            residues: EntitySet::new(),
            case,
            budget: BUDGET,
        };
        for value in func.insts.keys() {
            let (op, args) = this.inst(value);
            let moves = matches!(
                op,
                Op::Select | Op::Cast | Op::Min | Op::Max | Op::NonZero(_) | Op::Compose | Op::Part(_)
            );
            if matches!(op, Op::Modular(..)) || moves && args.iter().any(|&arg| this.residues.contains(arg)) {
                this.residues.insert(value);
            }
        }
        this
    }

    fn inst(&self, value: Value) -> (Op, &[Value]) {
        let inst = &self.func[value];
        self.selects[value].as_ref().map_or((inst.op, &inst.args), |select| (Op::Select, select))
    }

    fn prove(&mut self, pairs: &[[Value; 2]]) -> Option<()> {
        let (mut cone, mut pending) = (EntitySet::new(), pairs.concat());
        while let Some(value) = pending.pop() {
            if cone.insert(value) {
                pending.extend(self.inst(value).1);
            }
        }
        let cone = Vec::from_iter(cone.iter());
        loop {
            self.budget = self.budget.checked_sub(cone.len())?;
            for &value in &cone {
                self.values[value] = (self.fingerprint(value)?, self.degree(value)?);
            }
            pairs.iter().all(|&pair| self.are_equal(pair)).then_some(())?;
            if !self.case.advance() {
                return Some(());
            }
        }
    }

    fn are_equal(&self, pair: [Value; 2]) -> bool {
        let (ty, [x, y]) = (self.func.ty(pair[0]), pair.map(|value| self.values[value].0));
        let is_nan = |x| self.case.known_truth(nan(ty, x)) == Some(true);
        x == y || self.case.are_equal((ty, x), (ty, y)) || is_nan(x) && is_nan(y)
    }

    fn degree(&self, value: Value) -> Option<u64> {
        let (op, args) = self.inst(value);
        let degrees = args.iter().map(|&arg| self.values[arg].1);
        let degree = match op {
            Op::Mul | Op::Fma | Op::Modular(Modular::Mul | Modular::Dot(_), _) => 2 * degrees.max()?,
            _ => degrees.max().unwrap_or(1),
        };
        (degree <= MOST_DEGREE).then_some(degree)
    }

    fn fingerprint(&mut self, value: Value) -> Option<u64> {
        let (func, ty, (op, args)) = (self.func, self.func.ty(value), self.inst(value));
        let (from, shift) =
            (args.first().map_or(ty, |&arg| func.ty(arg)), args.get(1).and_then(|&by| func.constant(by)));
        let x = SmallVec::<[u64; 4]>::from_iter(args.iter().map(|&arg| self.values[arg].0));
        // The factor of Montgomery's form, and the difference between an `f16` and its bits, are variables.
        let (radix, bias) = (hash("radix"), hash("bias"));
        Some(match op {
            Op::Const(bits) => self.constant(ty, bits),
            Op::Select => x[if x[0] == 1 { 1 } else { 2 }],
            Op::Lt | Op::Le | Op::Eq | Op::Ne if from == Type::Bool => outcome(op, Some(x[0].cmp(&x[1]))),
            Op::Lt | Op::Le | Op::Eq | Op::Ne => outcome(op, self.compare(from, x[0], x[1])?),
            Op::IsNan => self.is_nan(from, x[0]).into(),
            Op::And if ty == Type::Bool => x[0] & x[1],
            Op::Or if ty == Type::Bool => x[0] | x[1],
            Op::Xor if ty == Type::Bool => x[0] ^ x[1],
            Op::Not if ty == Type::Bool => x[0] ^ 1,
            Op::Param if ty == Type::Bool => self.case.truth(hash(value)).into(),
            Op::Read { slot, .. } if ty == Type::Bool => self.case.truth(hash((slot, x))).into(),
            _ if ty == Type::Bool => self.case.truth(hash((op, from, x))).into(),
            Op::Param => hash(value),
            Op::Read { slot, .. } => hash((slot, x)),
            Op::NonZero(_) => x[0],
            _ if !self.residues.contains(value) && args.iter().any(|&arg| self.residues.contains(arg)) => {
                hash((op, ty, from, x))
            }
            Op::Min | Op::Max => {
                let wins = if op == Op::Min { Ordering::Less } else { Ordering::Greater };
                x[usize::from(self.is_nan(ty, x[0]) || self.compare(ty, x[1], x[0])? == Some(wins))]
            }
            Op::Add | Op::Modular(Modular::Add, _) => sum(x[0], x[1]),
            Op::Sub | Op::Modular(Modular::Sub, _) => sum(x[0], negative(x[1])),
            Op::Neg => negative(x[0]),
            Op::Not => negative(sum(x[0], 1)),
            Op::Mul => product(x[0], x[1]),
            Op::Fma => sum(product(x[0], x[1]), x[2]),
            Op::Modular(Modular::Mul | Modular::Dot(_), _) => {
                product(x.chunks(2).fold(0, |total, pair| sum(total, product(pair[0], pair[1]))), radix)
            }
            Op::Shl if let Some(by @ ..4096) = shift => product(x[0], power_of_two(by as i64)),
            Op::Cast if from == Type::Bool || ty.is_int() && from.is_int() && ty.bits() <= from.bits() => {
                x[0]
            }
            Op::ToHalf => sum(x[0], bias),
            Op::FromHalf => sum(x[0], negative(bias)),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, ty, &x),
            Op::Abs if self.operands.contains_key(&(op, ty, x[0])) => x[0],
            Op::Abs | Op::Compose => self.made_of(op, ty, x.to_vec()),
            Op::Part(k) if let Some(parts) = self.operands.get(&(Op::Compose, from, x[0])) => {
                parts[usize::from(k)]
            }
            _ => hash((op, ty, from, x)),
        })
    }

    fn constant(&mut self, ty: Type, bits: u64) -> u64 {
        let x = constant(ty, bits, !self.residues.is_empty());
        if ty.is_float() {
            self.case.assume(nan(ty, x), ty.float_value(bits).is_nan());
        }
        self.constants.insert((ty, x), bits);
        x
    }

    fn is_nan(&mut self, ty: Type, x: u64) -> bool {
        ty.is_float() && self.case.truth(nan(ty, x))
    }

    /// The order of two values, which is `None` if one is NaN.
    fn compare(&mut self, ty: Type, x: u64, y: u64) -> Option<Option<Ordering>> {
        if self.is_nan(ty, x) || self.is_nan(ty, y) {
            return Some(None);
        }
        self.case.compare([x, y].map(|x| ((ty, x), self.constants.get(&(ty, x)).copied()))).map(Some)
    }

    /// A chain of one bitwise operation depends on the set of its operands alone. Pairs cancel in a xor.
    fn bitwise(&mut self, op: Op, ty: Type, args: &[u64]) -> u64 {
        let mut all = Vec::from_iter(
            args.iter().flat_map(|&x| self.operands.get(&(op, ty, x)).cloned().unwrap_or(vec![x])),
        );
        all.sort_unstable();
        let runs = all.chunk_by(|a, b| a == b).filter(|run| op != Op::Xor || run.len() % 2 == 1);
        match Vec::from_iter(runs.map(|run| run[0])) {
            set if set.len() <= 1 => set.first().copied().unwrap_or(0),
            set => self.made_of(op, ty, set),
        }
    }

    fn made_of(&mut self, op: Op, ty: Type, operands: Vec<u64>) -> u64 {
        let x = hash((op, ty, &operands));
        self.operands.insert((op, ty, x), operands);
        x
    }
}

/// The outcome of a comparison, as 0 or 1.
fn outcome(op: Op, order: Option<Ordering>) -> u64 {
    u64::from(match op {
        Op::Lt => order.is_some_and(Ordering::is_lt),
        Op::Le => order.is_some_and(Ordering::is_le),
        _ => order.is_some_and(Ordering::is_eq) == (op == Op::Eq),
    })
}
