//! RustFFT, with the rows of a batch shared among threads.

use std::sync::Arc;

use accfuse::Complex;
use num_traits::Float;
use rayon::prelude::*;
use rustfft::{FftNum, FftPlanner};

use super::{Job, on_pools};
use crate::Result;
use crate::isa::for_this_cpu;
use crate::timing::Timer;

/// The peer on one thread and on all.
pub fn peers<T: FftNum + Float>(
    job: Job,
    len: usize,
    input: &[Complex<T>],
    expected: &[Complex<T>],
) -> Result<Vec<(&'static str, Timer)>> {
    let mut planner = FftPlanner::new();
    let (forward, inverse, other) =
        (planner.plan_fft_forward(len), planner.plan_fft_inverse(len), Arc::new(input.to_vec()));
    let (scratch_len, scale) = (
        forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len()),
        T::from(len).map(T::recip),
    );
    let step = move |values: &mut Vec<Complex<T>>| {
        let buffers = || (vec![Complex::new(T::zero(), T::zero()); scratch_len], other[..len].to_vec());
        let rows = values.par_chunks_mut(len).zip(other.par_chunks(len));
        // Long runs of rows, since each run has buffers of its own.
        let run = rows.len().div_ceil(2 * rayon::current_num_threads());
        rows.with_min_len(run).for_each_init(buffers, |(scratch, spectrum), (x, y)| {
            forward.process_with_scratch(x, scratch);
            if job == Job::Convolution {
                spectrum.copy_from_slice(y);
                forward.process_with_scratch(spectrum, scratch);
                multiply(x, spectrum, scale.expect("a length is a float"));
                inverse.process_with_scratch(x, scratch);
            }
        });
    };
    let judge = |values: &Vec<Complex<T>>| {
        let size = |z: Complex<T>| z.norm_sqr().to_f64().unwrap_or(f64::NAN);
        let error = values.iter().zip(expected).map(|(&a, &b)| size(a - b)).sum::<f64>()
            / values.iter().copied().map(size).sum::<f64>();
        let bound = 4.0 * T::epsilon().to_f64().unwrap_or(0.0) * (len as f64).log2();
        if error.sqrt() <= bound {
            Ok(())
        } else {
            Err(format!("the sides differ by {:e} of their size", error.sqrt()).into())
        }
    };
    on_pools(["1 thread", "rayon"], &input.to_vec(), step, &judge)
}

for_this_cpu! {
    fn multiply<T: Float>(x: &mut [Complex<T>], y: &[Complex<T>], scale: T) {
        x.iter_mut().zip(y).for_each(|(x, &y)| *x = *x * y * scale);
    }
}
