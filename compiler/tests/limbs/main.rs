//! Wide integers as limbs, against `num-bigint` and Rust's own casts.

#[path = "../common/mod.rs"]
mod common;
mod division;
mod floats;
mod harness;

use accfuse_compiler::build::rewrite;
use accfuse_compiler::ir::{Func, LoopKind, Memory, Op, Stage, Type};
use harness::{Lowered, WIDTHS, constant, number, power, sample, types, wrap};
use num_bigint::BigInt;
use num_traits::Signed;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

fn rng() -> SmallRng {
    SmallRng::seed_from_u64(1)
}

fn count(func: &Func, op: Op) -> usize {
    func.insts.values().filter(|inst| inst.op == op).count()
}

#[test]
fn arithmetic_and_logic() {
    let rng = &mut rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty, ty], |_, args| {
            let (x, y) = (args[0], args[1]);
            vec![x + y, x - y, x * y, -x, x.abs(), x.min(y), x.max(y), x & y, x | y, x ^ y, !x]
        });
        for _ in 0..200 {
            let (x, y) = (&sample(ty, rng), &sample(ty, rng));
            let (least, greatest) = (x.min(y).clone(), x.max(y).clone());
            lowered.check(
                &[x, y],
                &[x + y, x - y, x * y, -x, x.abs(), least, greatest, x & y, x | y, x ^ y, !x],
            );
        }
    }
}

#[test]
fn comparisons() {
    let rng = &mut rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty, ty], |_, args| {
            let (x, y) = (args[0], args[1]);
            vec![
                x.equals(y),
                x.differs(y),
                x.lt(y),
                x.le(y),
                x.lt(0),
                (x & 255).lt(y & 255),
                x.lt(y).select(y, x),
            ]
        });
        for _ in 0..200 {
            let x = &sample(ty, rng);
            let near = wrap(&(x ^ power(rng.random_range(0..ty.bits()))), ty);
            for y in [x, &near, &sample(ty, rng)] {
                let byte = |x| wrap(x, Type::uint(8));
                let tests = [x == y, x != y, x < y, x <= y, x.is_negative(), byte(x) < byte(y)];
                lowered.check(&[x, y], &[&tests.map(BigInt::from)[..], &[x.max(y).clone()]].concat());
            }
        }
    }
}

#[test]
fn shifts_and_rotations() {
    let rng = &mut rng();
    for ty in types() {
        let bits = ty.bits();
        let expected = |x: &BigInt, amount: u32| {
            let (raw, turn, far) = (wrap(x, ty.unsigned()), amount % bits, amount.min(bits));
            [
                x << far,
                x >> far,
                (&raw << turn) | (&raw >> (bits - turn)),
                x << (amount & 63),
                x >> (amount & 63),
            ]
        };
        let lower = |fixed: Option<u32>| {
            Lowered::new(&[ty, Type::U32], |_, args| {
                let (x, amount) = (args[0], fixed.map_or(args[1], |amount| args[1].like(amount)));
                vec![
                    x << amount,
                    x >> amount,
                    x.rotate(amount % bits),
                    x << (amount & 63),
                    x >> (amount & 63),
                ]
            })
        };
        let variable = lower(None);
        for amount in (0..bits + 70).chain([2 * bits, 1 << 16, 1 << 31, u32::MAX]) {
            let x = wrap(&number(bits, rng), ty);
            variable.check(&[&x, &amount.into()], &expected(&x, amount));
        }
        for amount in [0, 1, 31, 32, 33, 64, 65, bits - 1, bits, bits + 1, u32::MAX] {
            let fixed = lower(Some(amount));
            assert!(fixed.funcs.iter().all(|func| func.scratch.is_empty() && count(func, Op::Select) == 0));
            for x in [(); 8].map(|()| sample(ty, rng)) {
                fixed.check(&[&x, &BigInt::ZERO], &expected(&x, amount));
            }
        }
    }
}

