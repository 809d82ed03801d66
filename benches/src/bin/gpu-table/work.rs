//! Our side of a row, with its types erased.

use accfuse::{Array, Dim, Prim};
use accfuse_benches::{Result, check_elements};
use bytemuck::NoUninit;

/// Of the root mean square of the expected floats. A wrong term of a transform is far above it.
const TOLERANCE: f64 = 1e-4;

/// How two results are compared.
#[derive(Clone, Copy)]
pub enum Agreement {
    /// Bit for bit.
    Exact,
    /// As `f32`s, each within [`TOLERANCE`].
    Rounded,
}

impl Agreement {
    pub fn check(self, ours: &[u8], expected: &[u8]) -> Result<()> {
        match self {
            Self::Exact => check_elements(ours, expected, |a, b| a == b),
            Self::Rounded => {
                let [ours, expected] = [ours, expected].map(bytemuck::pod_collect_to_vec::<u8, f32>);
                let squares: f64 = expected.iter().map(|&x| f64::from(x).powi(2)).sum();
                let bound = TOLERANCE * (squares / expected.len() as f64).sqrt();
                check_elements(&ours, &expected, |a, b| bound.is_finite() && f64::from(a - b).abs() <= bound)
            }
        }
    }
}

/// A compiled program with its inputs on the device.
pub struct Work {
    /// Makes a call, and waits for it if told to.
    pub call: Box<dyn Fn(bool) -> Result<()>>,
    pub result: Vec<u8>,
    /// What the peer's program is sent.
    pub inputs: Vec<Vec<u8>>,
    /// Computes the result in plain Rust.
    pub native: Box<dyn FnOnce() -> Vec<u8>>,
    pub agreement: Agreement,
}

impl Work {
    /// The first call, made here, also moves the inputs to the device.
    pub fn new<T: Prim, D: Dim>(
        inputs: Vec<Vec<u8>>,
        call: impl Fn() -> accfuse::Result<Array<T, D>> + 'static,
        native: impl FnOnce() -> Vec<T> + 'static,
    ) -> Result<Self> {
        let result = bytes(call()?.as_slice()?);
        let call = move |waits| Ok(call().and_then(|result| if waits { result.wait() } else { Ok(()) })?);
        let native = Box::new(move || bytes(&native()));
        Ok(Self { call: Box::new(call), result, inputs, native, agreement: Agreement::Exact })
    }

    pub fn rounded(self) -> Self {
        Self { agreement: Agreement::Rounded, ..self }
    }
}

pub fn bytes<T: NoUninit>(elements: &[T]) -> Vec<u8> {
    bytemuck::cast_slice(elements).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let agrees = |how: Agreement, ours: &[f32], expected: &[f32]| {
            how.check(&bytes(ours), &bytes(expected)).is_ok()
        };
        assert!(agrees(Agreement::Rounded, &[100.001, 0.001], &[100.0, 0.0]));
        assert!(!agrees(Agreement::Exact, &[100.001, 0.0], &[100.0, 0.0]));
        for wrong in [&[100.0, 0.1][..], &[100.0, f32::NAN], &[100.0, f32::INFINITY], &[100.0]] {
            assert!(!agrees(Agreement::Rounded, wrong, &[100.0, 0.0]), "{wrong:?}");
            assert!(!agrees(Agreement::Rounded, &[100.0, 0.0], wrong), "{wrong:?}");
        }
    }
}
