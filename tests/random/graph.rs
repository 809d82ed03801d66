//! Builds the graph of a recipe, and evaluates it.

use std::rc::Rc;

use accfuse::prelude::*;
use accfuse::{Arrays, Elem, Int160, Result, Traced, array_cond, array_while};
use accfuse_tests::{Sample, noise};

use super::carrier::{Carrier, with_carrier};
use super::closure::{Dynamic, Scope, Value, pick};
use super::collective::Site;
use super::judge::{INTERPRETER, Outcome};
use super::operation::Form;
use super::recipe::{Back, Program, Step, Type};

/// An array that is larger grows no further.
pub const MOST_ELEMENTS: usize = 20_000;

/// The types that arrays hold: one for each size and class. Every pair of them instantiates `map`.
macro_rules! with_stored_type {
    ($ty:expr, $T:ident => $body:expr) => {
        with_stored_type!(@ $ty, $T, $body, Bool => bool, U8 | I8 => u8, U16 | I16 => i16, U32 | I32 => u32,
            U64 | I64 | Usize => i64, U96 | U128 | I160 => accfuse::Int160, F32 | F64 => f32)
    };
    (@ $ty:expr, $T:ident, $body:expr, $($($Variant:ident)|* => $Stored:ty),*) => {
        match $ty {
            $($(Type::$Variant)|* => { type $T = $Stored; $body })*
        }
    };
}
pub(super) use with_stored_type;

/// A vector of any stored type, whose length is known to the host.
#[derive(Clone)]
pub struct Column {
    pub len: usize,
    pub ty: Type,
    acc: Rc<dyn std::any::Any>,
}

impl Column {
    pub fn new<T: Dynamic>(len: usize, ty: Type, acc: Acc<T>) -> Self {
        Self { len, ty, acc: Rc::new(acc) }
    }

    pub fn of_places(len: usize, places: &Acc<usize>) -> Self {
        Self::new(len, Type::I64, places.map(|place| place.cast::<i64>()))
    }

    /// A vector whose length depends on data. Where the interpreter cannot tell it, as in a loop,
    /// after a fault or from an argument, the vector is given the length `otherwise`.
    pub fn measured<C: Carrier>(acc: Acc<C>, otherwise: usize) -> Self {
        match INTERPRETER.run(acc.len()).and_then(|len| len.value()) {
            Ok(len) => C::store(len, acc),
            Err(_) => C::store(otherwise, resized(&acc, otherwise)),
        }
    }

    /// The array, if it holds this type.
    pub fn acc<T: Elem>(&self) -> Option<Acc<T>> {
        self.acc.downcast_ref().cloned()
    }

    fn typed<T: Dynamic>(&self) -> &Acc<T> {
        self.acc.downcast_ref().expect("a column holds its stored type")
    }

    pub fn map<R: Traced>(&self, f: &dyn Fn(Value) -> R) -> Acc<R::Elem> {
        with_stored_type!(self.ty, T => self.typed::<T>().map(|x| f(T::erase(x))))
    }

    fn converted<U: Dynamic>(&self) -> Acc<U> {
        self.acc().unwrap_or_else(|| self.map(&Value::to::<U>))
    }

    fn zip_with<U: Dynamic>(&self, other: &Column, f: &dyn Fn(Value, Value) -> Value) -> Acc<U> {
        with_stored_type!(self.ty, T => {
            self.typed::<T>().zip_with(&other.converted::<T>(), |a, b| f(T::erase(a), T::erase(b)).to::<U>())
        })
    }

    pub fn at(&self, index: Exp<usize>) -> Value {
        with_stored_type!(self.ty, T => T::erase(self.typed::<T>().at(index)))
    }

    pub fn cell(&self, shape: (usize, usize), index: (Exp<usize>, Exp<usize>)) -> Value {
        with_stored_type!(self.ty, T => T::erase(self.typed::<T>().reshape(shape).at(index)))
    }

    pub fn total(&self) -> Value {
        Value::U32(self.converted::<u32>().sum().get())
    }