#[test]
fn counts_and_reversals() {
    let rng = &mut rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty], |_, args| {
            let x = args[0];
            vec![x.count_ones(), x.leading_zeros(), x.trailing_zeros(), x.swap_bytes(), x.reverse_bits()]
        });
        let bits = u64::from(ty.bits());
        for round in 0..200 {
            let x = wrap(&(sample(ty, rng) << (round % 2 * rng.random_range(0..bits))), ty);
            let raw = wrap(&x, ty.unsigned()).into_parts().1;
            let reversed = |digit_bits: u64| {
                let mut digits = raw.to_radix_le(1 << digit_bits);
                digits.resize((bits / digit_bits) as usize, 0);
                BigInt::from_radix_be(num_bigint::Sign::Plus, &digits, 1 << digit_bits).unwrap()
            };
            let counts = [raw.count_ones(), bits - raw.bits(), raw.trailing_zeros().unwrap_or(bits)];
            lowered.check(&[&x], &[&counts.map(BigInt::from)[..], &[reversed(8), reversed(1)]].concat());
        }
    }
}

#[test]
fn carries() {
    let rng = &mut rng();
    for ty in WIDTHS[..4].iter().map(|&bits| Type::uint(bits)) {
        let lowered = Lowered::new(&[ty; 4], |_, args| {
            let &[x, y, c, d] = args else { unreachable!() };
            let pairs = [x.wide_mul_add(y, c, d), x.add_carry(y, c & 1), x.sub_borrow(y, c & 1)];
            pairs.into_iter().flat_map(<[_; 2]>::from).collect()
        });
        for _ in 0..500 {
            let [x, y, c, d] = &[(); 4].map(|()| sample(ty, rng));
            let (whole, sum, difference): (BigInt, BigInt, BigInt) =
                (x * y + c + d, x + y + c % 2, x - y - c % 2);
            let highs = [&whole >> ty.bits(), &sum >> ty.bits(), difference.is_negative().into()];
            let expected: Vec<BigInt> =
                [whole, sum, difference].into_iter().zip(highs).flat_map(<[_; 2]>::from).collect();
            lowered.check(&[x, y, c, d], &expected);
        }
    }
}

#[test]
fn casts_between_integers() {
    let rng = &mut rng();
    let narrow = [8, 16, 32].into_iter().flat_map(|bits| [Type::uint(bits), Type::sint(bits)]);
    let all: Vec<Type> = narrow.chain(types()).collect();
    for from in all.iter().copied().chain([Type::Bool]) {
        let lowered = Lowered::new(&[from], |_, args| all.iter().map(|&to| args[0].cast(to)).collect());
        for x in [(); 40].map(|()| sample(from, rng)) {
            lowered.check(&[&x], &vec![x.clone(); all.len()]);
        }
    }
}

#[test]
fn constants_and_bounds() {
    let rng = &mut rng();
    for ty in types() {
        let (k, limit) = (sample(ty, rng), u64::MAX >> rng.random_range(0..64));
        let lowered = Lowered::new(&[ty.unsigned()], |b, args| {
            let x = args[0].assume_at_most(limit).cast(ty);
            vec![constant(b, ty, &k), x * x + x, x * constant(b, ty, &k)]
        });
        for x in &[0, limit / 3, limit].map(BigInt::from) {
            lowered.check(&[x], &[k.clone(), x * x + x, x * &k]);
        }
    }
}

#[test]
fn widening_products() {
    let rng = &mut rng();
    for (left, right, bits) in
        [(64, 64, 128), (96, 32, 160), (256, 256, 512), (1248, 352, 2048), (4096, 64, 4096)]
    {
        let types = [left, right].map(Type::uint);
        let lowered = Lowered::new(&types, |_, args| {
            vec![args[0].cast(Type::uint(bits)) * args[1].cast(Type::uint(bits))]
        });
        for _ in 0..40 {
            let [x, y] = &types.map(|ty| sample(ty, rng));
            lowered.check(&[x, y], &[x * y]);
        }
        if bits == 512 {
            assert_eq!(lowered.funcs.each_ref().map(|func| count(func, Op::MulAddHigh)), [16, 64, 64]);
        }
    }
}

