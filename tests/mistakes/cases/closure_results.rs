use accfuse::prelude::*;

fn plain_value(xs: Acc<f32>) {
    xs.map(|_| 1.0f32);
}

fn array(xs: Acc<f32>) {
    xs.map(|_| xs.sum());
}

fn no_element() {
    fill(3, "text");
}

fn main() {}