    /// The same array, but for one element: it changes if `harm` is 1, and divides by zero if that is 2.
    pub fn harmed(&self, place: usize, harm: &Scalar<u32>) -> Self {
        with_stored_type!(self.ty, T => {
            let element = |k: Exp<usize>, x: Exp<T>| {
                let harm = k.eq(place % self.len.max(1)).select::<u32>(harm.get(), 0);
                let other = Value::I64(!T::erase(x).to::<i64>()).to::<T>();
                (2 / (2 - harm)).eq(1).select::<T>(x, other)
            };
            Column::new(self.len, self.ty, self.typed::<T>().imap(element))
        })
    }

    /// The same array in one of four slots of a tuple, which gives every program one result type.
    fn result(&self) -> Slots {
        let mut slots = (empty(), empty(), empty(), empty());
        match self.ty {
            Type::Bool | Type::U8 | Type::I8 => slots.0 = self.converted(),
            Type::F32 | Type::F64 => slots.2 = self.converted(),
            Type::U96 | Type::U128 | Type::I160 => slots.3 = self.converted(),
            _ => slots.1 = self.converted(),
        }
        slots
    }
}

/// A shape of rank 2 for so many elements.
pub fn factors(len: usize, divisor: usize) -> (usize, usize) {
    let divisors: Vec<_> = (1..=len).filter(|&d| len.is_multiple_of(d)).collect();
    match len {
        0 if divisor % 2 == 1 => (0, divisor / 2),
        0 => (divisor / 2, 0),
        _ => (len / pick(&divisors, divisor), *pick(&divisors, divisor)),
    }
}

fn resized<C: Carrier>(vector: &Acc<C>, len: usize) -> Acc<C> {
    vector.pad(0, len, C::host(1)).take(len)
}

type Slots = (Acc<u8>, Acc<i64>, Acc<f32>, Acc<Int160>);

fn empty<T: Dynamic>() -> Acc<T> {
    Array::from(Vec::new()).acc()
}

pub fn input<T: Sample>(len: usize, seed: u64) -> Acc<T> {
    let (edges, mut data) = (T::edges(), noise::<T>(len, seed));
    data.iter_mut().step_by(3).zip(edges.iter().cycle().skip(seed as usize)).for_each(|(x, edge)| *x = *edge);
    Array::from(data).acc()
}

/// The arrays, and then those that the steps make.
fn extended(mut arrays: Vec<Column>, steps: &[Step]) -> Vec<Column> {
    for next in steps {
        arrays.push(step(&arrays, next));
    }
    arrays
}

/// The latest array may change its length from round to round. The other takes its place, at its own.
fn repeat<C: Carrier>(
    arrays: &[Column],
    other: Back,
    rounds: std::result::Result<usize, Back>,
    body: &[Step],
) -> Column {
    let (first, second) = (pick(arrays, 0), pick(arrays, other));
    let rounds = match rounds {
        Ok(rounds) => fill((), rounds as u32),
        Err(array) => pick(arrays, array).converted::<u32>().sum() & 3,
    };
    let step = |(x, y, left): (Acc<C>, Acc<u32>, Scalar<u32>)| {
        let seen = C::store(first.len, resized(&x, first.len));
        let state = [u32::store(second.len, y), seen.clone()];
        let next = pick(&extended([arrays, &state].concat(), body), 0).clone();
        let moved = u32::load(&seen);
        (C::load(&next), if first.len == second.len { moved } else { resized(&moved, second.len) }, left - 1)
    };
    let start = (C::load(first), u32::load(second), rounds);
    Column::measured(array_while(start, |(.., left)| left.map(|left| left.ne(0)), step).0, first.len)
}

fn branch<C: Carrier>(arrays: &[Column], test: Back, yes: &[Step], no: &[Step]) -> Column {
    let test = pick(arrays, test).converted::<u32>().sum().map(|sum| sum.test_bit(0));
    let arm = |steps| C::load(pick(&extended(arrays.to_vec(), steps), 0));
    Column::measured(array_cond(&test, || arm(yes), || arm(no)), pick(arrays, 0).len)
}