#[test]
fn only_large_products_have_loops() {
    let rng = &mut rng();
    for bits in [128, 256, 4096, 8192] {
        let ty = Type::uint(bits);
        let lowered = Lowered::new(&[ty, ty], |_, args| vec![args[0] * args[1]]);
        for func in &lowered.funcs {
            assert_eq!(func.body.has_loop(), bits > 256);
            assert!(func.insts.len() < 300 + bits as usize / 4, "{} instructions", func.insts.len());
        }
        let (x, y) = (&number(bits, rng), &number(bits, rng));
        lowered.check(&[x, y], &[x * y]);
    }
}

#[test]
fn small_indices_stay_in_one_limb() {
    let lowered = Lowered::new(&[Type::uint(16); 2], |_, args| {
        vec![args[0].cast(Type::U64) * 1000 + args[1].cast(Type::U64)]
    });
    let func = &lowered.funcs[2];
    assert_eq!(func.constant(func.body.results[1]), Some(0));
    lowered.check(&[&65535.into(), &7.into()], &[65_535_007.into()]);
}

#[test]
fn memory_is_packed_and_little_endian() {
    let rng = &mut rng();
    for ty in types() {
        let words = ty.bits() / 32;
        let lowered = Lowered::new(&[ty, ty, Type::U64], |b, args| {
            let (access, index) = (b.scratch(Memory::Private, ty, 3), args[2]);
            // The lower element goes last, so that it would spoil its neighbour if it were too long.
            b.store(access, index + 1, args[1]);
            b.store(access, index, args[0]);
            let word = |k: u32| {
                let access = accfuse_compiler::ir::Access::of(access.memory, Type::U32);
                b.load(access, Type::U32, index.like(words + k))
            };
            [b.load(access, ty, index), b.load(access, ty, index + 1)]
                .into_iter()
                .chain((0..words).map(word))
                .collect()
        });
        let (x, y) = (wrap(&number(ty.bits(), rng), ty), wrap(&number(ty.bits(), rng), ty));
        let expected: Vec<BigInt> =
            [x.clone(), y.clone()].into_iter().chain((0..words).map(|k| &x >> (32 * k))).collect();
        lowered.check(&[&x, &y, &1.into()], &expected);
    }
}

#[test]
fn arguments_are_consecutive_words() {
    let rng = &mut rng();
    for ty in types() {
        let slots = number(ty.bits() + 128, rng);
        let mut lowered = Lowered::new(&[], |b, _| vec![b.op(Op::Argument(2), ty, &[])]);
        for func in &mut lowered.funcs {
            *func = rewrite(func, Stage::Total, |b, inst, _| match inst.op {
                Op::Argument(word) => Some(constant(b, inst.ty, &(&slots >> (32 * word)))),
                _ => None,
            });
        }
        lowered.check(&[], &[slots >> 64]);
    }
}

#[test]
fn branches_and_loops_carry_wide_values() {
    let rng = &mut rng();
    for ty in types() {
        let lowered = Lowered::new(&[ty, ty], |b, args| {
            let steps = b.int(Type::U64, 0)..b.int(Type::U64, 5);
            b.count(LoopKind::Bounded, steps, args, |step, state| {
                let (x, y) = (state[0], state[1]);
                b.branch(x.lt(y), || vec![x * y, x], || vec![y, x - step.cast(ty)])
            })
        });
        for _ in 0..20 {
            let start = [(); 2].map(|()| sample(ty, rng));
            let step = |[x, y]: [BigInt; 2], step| {
                if x < y { [wrap(&(&x * y), ty), x] } else { [y, wrap(&(x - step), ty)] }
            };
            lowered.check(&start.each_ref(), &(0..5).fold(start.clone(), step));
        }
    }
}
