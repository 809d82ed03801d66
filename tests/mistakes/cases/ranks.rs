use accfuse::prelude::*;

fn zip(matrix: Acc<f32, Dim2>, row: Acc<f32>) {
    matrix.zip(&row);
}

fn index(matrix: Acc<f32, Dim2>) {
    tabulate(3, |i| matrix.at(i));
}

fn fold_twice(xs: Acc<f32>) {
    xs.sum().sum();
}

fn folded(matrix: Acc<f32, Dim2>) {
    let _ = &matrix - matrix.maximum();
}

fn shape(xs: Acc<f32>) {
    xs.reshape([2, 3]);
}

fn main() {}
