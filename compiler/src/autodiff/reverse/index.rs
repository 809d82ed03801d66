//! The indices of a closure's reads, as polynomials in its coordinates and in the scalars from outside. In
//! that form they can be solved for the coordinates, however the user wrote them.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::autodiff::closures::{Facts, axes};
use crate::build::{Parts, Rewriter, Val};
use crate::expand::writer::Scope;
use crate::graph::{Closure, Column};
use crate::ir::{Func, Op, Stmt, Type, Value};

/// The most terms of a polynomial, and the most factors of a term.
const MOST_TERMS: usize = 16;

/// A variable of a polynomial. Coordinates sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    Coord(usize),
    Scalar(Column),
    /// Any other value that is the same for all elements.
    Value(Value),
}

/// The coefficient of each product of atoms, none of which has two coordinates. The arithmetic wraps at 64
/// bits.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Polynomial(BTreeMap<SmallVec<[Atom; 2]>, i64>);

impl Polynomial {
    fn of(terms: impl IntoIterator<Item = (SmallVec<[Atom; 2]>, i64)>) -> Self {
        let mut sum = BTreeMap::<_, i64>::new();
        for (mut atoms, coefficient) in terms {
            atoms.sort_unstable();
            let total = sum.entry(atoms).or_default();
            *total = total.wrapping_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Self(sum)
    }

    pub fn constant(value: i64) -> Self {
        Self::of([(SmallVec::new(), value)])
    }

    fn atom(atom: Atom) -> Self {
        Self::of([([atom][..].into(), 1)])
    }

    /// Its coefficients, if it has no terms but these products.
    pub fn coefficients<const N: usize>(&self, products: [&[Atom]; N]) -> Option<[i64; N]> {
        let coefficients = products.map(|atoms| self.0.get(atoms).copied().unwrap_or(0));
        self.0.keys().all(|atoms| products.contains(&&atoms[..])).then_some(coefficients)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.coefficients([&[]]).map(|[constant]| constant)
    }

    /// The coordinates in it, in order.
    pub fn axes(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter(self.0.keys().filter_map(|atoms| {
            if let Some(&Atom::Coord(axis)) = atoms.first() { Some(axis) } else { None }
        }));
        axes.dedup();
        axes
    }

    /// What a coordinate is multiplied by, and the rest.
    pub fn split(&self, axis: usize) -> (Self, Self) {
        let (own, rest): (Vec<_>, Vec<_>) =
            self.0.clone().into_iter().partition(|(atoms, _)| atoms.first() == Some(&Atom::Coord(axis)));
        (
            Self::of(own.into_iter().map(|(atoms, coefficient)| (atoms[1..].into(), coefficient))),
            Self::of(rest),
        )
    }

    fn is_linear_and_short(&self) -> bool {
        self.0.len() <= MOST_TERMS
            && self
                .0
                .keys()
                .all(|atoms| atoms.len() <= MOST_TERMS && !matches!(atoms.get(1), Some(Atom::Coord(_))))
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: Self) -> Polynomial {
        Polynomial::of(self.0.clone().into_iter().chain(other.0.clone()))
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        Polynomial::of(self.0.iter().flat_map(|(left, a)| {
            other
                .0
                .iter()
                .map(move |(right, b)| (left.iter().chain(right).copied().collect(), a.wrapping_mul(*b)))
        }))
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        self * &Polynomial::constant(-1)
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: Self) -> Polynomial {
        self + &-other
    }
}

/// What is known of the 64-bit integers of a closure. An [`Op::Surrogate`] counts as its model.
pub(super) struct Indices<'a> {
    closure: &'a Closure,
    pub axes: Facts<u32>,
    pub polynomials: SecondaryMap<Value, Option<Polynomial>>,
    /// For a choice by a select or a branch, its test and its two values.
    pub choices: SecondaryMap<Value, Option<[Value; 3]>>,
    /// The values that are not inside a branch or a loop.
    pub outermost: EntitySet<Value>,
}

/// Whether a type's arithmetic is that of an index.
pub(super) fn is_index(ty: Type) -> bool {
    ty.is_int() && ty.bits() == 64
}

