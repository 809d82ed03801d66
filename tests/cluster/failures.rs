//! What goes wrong on one process is an error on all, and never a hang.

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::Line;

use crate::{numbers, on_all, sharded};

#[test]
fn a_fault_on_one_process_is_the_same_error_on_all() {
    on_all(|cluster| {
        let (x, line) = (sharded(&cluster, 90, &Vec::from_iter((0..90).rev())), Line::default());
        let divide = cluster.backend().run1(|x: Acc<u32>| x.map(|v| line.mark(7 / v)).sum()).unwrap();
        line.expect(&divide.call(&x).unwrap_err(), ErrorKind::DivideByZero, &["divide 7 by zero"]);
        let shift =
            cluster.backend().run1(|x: Acc<u32>| tabulate(x.len(), |i| line.mark(x.at(i + 1)))).unwrap();
        line.expect(&shift.call(&x).unwrap_err(), ErrorKind::OutOfBounds, &["index 90", "extent is 90"]);
        let gather = cluster.backend().run1(|x: Acc<u32>| line.mark(x.gather(&(&x + 3)))).unwrap();
        line.expect(&gather.call(&x).unwrap_err(), ErrorKind::OutOfBounds, &["index 92", "extent is 90"]);
        assert_eq!(divide.call(&[1, 7]).unwrap().value().unwrap(), 8);
    });
}

#[test]
fn processes_that_disagree_are_told_so() {
    on_all(|cluster| {
        if cluster.processes() == 1 {
            return;
        }
        let (own, refusal) = (cluster.process(), |error: accfuse::Error, phrase: &str| {
            assert!(error.to_string().contains(phrase), "{error}")
        });
        let sum = cluster.backend().run1(|x: Acc<u32>| x.sum()).unwrap();
        refusal(sum.call(&[own as u32; 4]).unwrap_err(), "`Cluster::join`");
        refusal(cluster.backend().run(Array::from(vec![own]).acc().sum()).unwrap_err(), "`Cluster::join`");
        refusal(
            cluster.backend().run1(|x: Acc<usize>| x.map(|v| v + own)).unwrap_err(),
            "both compiling a program",
        );
        refusal(
            cluster.join(Array::from_shape_vec((0, own), vec![0u8; 0]).unwrap()).unwrap_err(),
            "[0, 0] and [0, 1]",
        );
        let x = sharded(&cluster, 9, &numbers(9));
        let other = sharded(&cluster, 9, &[1u32; 9]);
        let either = if own == 0 { &x } else { &other };
        refusal(sum.call(either).unwrap_err(), "both calling a program");
        refusal(either.to_vec().unwrap_err(), "both reading a sharded array");
        let error = if own == 0 { x.to_vec().unwrap_err() } else { sum.call(&x).unwrap_err() };
        refusal(error, "process 0 is reading a sharded array, but process 1 is calling a program");
        assert_eq!(x.to_vec().unwrap(), numbers(9));
        if own > 0 {
            (0..2).for_each(|_| refusal(sum.call(&x).unwrap_err(), "process 0 has left the job"));
        }
    });
}

#[test]
fn a_search_for_an_index_that_runs_off_its_array_ends() {
    on_all(|cluster| {
        let (x, line) = (sharded(&cluster, 4, &[1u32, 2, 3, 4]), Line::default());
        let search = cluster.backend().run1(|(x, y): (Acc<u32>, Acc<u32>)| {
            tabulate(x.len(), |i| y.at(while_loop(i, |j| line.mark(x.at(j)).ne(5), |j| j + 1)))
        });
        line.expect(&search.unwrap().call((&x, &x)).unwrap_err(), ErrorKind::OutOfBounds, &["extent is 4"]);
    });
}
