//! What finite differences cannot show: ties, kinks, arms that are not chosen, and types other than `f64`.

use accfuse::prelude::*;
use accfuse::{Arrays, Elem, custom_vjp, f16, grad, jvp, value_and_grad, vjp};
use accfuse_tests::{Subject, conform, vector};

/// Expects this gradient of a sum from both modes.
#[track_caller]
fn check(t: &Subject, x: &[f32], f: impl Fn(Acc<f32>) -> Scalar<f32>, expected: &[f32]) {
    let unit = |k: usize| tabulate(x.len(), |j| j.eq(k).cast::<f32>());
    let forward = (0..x.len()).map(|k| jvp(vector(x), unit(k), &f).1.flatten());
    t.check(forward.fold(grad(vector(x), &f), |all, one| all.concat(&one)), expected.repeat(2));
}

fn what_is_not_chosen_adds_nothing(t: &Subject) {
    check(t, &[0.0, -1.0, 4.0], |x| x.gt(0.0).select(x.sqrt(), 0.0).sum(), &[0.0, 0.0, 0.25]);
    check(
        t,
        &[0.0, f32::NAN, 4.0],
        |x| x.map(|x| cond(x.gt(0.0), || x.sqrt().recip() * 16.0, || lit(0))).sum(),
        &[0.0, 0.0, -1.0],
    );
    check(t, &[0.0, 4.0], |x| x.sqrt().compute().drop(1).sum(), &[0.0, 0.25]);
    check(t, &[-1.0, 4.0], |x| x.map(|x| x.max(0.0).sqrt()).sum(), &[0.0, 0.25]);
    check(t, &[0.0, 4.0], |x| x.sqrt().replicate(1, 0).sum_all(), &[0.0, 0.0]);
}

fn missing_rows_stay_out_of_a_product(t: &Subject) {
    let data = tabulate((40, 30), |(i, _)| i.eq(7).select::<f32>(f32::NAN, 2.0));
    let loss = |weights: Acc<f32, Dim2>| data.matmul(&weights).map(|y| y.is_nan().select(0.0, y)).sum_all();
    t.check(grad(fill((30, 20), 1.0f32), loss), [78.0; 600]);
}

fn the_first_of_equals_wins(t: &Subject) {
    check(t, &[1.0, 3.0, 3.0], |x| x.maximum(), &[0.0, 1.0, 0.0]);
    check(t, &[1.0, 3.0, 3.0], |x| x.fold1(|a, b| b.max(a)), &[0.0, 0.0, 1.0]);
    check(t, &[1.0, 3.0], |x| x.fold(3.0, |a, b| a.max(b)), &[0.0, 0.0]);
}

/// Each is smooth, and is the stable form of `ln(1 + exp(x))` or of `ln(exp(x) + exp(y))`.
fn kinks_that_cancel_give_the_true_slope(t: &Subject) {
    let rest = |x: Exp<f32>| (-x.abs()).exp().ln_1p();
    check(t, &[0.0], |x| x.map(|x| x.max(0.0) + rest(x)).sum(), &[0.5]);
    check(t, &[0.0], |x| x.map(|x| rest(x) - lit::<f32>(0).min(-x)).sum(), &[0.5]);
    check(t, &[1.0, 1.0], |x| x.zip_with(&x.reverse(), |a, b| a.max(b) + rest(a - b)).part(0), &[0.5, 0.5]);
    let root = |x: Exp<f32>| Exp::<Complex<f32>>::new(x, 2.0).sqrt();
    let slopes = |x: Acc<f32>| x.map(|x| root(x).re() - root(x).im() * 3.0).sum();
    t.check(grad(vector(&[0.0, -0.0]), slopes).map(|slope| (slope - 1.0).abs().lt(1e-5)), [true; 2]);
}

fn kinks_and_zeros(t: &Subject) {
    check(
        t,
        &[0.0],
        |x| x.map(|x| x.abs() + x.hypot(x) + x.powf(2.0) + x.powf(0.0) + lit::<f32>(0).powf(x + 1.0)).sum(),
        &[0.0],
    );
    check(t, &[f32::from_bits(1), -f32::from_bits(1)], |x| x.map(|x| x.powf(0.0)).sum(), &[0.0; 2]);
    check(t, &[0.5], |x| x.map(|x| x.powf(f32::INFINITY)).sum(), &[0.0]);
    check(t, &[2.0, 0.0, 5.0], |x| x.product(), &[0.0, 10.0, 0.0]);
    let on_the_real_axis = |x: Exp<f32>| {
        Exp::<Complex<f32>>::new(4.0, x).sqrt().im() + Exp::<Complex<f32>>::new(0.0, x).exp().im()
    };
    check(t, &[0.0], |x| x.map(on_the_real_axis).sum(), &[1.25]);
}

