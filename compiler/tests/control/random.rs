//! Random traced closures on bytes, full of faults and of loops that may never end.

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Func, LoopKind, Op, Stage, Type};
use rand::{RngExt, rngs::SmallRng};

use crate::BYTE;

/// A closure of three parameters.
pub fn closure(rng: &mut SmallRng) -> Func {
    let b = Builder::new(Stage::Traced);
    let params = [(); 3].map(|()| b.param(BYTE));
    let count = rng.random_range(1..3);
    b.finish(&Generator { b: &b, rng }.block(&params, 3, count))
}

struct Generator<'b, 'r> {
    b: &'b Builder,
    rng: &'r mut SmallRng,
}

impl<'b> Generator<'b, '_> {
    /// Prefers the latest values, so that few are dead.
    fn pick(&mut self, pool: &[Val<'b>]) -> Val<'b> {
        let reach = if self.rng.random() { pool.len().min(3) } else { pool.len() };
        pool[pool.len() - 1 - self.rng.random_range(0..reach)]
    }

    fn test(&mut self, pool: &[Val<'b>]) -> Val<'b> {
        let (x, y) = (self.pick(pool), self.pick(pool));
        match self.rng.random_range(0..4) {
            0 => x.lt(y),
            1 => x.le(y),
            _ => (x & 1).equals(self.rng.random_range(0..2)),
        }
    }

    fn block(&mut self, outer: &[Val<'b>], depth: u32, count: usize) -> Vec<Val<'b>> {
        let mut pool = outer.to_vec();
        for _ in 0..self.rng.random_range(depth / 2..=2 * depth + 2) {
            let values = self.stmt(&pool, depth);
            pool.extend(values);
        }
        (0..count).map(|_| self.pick(&pool)).collect()
    }

    fn stmt(&mut self, pool: &[Val<'b>], depth: u32) -> Vec<Val<'b>> {
        let (b, x, y) = (self.b, self.pick(pool), self.pick(pool));
        let site = b.size() as u32;
        vec![match self.rng.random_range(0..if depth == 0 { 8 } else { 13 }) {
            0 => x + y,
            1 => x ^ (y >> 1),
            2 => x + self.rng.random_range(0..9),
            3 => x / b.op(Op::NonZero(site), BYTE, &[y & 7, x]),
            4 => b.op(Op::Read { slot: 0, site }, BYTE, &[x.cast(Type::U64)]),
            5..8 => self.test(pool).select(x, y),
            8..10 => {
                b.begin_if(self.test(pool));
                b.begin_else(&self.block(pool, depth - 1, 2));
                return b.end_if(&self.block(pool, depth - 1, 2));
            }
            _ => return self.repeat(pool, [x & 7, y], depth / 2),
        }]
    }

    /// Counts down to 0 by ones, or by twos and so for ever from an odd number.
    fn repeat(&mut self, pool: &[Val<'b>], init: [Val<'b>; 2], depth: u32) -> Vec<Val<'b>> {
        let state = self.b.begin_loop(LoopKind::User, &init);
        let pool = [pool, &state].concat();
        let mut test = state[0].differs(0);
        if self.rng.random_ratio(1, 3) {
            test = test & self.block(&pool, depth, 1)[0].differs(3);
        }
        self.b.begin_body(test);
        let next = [state[0] - self.rng.random_range(1..3), self.block(&pool, depth, 1)[0]];
        let outputs = self.b.end_loop(&next);
        vec![outputs[0] + outputs[1], outputs[1]]
    }
}
