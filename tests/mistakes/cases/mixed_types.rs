use accfuse::prelude::*;

fn elements(xs: Acc<f32>, ns: Acc<u32>) {
    xs.zip_with(&ns, |x, n| x * n);
}

fn literal(xs: Acc<f32>) {
    xs.map(|x| x * 2);
}

fn literal_on_the_left(xs: Acc<f32>) {
    xs.map(|x| 2 * x);
}

fn literal_beside_an_array(xs: Acc<f32>) {
    let _ = &xs * 2;
    let _ = 2 * &xs;
}

fn base_field(xs: Acc<accfuse::BabyBear4>, ys: Acc<BabyBear>) {
    xs.zip_with(&ys, |x, y| x * y);
}

fn arrays(xs: Acc<f32>, ys: Acc<f64>) {
    let _ = xs + ys;
}

fn index(xs: Acc<f32>, ns: Acc<i32>) {
    ns.map(|n| xs.at(n));
}

fn main() {}
