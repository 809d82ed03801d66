use accfuse::prelude::*;

fn elements(xs: Acc<f32>, ns: Acc<u32>) {
    xs.zip_with(&ns, |x, n| x * n);
}

fn literal(xs: Acc<f32>) {
    xs.map(|x| x * 2);
}

fn arrays(xs: Acc<f32>, ys: Acc<f64>) {
    let _ = xs + ys;
}

fn index(xs: Acc<f32>, ns: Acc<u32>) {
    ns.map(|n| xs.at(n));
}

fn main() {}