/// The cotangent of a product is 0 here, and its derivative is not.
fn second_derivatives_pass_through_zeros(t: &Subject) {
    let loss = |x: Acc<f32>| x.map(|x| (x * x - 4.0).max(-1.0)).map(|error| error * error).sum();
    t.check(jvp(vector(&[2.0]), vector(&[1.0]), |x| grad(x, loss)).1, [32.0]);
    t.check(grad(vector(&[2.0]), |x| grad(x, loss).sum()), [32.0]);
}

fn levels_do_not_mix(t: &Subject) {
    // d/dx (x · d/dy (x + y)) is 1, though `x` and `y` are one array.
    t.check(grad(fill((), 1.0f32), |x| &x * grad(x.clone(), |y| &x + y)), [1.0]);
    let x = vector(&[3.0f32]);
    let (first, second) = grad((x.clone(), x.clone()), |(a, b)| (&a * &a * b * &x).sum());
    t.check(first.concat(&second), [54.0, 27.0]);
}

fn complex_gradients_point_uphill(t: &Subject) {
    t.check(
        grad(vector(&[Complex::new(3.0f32, -4.0)]), |z| z.map(|z| z.norm_sqr()).sum()),
        [Complex::new(6.0, -8.0)],
    );
    let (_, pullback) = vjp(vector(&[Complex::new(1.0f32, 0.0)]), |z| z * Complex::new(2.0, 3.0));
    t.check(pullback.call(vector(&[Complex::new(1.0, 0.0)])), [Complex::new(2.0, -3.0)]);
}

fn halves_are_summed_in_singles(t: &Subject) {
    let half = f16::from_f32;
    let data = fill(5000, half(0.5));
    t.check(grad(fill((), half(2.0)), |w| (&data * w).sum()), [half(2500.0)]);
    let signs =
        |x: Exp<f16>| (-x).abs().max(0.5) * x.mul_add(x, x).copysign(x) + x.cast::<f32>().cast::<f16>();
    t.check(grad(vector(&[half(-2.0)]), |x| x.map(signs).sum()), [half(9.0)]);
    let z = vector(&[Complex::new(half(1.0), half(2.0))]);
    t.check(
        grad(z.clone(), |z| z.map(|z| (z * z).conj().im()).sum()),
        [Complex::new(half(-4.0), half(-2.0))],
    );
    t.check(jvp(z.clone(), z, |z| &z * &z).1, [Complex::new(half(-6.0), half(8.0))]);
}

#[derive(Elem, Clone, Copy, Debug, PartialEq)]
struct Sample {
    label: u32,
    position: [f32; 2],
}

#[derive(Arrays)]
struct Model<T: accfuse::Float> {
    samples: Acc<Sample>,
    scales: Vec<Scalar<T>>,
}

fn integers_pass_through_structs(t: &Subject) {
    let model = Model {
        samples: vector(&[Sample { label: 3, position: [1.0, 2.0] }]),
        scales: vec![fill((), 5.0f32), fill((), 7.0)],
    };
    let (value, gradient) = value_and_grad(model, |model| {
        model.samples.map(|s| s.position[1] * s.label.cast::<f32>()).sum() * &model.scales[0]
    });
    t.check(gradient.samples, [Sample { label: 3, position: [0.0, 15.0] }]);
    t.check(
        value.flatten().concat(&gradient.scales[0].flatten()).concat(&gradient.scales[1].flatten()),
        [30.0, 6.0, 0.0],
    );
}

fn gradients_stop_and_stand_in(t: &Subject) {
    check(t, &[3.0], |x| (&x * x.stop_gradient() + x.map(|x| x.stop_gradient() * x)).sum(), &[6.0]);
    check(t, &[2.25], |x| x.map(|x| x.round()).with_gradient_of(&(&x * &x)).sum(), &[4.5]);
    let clipped = |x: Acc<f32>| custom_vjp(x, |x| x, |_, _, cotangent| cotangent.map(|c| c.clamp(-1.0, 1.0)));
    t.check(grad(vector(&[0.25, 8.0]), |x| clipped(x).map(|x| x * x).sum()), [0.5, 1.0]);
    t.check(clipped(vector(&[2.0f32]).stop_gradient()), [2.0]);
}

conform!(long on [gpu_tiny]: what_is_not_chosen_adds_nothing, missing_rows_stay_out_of_a_product, halves_are_summed_in_singles);
conform!(long on [gpu gpu_tiny]:
    the_first_of_equals_wins,
    kinks_that_cancel_give_the_true_slope,
    kinks_and_zeros,
    second_derivatives_pass_through_zeros,
    levels_do_not_mix,
    complex_gradients_point_uphill,
    integers_pass_through_structs,
    gradients_stop_and_stand_in,
);
