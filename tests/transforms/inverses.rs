//! Batch inversion, against the inverse of each element.

use accfuse::Field;
use accfuse::prelude::*;
use accfuse_tests::{Subject, conform};

use crate::fields::elements;

conform!(batch_inversion);

fn check_inverses<F: Field>(t: &Subject, len: usize) {
    let mut x = elements::<F>(len);
    x.iter_mut().step_by(7).for_each(|x| *x = F::ZERO);
    t.check(Array::from(x.clone()).acc().batch_inv(), x.iter().map(|x| x.inv()));
}

fn batch_inversion(t: &Subject) {
    for len in [0, 1, 2, 1100] {
        check_inverses::<BabyBear>(t, len);
    }
    check_inverses::<accfuse::Goldilocks2>(t, 70);
}
