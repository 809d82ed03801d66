//! Builds the graph of a recipe, and evaluates it.

use std::rc::Rc;

use accfuse::prelude::*;
use accfuse::{Int160, Integer, Result};
use accfuse_tests::{Sample, noise};

use super::closure::{Dynamic, Scope, Value, pick};
use super::recipe::{Combiner, Program, Step, Type};

/// The types that arrays hold: one for each size and class. Every pair of them instantiates `map`.
macro_rules! with_stored_type {
    ($ty:expr, $T:ident => $body:expr) => {
        with_stored_type!(@ $ty, $T, $body, Bool => bool, U8 | I8 => u8, U16 | I16 => i16, U32 | I32 => u32,
            U64 | I64 | Usize => i64, U96 | U128 | I160 => Int160, F32 | F64 => f32)
    };
    (@ $ty:expr, $T:ident, $body:expr, $($($Variant:ident)|* => $Stored:ty),*) => {
        match $ty {
            $($(Type::$Variant)|* => { type $T = $Stored; $body })*
        }
    };
}

/// A vector of any stored type, whose length is known to the host.
#[derive(Clone)]
pub struct Column {
    pub len: usize,
    ty: Type,
    acc: Rc<dyn std::any::Any>,
}

impl Column {
    fn new<T: Dynamic>(len: usize, ty: Type, acc: Acc<T>) -> Self {
        Self { len, ty, acc: Rc::new(acc) }
    }

    fn typed<T: Dynamic>(&self) -> &Acc<T> {
        self.acc.downcast_ref().expect("a column holds its stored type")
    }

    fn map<U: Dynamic>(&self, f: &dyn Fn(Value) -> Value) -> Acc<U> {
        with_stored_type!(self.ty, T => self.typed::<T>().map(|x| f(T::erase(x)).to::<U>()))
    }

    fn converted<U: Dynamic>(&self) -> Acc<U> {
        self.acc.downcast_ref().cloned().unwrap_or_else(|| self.map(&|x| x))
    }

    fn zip_with<U: Dynamic>(&self, other: &Column, f: &dyn Fn(Value, Value) -> Value) -> Acc<U> {
        with_stored_type!(self.ty, T => {
            self.typed::<T>().zip_with(&other.converted::<T>(), |a, b| f(T::erase(a), T::erase(b)).to::<U>())
        })
    }

    pub fn at(&self, index: Exp<usize>) -> Value {
        with_stored_type!(self.ty, T => T::erase(self.typed::<T>().at(index)))
    }

    /// A shape of rank 2 for its elements.
    pub fn grid(&self, divisor: usize) -> (usize, usize) {
        let divisors: Vec<_> = (1..=self.len).filter(|&d| self.len.is_multiple_of(d)).collect();
        let columns = if self.len == 0 { 0 } else { *pick(&divisors, divisor) };
        (self.len.checked_div(columns).unwrap_or(divisor), columns)
    }

    pub fn cell(&self, shape: (usize, usize), index: (Exp<usize>, Exp<usize>)) -> Value {
        with_stored_type!(self.ty, T => T::erase(self.typed::<T>().reshape(shape).at(index)))
    }

    pub fn total(&self) -> Value {
        Value::U32(self.converted::<u32>().sum().get())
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

type Slots = (Acc<u8>, Acc<i64>, Acc<f32>, Acc<Int160>);

fn empty<T: Dynamic>() -> Acc<T> {
    Array::from(Vec::new()).acc()
}

fn input<T: Sample>(len: usize, seed: u64) -> Acc<T> {
    let (edges, mut data) = (T::edges(), noise::<T>(len, seed));
    data.iter_mut().step_by(3).zip(edges.iter().cycle().skip(seed as usize)).for_each(|(x, edge)| *x = *edge);
    Array::from(data).acc()
}

fn fold<T: Dynamic + Integer>(rows: Acc<T, Dim2>, combiner: Combiner, seed: Option<i64>) -> Acc<T> {
    let combine = |a: Exp<T>, b: Exp<T>| match combiner {
        Combiner::Sum => a + b,
        Combiner::Xor => a ^ b,
        Combiner::Least => a.min(b),
        Combiner::Greatest => a.max(b),
        Combiner::First => a,
        Combiner::Last => b,
        Combiner::FirstNonZero => a.ne(lit::<T>(0)).select::<T>(a, b),
        // Each element is the map `x -> ±x + element`, negating if it is odd. Composing such maps
        // keeps that form, and does not commute.
        Combiner::Affine => b.test_bit(0).select::<T>(b - a, b + a),
    };
    match seed {
        Some(seed) => rows.fold(Value::I64(constant(seed)).to::<T>(), combine),
        None => rows.fold1(combine),
    }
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
            with_stored_type!(ty, T => Column::new(a.len, ty, a.map::<T>(&f)))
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
        Step::Fold { array, divisor, combiner, seed } => {
            let a = pick(arrays, array);
            let (rows, columns) = a.grid(divisor);
            let seed = seed.or((columns == 0).then_some(0));
            macro_rules! fold_as {
                ($T:ty, $ty:expr) => {
                    Column::new(rows, $ty, fold(a.converted::<$T>().reshape((rows, columns)), combiner, seed))
                };
            }
            // A float fold has more than one right result.
            match a.ty {
                Type::Bool | Type::U8 | Type::I8 => fold_as!(u8, Type::U8),
                Type::U16 | Type::I16 => fold_as!(i16, Type::I16),
                Type::U32 | Type::I32 | Type::F32 | Type::F64 => fold_as!(u32, Type::U32),
                Type::U64 | Type::I64 | Type::Usize => fold_as!(i64, Type::I64),
                Type::U96 | Type::U128 | Type::I160 => fold_as!(Int160, Type::I160),
            }
        }
    }
}

/// The results of a program.
pub struct Results([Slots; 3]);

pub fn build(program: &Program) -> Results {
    let len = program.len;
    let column = |(&ty, seed)| with_stored_type!(ty, T => Column::new(len, ty, input::<T>(len, seed)));
    let mut arrays: Vec<Column> = program.inputs.iter().zip(0..).map(column).collect();
    for next in &program.steps {
        arrays.push(step(&arrays, next));
    }
    let [second, third] = program.results;
    Results([0, second, third].map(|back| pick(&arrays, back).result()))
}

impl Results {
    /// The bits of each result, with one pattern for every NaN. If it compiles but is not to be
    /// executed, there is nothing.
    pub fn evaluate(&self, backend: &Backend, executes: bool) -> Option<Result<Vec<Vec<i64>>>> {
        let compiled = match backend.run1(|()| <(Slots, Slots, Slots)>::from(self.0.clone())) {
            Ok(compiled) => compiled,
            Err(error) => return Some(Err(error)),
        };
        let bits = |(bytes, words, floats, wide): (Array<u8>, Array<i64>, Array<f32>, Array<Int160>)| {
            let floats =
                floats.to_vec()?.into_iter().map(|x| if x.is_nan() { -1 } else { x.to_bits().into() });
            let limbs = wide.to_vec()?.into_iter().flat_map(Int160::to_limbs).map(i64::from);
            let bytes = bytes.to_vec()?.into_iter().map(i64::from);
            Ok(bytes.chain(words.to_vec()?).chain(floats).chain(limbs).collect())
        };
        executes.then(|| <[_; 3]>::from(compiled.call(())?).into_iter().map(bits).collect())
    }
}
