use accfuse::prelude::*;

fn equal(xs: Acc<u32>) {
    xs.map(|x| x == 0);
}

fn less(xs: Acc<u32>) {
    xs.zip_with(&xs, |x, y| x < y);
}

fn main() {}
