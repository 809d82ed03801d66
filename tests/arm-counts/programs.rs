//! The programs that are counted, each with the most instructions that an element may take.

use accfuse::prelude::*;
use accfuse::{Bn254Fr, Dim, Elem, Field, Float, Mersenne31, Stark252};

use crate::LEN;

/// Compiles a program, and gives what calls it.
type Prepare = fn(&Backend) -> Box<dyn Fn()>;

pub const ALL: &[(&str, f64, Prepare)] = &[
    ("saxpy, `f32`", 2.0, |cpu| binary(cpu, reals::<f32>(), |x, y| x * 2.5 + y)),
    ("A product of 64² `f32`s", 44.0, |cpu| {
        unary(cpu, reals::<f32>(), |x| x.reshape((64, 64)).matmul(&x.reshape((64, 64))))
    }),
    ("`exp`, `f32`", 10.0, |cpu| unary(cpu, reals::<f32>(), |x| x.map(|x| x.exp()))),
    ("`ln`, `f32`", 12.0, |cpu| unary(cpu, reals::<f32>(), |x| x.map(|x| x.ln()))),
    ("`sin`, `f32`", 19.0, |cpu| unary(cpu, reals::<f32>(), |x| x.map(|x| x.sin()))),
    ("`sin`, `f64`", 54.0, |cpu| unary(cpu, reals::<f64>(), |x| x.map(|x| x.sin()))),
    ("`tanh`, `f32`", 10.0, |cpu| unary(cpu, reals::<f32>(), |x| x.map(|x| x.tanh()))),
    ("`powf`, `f32`", 33.0, |cpu| binary(cpu, reals::<f32>(), |x, y| x.powf(y))),
    ("`argmax`, `f32`", 5.5, |cpu| unary(cpu, reals::<f32>(), |x| x.argmax())),
    ("A running sum, `f32`", 7.5, |cpu| unary(cpu, reals::<f32>(), |x| x.scanl1(|a, b| a + b))),
    ("`pow_mod`, `u32`", 275.0, |cpu| {
        unary(cpu, (0..LEN as u32).collect(), |x| x.map(|x| x.pow_mod(x, 1_000_000_007)))
    }),
    ("Two products, `BabyBear`", 8.5, products::<BabyBear>),
    ("Two products, `Mersenne31`", 7.5, products::<Mersenne31>),
    ("Two products, `Goldilocks`", 37.0, products::<Goldilocks>),
    ("Two products, `Bn254Fr`", 680.0, products::<Bn254Fr>),
    ("`fft`, `BabyBear`", 40.0, |cpu| unary(cpu, residues::<BabyBear>(), |x| x.fft())),
    ("`fft`, `Goldilocks`", 120.0, |cpu| unary(cpu, residues::<Goldilocks>(), |x| x.fft())),
    ("`fft`, `Stark252`", 1600.0, |cpu| unary(cpu, residues::<Stark252>(), |x| x.fft())),
    ("`fft`, `Bn254Fr`", 2300.0, |cpu| unary(cpu, residues::<Bn254Fr>(), |x| x.fft())),
    ("`fft`, `Complex<f32>`", 44.0, |cpu| {
        unary(cpu, reals::<f32>().into_iter().map(|x| Complex::new(x, 1.0)).collect(), |x| x.fft())
    }),
];

fn reals<T: Float + From<f32>>() -> Vec<T> {
    (0..LEN).map(|k| T::from((k * 7919 % 1000 + 1) as f32 / 100.0)).collect()
}

fn residues<F: Field>() -> Vec<F> {
    std::iter::successors(Some(F::ONE), |&x| Some(x * x + F::ONE)).take(LEN).collect()
}

fn products<F: Field>(cpu: &Backend) -> Box<dyn Fn()> {
    binary(cpu, residues::<F>(), |x, y| (x * y + x) * y)
}

fn unary<T: Elem, U: Elem, D: Dim>(cpu: &Backend, x: Vec<T>, f: fn(Acc<T>) -> Acc<U, D>) -> Box<dyn Fn()> {
    let (program, x) = (cpu.run1(f).unwrap(), Array::from(x));
    Box::new(move || drop(program.call(&x).unwrap()))
}

fn binary<T: Elem>(cpu: &Backend, x: Vec<T>, f: fn(T::Exp, T::Exp) -> T::Exp) -> Box<dyn Fn()> {
    let (program, x) = (cpu.run1(|(x, y): (Acc<T>, Acc<T>)| x.zip_with(&y, f)).unwrap(), Array::from(x));
    Box::new(move || drop(program.call((&x, &x)).unwrap()))
}