impl<'a> Indices<'a> {
    pub fn of(closure: &'a Closure) -> Self {
        let func = &*closure.func;
        let mut this = Self {
            closure,
            axes: axes(func),
            polynomials: SecondaryMap::new(),
            choices: SecondaryMap::new(),
            outermost: EntitySet::new(),
        };
        this.outermost.extend(func.body.stmts.iter().flat_map(Stmt::outputs).copied());
        func.body.walk(&mut |stmt| match stmt {
            Stmt::If(branch) => branch.outputs.iter().enumerate().for_each(|(k, &output)| {
                this.choices[output] =
                    Some([branch.test, branch.arms[0].results[k], branch.arms[1].results[k]])
            }),
            &Stmt::Let(value) if func[value].op == Op::Select => {
                this.choices[value] = func[value].args[..].try_into().ok()
            }
            _ => {}
        });
        for value in func.insts.keys().filter(|&value| is_index(func.ty(value))) {
            let uniform = || {
                (this.axes[value] == 0 && this.outermost.contains(value))
                    .then(|| Polynomial::atom(Atom::Value(value)))
            };
            this.polynomials[value] =
                this.polynomial(value).filter(Polynomial::is_linear_and_short).or_else(uniform);
        }
        this
    }

    pub fn func(&self) -> &'a Func {
        &self.closure.func
    }

    fn polynomial(&self, value: Value) -> Option<Polynomial> {
        let inst = &self.func()[value];
        let arg = |k: usize| self.polynomials[inst.args[k]].as_ref();
        Some(match inst.op {
            Op::Const(bits) => Polynomial::constant(bits as i64),
            Op::Coord(axis) => Polynomial::atom(Atom::Coord(axis.into())),
            Op::Read { slot, .. } if inst.args.is_empty() => {
                Polynomial::atom(Atom::Scalar(self.closure.reads[slot as usize].0))
            }
            Op::Cast | Op::AtMost(_) | Op::NonZero(_) => arg(0)?.clone(),
            Op::Surrogate => arg(1)?.clone(),
            Op::Add => arg(0)? + arg(1)?,
            Op::Sub => arg(0)? - arg(1)?,
            Op::Mul => arg(0)? * arg(1)?,
            Op::Neg => arg(0)?.neg(),
            Op::Not => &Polynomial::constant(-1) - arg(0)?,
            Op::Shl => {
                arg(0)? * &Polynomial::constant(1i64.checked_shl(self.func().constant(inst.args[1])? as u32)?)
            }
            _ => return None,
        })
    }

    /// Evaluates an outermost value at other coordinates, in another closure. It must not depend on the
    /// elements of an array. The copy cannot fault.
    pub fn value_at<'b>(&self, s: &Scope<'b>, value: Value, coords: &[Option<Val<'b>>]) -> Val<'b> {
        let slice = crate::ir::prune(&Func {
            body: crate::ir::Block { results: vec![value], ..self.func().body.clone() },
            ..self.func().clone()
        });
        Rewriter::new(s.b, &slice).block(&slice.body, &mut |copy, value| {
            let own = match slice[value].op {
                Op::Coord(axis) => coords[usize::from(axis)].expect("it is solved for"),
                Op::Read { slot, .. } => s.scalar(self.closure.reads[slot as usize].0),
                Op::NonZero(_) => {
                    let divisor = copy.val(slice[value].args[0]);
                    divisor.differs(0).select(divisor, 1)
                }
                _ => return None,
            };
            Some(Parts::from_elem(own, 1))
        })[0]
    }

    /// The same for a polynomial.
    pub fn at<'b>(&self, s: &Scope<'b>, polynomial: &Polynomial, coords: &[Option<Val<'b>>]) -> Val<'b> {
        let factor = |atom: &Atom| match *atom {
            Atom::Coord(axis) => coords[axis].expect("it is solved for"),
            Atom::Scalar(column) => s.scalar(column).cast(Type::U64),
            Atom::Value(value) => self.value_at(s, value, &[]).cast(Type::U64),
        };
        polynomial.0.iter().fold(s.b.int(Type::U64, 0), |sum, (atoms, &coefficient)| {
            let term = atoms
                .iter()
                .map(factor)
                .fold(sum.like(coefficient.unsigned_abs()), |product, factor| factor * product);
            if coefficient < 0 { sum - term } else { sum + term }
        })
    }
}
