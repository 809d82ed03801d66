//! RustFFT, with the rows of a batch shared among threads.

use std::sync::{Arc, Mutex};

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
    // Each thread of a pool has its scratch space and a spectrum, which it keeps from call to call.
    let zeros = |len| vec![Complex::new(T::zero(), T::zero()); len];
    let buffers = (0..rayon::current_num_threads()).map(|_| Mutex::new((zeros(scratch_len), zeros(len))));
    let buffers = Arc::new(Vec::from_iter(buffers));
    let step = move |values: &mut Vec<Complex<T>>| {
        values.par_chunks_mut(len).zip(other.par_chunks(len)).for_each(|(x, y)| {
            let own = &buffers[rayon::current_thread_index().expect("it runs in a pool")];
            let (scratch, spectrum) = &mut *own.lock().expect("no peer panics");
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
