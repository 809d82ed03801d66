//! Lists of arrays, borrowed matrices, and results that give up their elements.

use accfuse::prelude::*;
use accfuse::{ErrorKind, View, array_for};
use accfuse_tests::{Subject, conform};

use crate::support::small;

conform!(lists, borrowed_matrices, rows_and_vectors);

fn lists(t: &Subject) {
    let pair = t.compile(|[a, b]: [Acc<i32>; 2]| vec![&a + &b, &a - &b, a]);
    let steps = |list: Vec<Acc<i32>>| array_for(0, 3, list, |list, _| vec![&list[1] + 1, &list[0] * 2]);
    let list = t.backend.run1_with_lengths(&[2], steps).unwrap();
    if t.executes() {
        let elements =
            |arrays: Vec<Array<i32>>| Vec::from_iter(arrays.iter().map(|array| array.to_vec().unwrap()));
        let (a, b) = (Array::from(vec![5, 7]), Array::from(vec![1, 2]));
        assert_eq!(elements(pair.call([&a, &b]).unwrap()), [[6, 9], [4, 5], [5, 7]]);
        assert_eq!(elements(list.call(vec![a.clone(), b]).unwrap()), [[5, 7], [22, 30]]);
        assert_eq!(list.call(vec![a]).unwrap_err().kind(), ErrorKind::ShapeMismatch);
    }
}

fn borrowed_matrices(t: &Subject) {
    let program = t.compile(|x: Acc<i32, Dim2>| x.set((0, 0), 10).sum());
    let elements = [1, 2, 3, 4, 5, 6];
    assert!(View::new((2, 2), &elements).is_err());
    if t.executes() {
        assert_eq!(program.call(View::new((2, 3), &elements).unwrap()).unwrap().to_vec().unwrap(), [15, 15]);
        assert_eq!(std::hint::black_box(&elements)[0], 1);
    }
}

fn rows_and_vectors(t: &Subject) {
    let (x, rows) = small((5, 301));
    let Some(result) = t.run(x.map(|x| (x.cast::<u8>(), x))) else { return };
    let pairs = |row: &[i32]| Vec::from_iter(row.iter().map(|&x| (x as u8, x)));
    for i in [0, 3, 4] {
        assert_eq!(result.row(i).unwrap().to_vec().unwrap(), pairs(&rows[i]));
    }
    assert_eq!(result.row(5).unwrap_err().kind(), ErrorKind::OutOfBounds);
    assert_eq!(result.into_vec().unwrap(), pairs(&rows.concat()));
}
