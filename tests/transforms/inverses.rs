//! Batch inversion, against the inverse of each element.

use accfuse::Field;
use accfuse::prelude::*;
use accfuse_tests::{Subject, conform};

use crate::fields::elements;

conform!(batch_inversion);
conform!(long on [gpu gpu_tiny]: wide_fields_share_one_inversion, a_long_array_has_tall_tiles);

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

fn wide_fields_share_one_inversion(t: &Subject) {
    check_inverses::<Bn254Fr>(t, if t.config.is_tiny { 70 } else { 1100 });
}

fn a_long_array_has_tall_tiles(t: &Subject) {
    let len = if t.config.is_tiny || t.is_interpreter() { 900 } else { (1 << 21) + 77 };
    let x = sequence::<u32>(len).map(|k| (k % 1001).cast::<BabyBear>());
    let inverses = Vec::from_iter((0..1001).map(|k| BabyBear::new(k).inv()));
    t.check(x.batch_inv(), (0..len).map(|k| inverses[k % 1001]));
}
