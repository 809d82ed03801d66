//! The scalar operations, and the branches and loops of closures.

use accfuse::prelude::*;

use crate::differences::differentiable;

type Number = Exp<Complex<f64>>;

/// Each element with the one after it in its row.
fn pairs(x: &Acc<f64, Dim2>) -> Acc<(f64, f64), Dim2> {
    x.zip(&x.roll(-1))
}

differentiable! {
    arithmetic: |x| pairs(&x).map(|(a, b)| [a + b, a - b, a * b, a / b, -a, a.mul_add(b, a), (a * 7.0) % b, a.recip(), a.fract()]).unpack();
    choices: |x| pairs(&x).map(|(a, b)| [a.min(b), a.max(b), (a - b).abs(), a.clamp(0.3, b + 0.3), a.copysign(a - b), a.lt(b).select(a * a, b), a * (a - b).signum()]).unpack();
    steps: |x| x.map(|a| [(a * 9.0).floor() * a, (a * 9.0).round() * a, (a * 9.0).cast::<i32>().cast::<f64>() * a, (a * 5.0).rem_euclid(a + 0.1)]).unpack();
    exponentials: |x| x.map(|a| [a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.log2(), a.log10(), a.ln_1p(), a.sqrt(), a.cbrt(), a.erf(), a.erfc()]).unpack();
    angles: |x| x.map(|a| [a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan(), a.to_degrees() * 0.01]).unpack();
    hyperbolic: |x| x.map(|a| [a.sinh(), a.cosh(), a.tanh(), a.asinh(), (a + 1.0).acosh(), a.atanh()]).unpack();
    of_two: |x| pairs(&x).map(|(a, b)| [a.powf(b), a.hypot(-b), a.atan2(-b), a.log(b + 1.0)]).unpack();
    powers: |x| x.imap(|(_, j), a| [a.powi(3), (a + 1.0).powi(-2), (a - 2.0).powi(j.cast::<i32>() - 2), a.pow(5)]).unpack();
    powers_by_a_loop: |x| x.imap(|(i, j), a| a.pow((i + j).cast::<u32>()));
    complex: |x| pairs(&x).map(|(a, b)| {
        let (z, w) = (Number::new(a - 0.5, b - 0.5), Number::new(b + 1.0, a));
        [z * w, z / w, z.conj(), w.sqrt(), (z - 1.0).sqrt(), z.exp(), w.ln(), Number::from_polar(a, b), w.pow(3)].map(|z| z.re() + z.im() * 0.7 + z.norm())
    }).unpack();
    branches: |x| pairs(&x).map(|(a, b)| cond(a.lt(b), || cond(a.gt(0.4), || a.ln(), || a * b), || (a - b).sqrt()));
    guarded_reads: |x| x.imap(|(i, j), a| cond(j.gt(1), || x.at((i, j - 2)).max(a) * x.at((i, j - 1)), || a * a));
    short_loop: |x| pairs(&x).map(|(a, b)| fold_range(0, 4, a, |y, k| (y * b).sin() + k.cast::<f64>()));
    long_loop: |x| pairs(&x).map(|(a, b)| fold_range(0, 20, (a, b), |(p, q), _| (p + q * 0.1, q - p.sin() * 0.1 * b)).0);
    summing_loop in [(2, 1), (0, 3), (2, 0)]: |x| x.imap(|(i, _), a| fold_range(0, x.extents().1.get(), a, |sum, k| sum + (x.at((i, k)) * a).sin()));
    triangular_loop: |x| x.imap(|(i, j), a| fold_range(0, j, a, |sum, k| cond(k.ne(1), || sum - x.at((i, k)) * x.at((i, j - k)), || sum)));
    nested_loops: |x| x.map(|a| {
        let (rows, columns) = x.extents();
        fold_range(0, rows.get(), a, |sum, i| fold_range(0, columns.get(), sum, |sum, j| sum + (x.at((i, j)) - a).cos()))
    });
    horner in [(2, 1)]: |x| x.imap(|(i, _), a| fold_range(0, x.extents().1.get(), lit::<f64>(0), |sum, k| sum * a + x.at((i, k))));
    loop_in_a_recurrence: |x| x.map(|a| fold_range(0, x.extents().0.get(), a, |y, i| fold_range(0, x.extents().1.get(), y, |y, j| (y * x.at((i, j))).cos())));
    loops_in_a_row: |x| x.imap(|(_, j), a| (0..3).fold(a, |y, _| fold_range(0, j, y, |y, _| (y + a).sin())));
    loop_to_a_tolerance: |x| x.map(|a| while_loop(a + 1.0, |y| (y * y - a).abs().gt(1e-13), |y| (y + a / y) * 0.5));
    loop_that_is_not_chosen: |x| x.map(|a| {
        // It would never end for the others.
        let doubled = while_loop(a - 0.5, |y| y.lt(1.0), |y| y * 2.0);
        a.gt(0.5).select(doubled, a * a)
    });
    nested_arrays: |x| x.imap(|(i, _), a| x.part((i, ..)).map(|b| (a - b).exp()).sum().get());
}
