use accfuse::prelude::*;

fn branch(xs: Acc<i32>) {
    xs.map(|x| if x.lt(0) { -x } else { x });
}

fn both(xs: Acc<i32>) {
    xs.map(|x| x.gt(0) && x.lt(9));
}

fn main() {}
