use accfuse::prelude::*;

type Scale = Compiled<(Scalar<f32>, Acc<f32>), Acc<f32>>;

fn too_few(scale: Scale, xs: Array<f32>) {
    scale.call(&xs);
}

fn element_type(scale: Scale, xs: Array<f64>) {
    scale.call((2.0, &xs));
}

fn rank(scale: Scale, matrix: Array<f32, Dim2>) {
    scale.call((2.0, &matrix));
}

fn data_for_a_graph(backend: Backend, xs: Array<f32>) {
    backend.run(xs);
}

fn main() {}
