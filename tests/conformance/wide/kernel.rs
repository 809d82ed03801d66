//! Runs operations on a backend. Only [`compile`] is instantiated for each type; everything else
//! works on unbounded integers.

use accfuse::prelude::*;
use accfuse_tests::Subject;
use num_bigint::BigInt;

use super::operations::Operation;
use super::range::{Range, Word};

/// An operation uses as many of these as it needs.
pub type Operands = [BigInt; 3];

/// How an operand reaches a kernel. Each way takes another path through the compiler.
#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    Element,
    /// A scalar argument, of which a kernel has one.
    Uniform,
    Constant(BigInt),
}

#[derive(Debug, Clone)]
pub struct Variant {
    pub operation: Operation,
    pub forms: [Form; 3],
}

impl Variant {
    pub fn of_elements(operation: Operation) -> Self {
        Self::with(operation, 0, Form::Element)
    }

    /// All operands are elements but the one at `position`.
    pub fn with(operation: Operation, position: usize, form: Form) -> Self {
        let mut forms = [const { Form::Element }; 3];
        forms[position] = form;
        Self { operation, forms }
    }
}

/// Computes the variant with a number, from elements and a scalar.
type Kernel = Box<dyn Fn(u32, &[Operands], &BigInt) -> accfuse::Result<Vec<[BigInt; 2]>>>;

type Parameters<T> = (Scalar<u32>, Acc<(T, T, T)>, Scalar<T>);

fn compile<T: Word>(t: &Subject, variants: &[Variant]) -> Kernel {
    let compiled = t.compile(|(number, elements, scalar): Parameters<T>| {
        elements.map(|(a, b, c)| {
            let operand = |variant: &Variant, k: usize| match &variant.forms[k] {
                Form::Element => [a, b, c][k],
                Form::Uniform => scalar.get(),
                Form::Constant(value) => constant(T::wrap(value)),
            };
            let apply = |v: &Variant| v.operation.traced(operand(v, 0), operand(v, 1), operand(v, 2));
            let mut chosen = apply(&variants[0]);
            for (k, variant) in (0..).zip(variants).skip(1) {
                chosen = number.get().eq(k).select::<(T, T)>(apply(variant), chosen);
            }
            chosen
        })
    });
    Box::new(move |number, elements, scalar| {
        let elements = Vec::from_iter(elements.iter().map(|[a, b, c]| (T::wrap(a), T::wrap(b), T::wrap(c))));
        let results = compiled.call((number, &elements[..], T::wrap(scalar)))?.to_vec()?;
        Ok(results.iter().map(|(first, second)| [first.number(), second.number()]).collect())
    })
}

/// An integer type, erased.
#[derive(Clone, Copy)]
pub struct Width {
    pub range: Range,
    pub compile: fn(&Subject, &[Variant]) -> Kernel,
}

impl Width {
    pub fn of<T: Word>() -> Self {
        Self { range: T::range(), compile: compile::<T> }
    }

    /// Checks each variant on all the `elements`, with each of `scalars` if it takes one.
    pub fn check(self, t: &Subject, variants: &[Variant], elements: &[Operands], scalars: &[BigInt]) {
        assert!(!variants.is_empty() && !elements.is_empty());
        // Each shader has a fixed cost, and a long one takes a driver more than linear time. On a CPU,
        // one operation with no vector form must not keep others from theirs.
        let group_len = if t.is_gpu() { (2048 / self.range.bits as usize).max(1) } else { 1 };
        for group in variants.chunks(group_len) {
            let kernel = (self.compile)(t, group);
            for (number, variant) in (0..).zip(group).filter(|_| t.executes()) {
                let takes_scalar = variant.forms.contains(&Form::Uniform);
                assert!(!takes_scalar || !scalars.is_empty());
                for scalar in if takes_scalar { scalars } else { &[BigInt::ZERO] } {
                    let results = kernel(number, elements, scalar);
                    self.judge(
                        variant,
                        elements,
                        scalar,
                        &results.unwrap_or_else(|e| panic!("{variant:?}: {e}")),
                    );
                }
            }
        }
    }

    pub fn judge(self, variant: &Variant, elements: &[Operands], scalar: &BigInt, results: &[[BigInt; 2]]) {
        assert_eq!(results.len(), elements.len());
        for (element, actual) in elements.iter().zip(results) {
            let operands = std::array::from_fn(|k| match &variant.forms[k] {
                Form::Element => &element[k],
                Form::Uniform => scalar,
                Form::Constant(value) => value,
            });
            let expected = variant.operation.expected(operands, self.range);
            assert!(*actual == expected, "{variant:x?} of {operands:x?} is {actual:x?}, not {expected:x?}");
        }
    }
}
