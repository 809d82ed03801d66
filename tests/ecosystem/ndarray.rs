//! Conversions to and from `ndarray`, whose own iteration gives the expected order.

use accfuse::{Dim3, Dim4, Dim5, Dim6, ErrorKind, prelude::*};
use accfuse_tests::{Subject, conform};
use ndarray::{
    Array2, Array3, ArrayD, ArrayView2, ArrayViewD, ArrayViewMut2, Axis, ShapeBuilder, Slice, array, s,
};
use rand::RngExt;

use crate::support::{assert_fails, rng};

fn numbered(shape: (usize, usize, usize)) -> Array3<u32> {
    Array3::from_shape_vec(shape, (0..).take(shape.0 * shape.1 * shape.2).collect()).unwrap()
}

#[test]
fn any_strides_give_row_major_order() {
    let mut rng = rng();
    for _ in 0..500 {
        let mut source = numbered(rng.random::<[u8; 3]>().map(|extent| 1 + usize::from(extent % 5)).into());
        for axis in (0..3).map(Axis) {
            let len = source.len_of(axis) as i32;
            let (start, step) = (rng.random_range(0..=len / 2), [1, 1, 1, -1, 2, -2][rng.random_range(0..6)]);
            source.slice_axis_inplace(axis, Slice::from(start..rng.random_range(start..=len)).step_by(step));
        }
        source.swap_axes(rng.random_range(0..3), rng.random_range(0..3));
        let expected = (source.dim(), Vec::from_iter(source.iter().copied()));
        let arrays: [Array<u32, Dim3>; 5] = [
            source.view().try_into().unwrap(),
            source.view().into_dyn().try_into().unwrap(),
            (&source).try_into().unwrap(),
            source.clone().into_dyn().try_into().unwrap(),
            source.into(),
        ];
        for array in arrays {
            assert_eq!((array.shape(), array.to_vec().unwrap()), expected);
        }
    }
}

#[test]
fn broadcast_and_column_major_arrays_are_copied_in_order() {
    let row = array![1, 2];
    let repeated = Array::try_from(row.broadcast((3, 2)).unwrap()).unwrap();
    assert_eq!(repeated.to_vec().unwrap(), [1, 2, 1, 2, 1, 2]);
    let by_columns = Array2::from_shape_vec((2, 3).f(), vec![1, 4, 2, 5, 3, 6]).unwrap();
    assert_eq!(Array::from(by_columns).to_vec().unwrap(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_broadcast_too_large_for_memory_is_an_error() {
    let one = array![1u64];
    assert_fails(
        Array::try_from(one.broadcast((1 << 31, 1 << 31)).unwrap()),
        ErrorKind::OutOfMemory,
        "allocate",
    );
}

#[test]
fn standard_layout_keeps_its_memory() {
    let source = numbered((2, 3, 4));
    let start = source.as_ptr();
    assert_eq!(Array::from(source).as_slice().unwrap().as_ptr(), start);

    let source = numbered((2, 3, 4)).into_dyn();
    let start = source.as_ptr();
    assert_eq!(Array::<u32, Dim3>::try_from(source).unwrap().as_slice().unwrap().as_ptr(), start);

    let source = numbered((3, 1, 2));
    let start = source.as_ptr();
    let middle = Array::from(source.slice_move(s![1..2, .., ..]));
    assert_eq!((middle.as_slice().unwrap().as_ptr(), middle.to_vec().unwrap()), (start, vec![2, 3]));
}

#[test]
fn views_lend_the_memory_and_no_clone_sees_a_write() {
    let mut array = Array::from(array![[1, 2], [3, 4]]);
    let start = array.as_slice().unwrap().as_ptr();
    assert_eq!(ArrayView2::try_from(&array).unwrap().as_ptr(), start);
    assert_eq!(ArrayViewD::try_from(&array).unwrap().as_ptr(), start);
    assert_eq!(ArrayViewMut2::try_from(&mut array).unwrap().as_ptr(), start);

    let before = array.clone();
    ArrayViewMut2::try_from(&mut array).unwrap().column_mut(1).fill(0);
    assert_eq!(Array2::try_from(array).unwrap(), array![[1, 0], [3, 0]]);
    assert_eq!(Array2::try_from(before).unwrap(), array![[1, 2], [3, 4]]);
}

#[test]
fn every_rank_goes_there_and_back() {
    macro_rules! check {
        ($($D:ty: $shape:expr;)*) => {$(
            let mut counter = 0u8..;
            let source = ndarray::Array::from_shape_simple_fn($shape, || (counter.next().unwrap(), 0.5f32));
            let array: Array<_, $D> = source.clone().into();
            assert_eq!(array.shape(), $shape);
            assert_eq!(ArrayD::try_from(array.clone()).unwrap(), source.clone().into_dyn());
            assert_eq!(source, ndarray::Array::try_from(array).unwrap());
        )*};
    }
    check! {
        Dim0: ();
        Dim1: 3;
        Dim2: (2, 3);
        Dim2: (0, isize::MAX as usize);
        Dim3: (2, 0, 3);
        Dim4: (2, 1, 3, 2);
        Dim5: (1, 2, 3, 1, 2);
        Dim6: (2, 1, 2, 3, 1, 2);
    }
}

#[test]
fn another_dynamic_rank_is_an_error() {
    let (cube, phrase) = (numbered((1, 2, 3)).into_dyn(), "has rank 3, but rank 2");
    assert_fails(Array::<u32, Dim2>::try_from(cube.view()), ErrorKind::ShapeMismatch, phrase);
    assert_fails(Array::<u32, Dim2>::try_from(cube), ErrorKind::ShapeMismatch, phrase);
}

fn a_product_is_that_of_ndarray(subject: &Subject) {
    let matrix = numbered((1, 4, 3)).remove_axis(Axis(0));
    let flipped = matrix.slice(s![..;-1, ..]).reversed_axes();
    let (a, b) = (Array::try_from(&matrix).unwrap(), Array::try_from(flipped).unwrap());
    let Some(product) = subject.run(a.acc().matmul(&b.acc())) else { return };
    let view = ArrayView2::try_from(&product).unwrap();
    assert_eq!(view, matrix.dot(&flipped));
    assert_eq!(view.as_ptr(), product.as_slice().unwrap().as_ptr());
}

conform!(a_product_is_that_of_ndarray);
