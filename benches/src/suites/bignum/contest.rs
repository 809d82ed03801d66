//! Makes a row of an operation. Only a peer's loop is compiled for each one.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use accfuse::{Acc, Array, Backend, Elem, Exp, Integer, Prim, Traced};
use bytemuck::Pod;

use super::operands::full_length;
use crate::isa::for_this_cpu;
use crate::suites::host;
use crate::timing::timer;
use crate::{Contest, Result, Row, check_elements};

const LEN: usize = 1_000_000;

/// An element, and how the peer holds it in as many bytes.
pub trait Shared: Elem {
    type Peer: Pod + PartialEq + Debug + Send + Sync;

    fn to_peer(self) -> Self::Peer;
}

/// A type that has rows.
pub trait Wide: Shared + Integer {
    const NAME: &str;
    const PEER: &str;
}

macro_rules! shared {
    ($($T:ty: $Peer:ty),*) => {$(
        impl $crate::suites::bignum::contest::Shared for $T {
            type Peer = $Peer;

            fn to_peer(self) -> $Peer {
                bytemuck::cast(self)
            }
        }
    )*};
}
shared!(bool: u8, u32: u32, i64: i64);

macro_rules! wide {
    ($($T:ident: $Peer:ident $library:literal),*) => {$(
        contest::shared!($T: $Peer);

        impl contest::Wide for $T {
            const NAME: &str = stringify!($T);
            const PEER: &str = $library;
        }
    )*};
}
pub(super) use {shared, wide};

impl<T: Shared> Shared for (T, T) {
    type Peer = [T::Peer; 2];

    fn to_peer(self) -> Self::Peer {
        [self.0.to_peer(), self.1.to_peer()]
    }
}

/// The very memory that we read. The system's allocator aligns it enough for a `u128`.
fn lent<T: Shared + Prim + Pod>(input: &Array<T>) -> &[T::Peer] {
    bytemuck::cast_slice(host(input))
}

type Unary<A, R> = fn(&[<A as Shared>::Peer], &mut [<R as Shared>::Peer]);
type Binary<A, B, R> = fn(&[<A as Shared>::Peer], &[<B as Shared>::Peer], &mut [<R as Shared>::Peer]);

/// A function of one array.
pub fn unary<T: Wide, R: Traced<Elem: Shared> + 'static>(
    case: &str,
    ours: fn(Exp<T>) -> R,
    peer: Unary<T, R::Elem>,
) -> Row {
    row::<T>(case, size_of::<T>() + size_of::<R::Elem>(), move |backend, n| {
        let (program, xs) = (backend.run1(|xs: Acc<T>| xs.map(ours))?, full_length::<T>(n, 1));
        let shared = xs.clone();
        checked(size_of::<T>(), move || program.call(&xs), move |part, out| peer(&lent(&shared)[part], out))
    })
}

/// A function that captures its first operand, and takes the second as its argument.
pub fn binary<T: Wide, B: Shared + Integer, R: Traced<Elem: Shared> + 'static>(
    case: &str,
    second: fn(usize, u64) -> Array<B>,
    ours: fn(Exp<T>, Exp<B>) -> R,
    peer: Binary<T, B, R::Elem>,
) -> Row {
    row::<T>(case, size_of::<T>() + size_of::<B>() + size_of::<R::Elem>(), move |backend, n| {
        let (xs, ys) = (full_length::<T>(n, 1), second(n, 2));
        let program = backend.run1(|ys: Acc<B>| xs.acc().zip_with(&ys, ours))?;
        let shared = (xs.clone(), ys.clone());
        checked(
            size_of::<T>(),
            move || program.call(&ys),
            move |part, out| peer(&lent(&shared.0)[part.clone()], &lent(&shared.1)[part], out),
        )
    })
}

fn row<T: Wide>(
    case: &str,
    element_bytes: usize,
    setup: impl Fn(&Backend, usize) -> Result<Contest> + 'static,
) -> Row {
    let (group, peer, bytes) = (T::NAME, T::PEER, LEN * element_bytes);
    Row { group, case: case.into(), peer, elements: LEN, bytes, goal: None, setup: Box::new(setup) }
}

fn checked<R: Shared>(
    input_bytes: usize,
    call: impl Fn() -> accfuse::Result<Array<R>> + 'static,
    peer: impl Fn(Range<usize>, &mut [R::Peer]) + Send + Sync + 'static,
) -> Result<Contest> {
    let result = Vec::from_iter(call()?.to_vec()?.into_iter().map(R::to_peer));
    let ours = timer(move || Ok(call()?.wait()?));
    let judge = |out: &[R::Peer]| check_elements(&result, out, |a, b| a == b);
    Ok(Contest { ours, peers: Contest::peers_by_parts(result.len(), input_bytes, Arc::new(peer), &judge)? })
}

for_this_cpu! {
    pub fn map<A: Copy, R: Copy>(xs: &[A], out: &mut [R], f: impl Fn(A) -> R) {
        for (result, &x) in out.iter_mut().zip(xs) {
            *result = f(x);
        }
    }

    pub fn zip_with<A: Copy, B: Copy, R: Copy>(xs: &[A], ys: &[B], out: &mut [R], f: impl Fn(A, B) -> R) {
        for ((result, &x), &y) in out.iter_mut().zip(xs).zip(ys) {
            *result = f(x, y);
        }
    }
}
