//! The ways to misuse the scalar language, and what the user is told of each.

use accfuse_compiler::fault::Fault;
use accfuse_compiler::ir::{MAX_NESTING, MAX_OPERATIONS, Type};
use accfuse_compiler::{Error, ErrorKind, Location};

use super::trace::{Term, Variable};
use crate::Int160;
use crate::acc::nest::Nest;

/// A way to misuse the scalar language.
#[derive(Clone, Copy, Debug)]
pub enum Mistake {
    Escaped,
    NestedDependence,
    NestedTooDeep,
    NoClosure,
    Literal(f64, Type),
    /// A `u128` or an `i128` that a wide integer cannot hold.
    WideLiteral(Int160, Type),
    BeyondF16(f64),
    Fraction(f64),
    /// A field's parameters fail this check.
    Parameters(fn() -> crate::Result<()>),
    DivideByZero(Type, u64),
    TooDeep,
    TooLarge,
    Unwound,
}

impl Mistake {
    pub(crate) fn error(self) -> Error {
        let message = match self {
            Mistake::Escaped => "an `Exp` was used outside the closure that made it; \
                return it from that closure, and read the result with `get` or `at`"
                .into(),
            Mistake::NestedDependence => "an array operation depends on the state of a loop, or on an operand of a fold, a scan or a \
                scatter, so it has no axis to run along; write it with `fold_range` and `at`, or keep ragged data in `Segments`"
                .into(),
            Mistake::NestedTooDeep => format!("a closure uses a variable of one that is nested more than {} deep", Nest::MOST_DEPTH),
            Mistake::NoClosure => {
                "`get`, `at` and `while_loop` work only inside a closure of an array operation; \
                move the call there, or use `tabulate((), |()| ...)` to make a `Scalar`; a seed or an operand may be a `Scalar` itself"
                    .into()
            }
            Mistake::Literal(value, ty) => format!("the literal {value:?} is no value of {ty}"),
            Mistake::WideLiteral(value, ty) => format!("the literal {value} is no value of {ty}"),
            Mistake::BeyondF16(value) => format!("the literal {value:?} is no value of f16"),
            Mistake::Fraction(value) => {
                format!(
                    "the literal {value:?} is no element of a field: it must be whole, and less than 2^64 in size"
                )
            }
            Mistake::Parameters(check) => return check().expect_err("it has failed before").0,
            Mistake::DivideByZero(ty, dividend) => return Fault::DivideByZero { ty }.error([dividend, 0]),
            Mistake::TooDeep => format!(
                "`cond` and `while_loop` nest more than {MAX_NESTING} deep; use `select` for long chains"
            ),
            Mistake::TooLarge => format!(
                "a closure has more than {MAX_OPERATIONS} operations; use `while_loop`, or several `map`s"
            ),
            Mistake::Unwound => "a closure of `cond` or `while_loop` panicked".into(),
        };
        Error::new(ErrorKind::InvalidProgram, message)
    }

    pub(crate) fn at(self, location: Location) -> Term {
        Term::Variable(Variable::Invalid(self, location))
    }
}