fn step(arrays: &[Column], step: &Step) -> Column {
    let scope = |position| Scope { arrays, values: Vec::new(), position };
    // A closure of `tabulate` starts from the latest array, so that it joins the graph.
    let tabulated = |coords: &[Value], position: Exp<usize>, code| {
        let latest = pick(arrays, 0);
        let mut values = coords.to_vec();
        if latest.len > 0 {
            values.push(latest.at(position.min(latest.len - 1)));
        }
        scope(Some(position)).trace(&values, code)
    };
    match *step {
        Step::Map(a, ty, ref code) => {
            let (a, f) = (pick(arrays, a), |x| scope(None).trace(&[x], code));
            with_stored_type!(ty, T => Column::new(a.len, ty, a.map(&|x| f(x).to::<T>())))
        }
        Step::ZipWith(a, b, ty, ref code) => {
            let (a, f) = (pick(arrays, a), |x, y| scope(None).trace(&[y, x], code));
            let partners: Vec<_> = arrays.iter().filter(|other| other.len == a.len).cloned().collect();
            with_stored_type!(ty, T => Column::new(a.len, ty, a.zip_with::<T>(pick(&partners, b), &f)))
        }
        Step::Tabulate(len, ty, ref code) => with_stored_type!(ty, T => {
            Column::new(len, ty, tabulate(len, |i| tabulated(&[Value::Usize(i)], i, code).to::<T>()))
        }),
        Step::Grid(rows, columns, ty, ref code) => with_stored_type!(ty, T => {
            let element = |(r, c)| tabulated(&[Value::Usize(r), Value::Usize(c)], c * rows + r, code).to::<T>();
            Column::new(rows * columns, ty, tabulate((rows, columns), element).flatten())
        }),
        Step::Compute(a) => {
            let a = pick(arrays, a);
            with_stored_type!(a.ty, T => Column::new(a.len, a.ty, a.typed::<T>().compute()))
        }
        Step::Operate { array, form, ref operation, slips } => {
            Site { arrays, array: pick(arrays, array), slips }.build(form, operation)
        }
        Step::While { other, rounds, ref body } => {
            with_carrier!(Form::Own, pick(arrays, 0).ty, C => repeat::<C>(arrays, other, rounds, body))
        }
        Step::Cond(test, ref yes, ref no) => {
            with_carrier!(Form::Own, pick(arrays, 0).ty, C => branch::<C>(arrays, test, yes, no))
        }
    }
}

/// The results of a program.
pub type Results = (Slots, Slots, Slots);

/// `adjust` replaces the last input.
pub fn build(program: &Program, adjust: impl FnOnce(Column) -> Column) -> Results {
    let len = program.len;
    let column = |(&ty, seed)| with_stored_type!(ty, T => Column::new(len, ty, input::<T>(len, seed)));
    let mut inputs: Vec<Column> = program.inputs.iter().zip(0..).map(column).collect();
    let last = inputs.pop().map(adjust);
    inputs.extend(last);
    let (arrays, [second, third]) = (extended(inputs, &program.steps), program.results);
    [0, second, third].map(|back| pick(&arrays, back).result()).into()
}

pub fn outcome(values: Result<<Results as Arrays>::Values>) -> Outcome {
    let bits = |(bytes, words, floats, wide): (Array<u8>, Array<i64>, Array<f32>, Array<Int160>)| {
        let floats = floats.to_vec()?.into_iter().map(|x| if x.is_nan() { -1 } else { x.to_bits().into() });
        let limbs = wide.to_vec()?.into_iter().flat_map(Int160::to_limbs).map(i64::from);
        let bytes = bytes.to_vec()?.into_iter().map(i64::from);
        Ok(bytes.chain(words.to_vec()?).chain(floats).chain(limbs).collect())
    };
    <[_; 3]>::from(values?).into_iter().map(bits).collect()
}
