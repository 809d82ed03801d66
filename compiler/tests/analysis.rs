//! Index analysis, against running the element at every position.

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Access, Func, Memory, Op, Site, Stage, Stmt, Type, eval};
use accfuse_compiler::kernel::{Fold, Kernel, SMALL};
use cranelift_entity::SecondaryMap;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

const BYTE: Type = Type::uint(8);

fn argument(b: &Builder, k: usize, ty: Type) -> Val<'_> {
    b.op(Kernel::argument(k), ty, &[])
}

/// An element of an input of bytes whose extent is argument 2. The input's number is its site.
fn at(input: u32, index: Val) -> Val {
    let b = index.builder;
    let checked = b.op(Op::InBounds(input), Type::U64, &[index.cast(Type::U64), argument(b, 2, Type::U64)]);
    b.load(Access::of(Memory::Input(input), BYTE), BYTE, checked)
}

fn non_zero(site: Site, divisor: Val) -> Val {
    divisor.builder.op(Op::NonZero(site), divisor.ty(), &[divisor, divisor])
}

/// A kernel whose element is built from its position, row and column.
fn kernel(build: impl for<'b> FnOnce(&'b Builder, [Val<'b>; 3]) -> Vec<Val<'b>>) -> Kernel {
    let b = Builder::new(Stage::Fused);
    let element =
        b.finish(&build(&b, [Op::Position, Op::Row, Op::Column].map(|op| b.op(op, Type::U64, &[]))));
    let (inputs, stored) = (vec![BYTE; 3], element.body.results.len());
    Kernel {
        axes: Default::default(),
        inputs,
        element,
        stored,
        folds: vec![],
        form: accfuse_compiler::kernel::Form::Parallel,
        scan: None,
        scatter: None,
        argument_count: 5,
        extents: vec![2],
        checks: vec![],
        prefetched: vec![],
    }
}

type Index = for<'b> fn(Val<'b>, Val<'b>) -> Val<'b>;

/// Reads at an index made of the position and the extent.
fn gather(index: Index) -> Indices {
    Indices::of(&kernel(|b, [i, ..]| vec![at(0, index(i, argument(b, 2, Type::U64)))]))
}

#[test]
fn usual_indices_are_proved_exactly() {
    // Each with the least extent that 100 positions need.
    let cases: [(Index, u64); 11] = [
        (|i, _| i + 1, 101),
        (|i, n| n - 1 - i, 100),
        (|i, _| i / 4, 25),
        (|i, _| (i * 7) & 255, 256),
        (|i, _| (i << 1) | 1, 200),
        (|i, _| (i.cast(Type::I64) - 1).max(0), 99),
        (|i, _| (i - 1).cast(Type::I32).abs(), 99),
        (|i, n| (i + 1).min(n - 1), 1),
        (|i, n| (i * i).reverse_bits() % n, 1),
        (|i, _| at(0, i), 256),
        (|i, _| i.builder.branch(i.lt(9), || vec![i + 50], || vec![i])[0], 150),
    ];
    for (k, (index, extent)) in cases.into_iter().enumerate() {
        let unproved = |extent| gather(index).prove(&[100, 1, extent]).unproved.to_vec();
        assert_eq!((unproved(extent), unproved(extent - 1)), (vec![], vec![0]), "case {k}");
    }
}

#[test]
fn guards_prove_nothing() {
    let indices = Indices::of(&kernel(|b, [i, ..]| {
        let guarded = b.branch(i.gt(0), || vec![at(0, i - 1)], || vec![b.int(BYTE, 0)])[0];
        vec![guarded, i.gt(0).select(at(1, i - 1), 0), at(2, i), non_zero(3, at(2, i)), non_zero(4, i + 1)]
    }));
    assert_eq!(indices.prove(&[9, 1, 9]).unproved[..], [0, 1, 3]);
    assert_eq!(indices.expected(), indices.prove(&[9, 1, 9]));
}

#[test]
fn wide_divisors_are_proved_from_all_their_words() {
    let ty = Type::uint(96);
    let indices = Indices::of(&kernel(|b, [i, ..]| {
        vec![non_zero(0, b.int(ty, 1 << 80)), non_zero(1, argument(b, 3, ty)), non_zero(2, i.cast(ty) + 1)]
    }));
    assert_eq!(indices.prove(&[1, 1, 0, 0, 1]).unproved[..], [2]);
    assert_eq!(indices.prove(&[1, 1, 0, 0, 0]).unproved[..], [1, 2]);
}

#[test]
fn an_empty_grid_still_guards_what_may_be_hoisted() {
    let mut kernel = kernel(|b, [i, ..]| vec![at(0, i), at(1, b.int(Type::U64, 1000)), non_zero(3, i)]);
    let b = Builder::new(Stage::Fused);
    let seed = b.finish(&[at(2, b.int(Type::U64, 0))]);
    kernel.folds.push(Fold { combine: Builder::new(Stage::Fused).finish(&[]), seed: Some(seed) });
    let indices = Indices::of(&kernel);
    assert_eq!(indices.prove(&[0, 3, 0]).unproved[..], [1, 2]);
    assert_eq!(indices.reach(&[0, 3, 2000], 0..0), [0..0, 0..0, 0..1]);
}

#[test]
fn small_launches_have_small_sizes() {
    let indices = Indices::of(&kernel(|_, [i, ..]| vec![i]));
    let launches = [
        [SMALL, 1, SMALL],
        [1 << 16, 1 << 15, 0],
        [0, SMALL + 1, 0],
        [1, 1, SMALL + 1],
        [1 << 32, 1 << 32, 0],
    ];
    assert_eq!(
        launches.map(|arguments| indices.prove(&arguments).is_small),
        [true, false, false, false, false]
    );
}

#[test]
fn reach_is_tight() {
    let indices = Indices::of(&kernel(|b, [i, row, column]| {
        let columns = argument(b, Kernel::COLUMNS, Type::U64);
        vec![at(0, row * columns + column), at(1, i % columns * 50 + i / columns), at(2, i + 400)]
    }));
    assert_eq!(indices.reach(&[10, 50, 500], 32..37), [32..37, 103..304, 432..437]);
    assert_eq!(indices.reach(&[10, 50, 500], 90..120), [90..120, 9..462, 0..500]);
    assert_eq!(indices.reach(&[10, 50, 500], 100..101), [100..101, 10..11, 0..1]);
}

/// A small number, or one near where some type wraps.
fn awkward(rng: &mut SmallRng) -> u64 {
    let edge: u64 = if rng.random() { 0 } else { 1 << [7, 8, 15, 16, 31, 32, 63].choose(rng).unwrap() };
    edge.wrapping_add_signed(rng.random_range(-4..12))
}

fn expression<'b>(rng: &mut SmallRng, place: [Val<'b>; 3], ty: Type, depth: u32) -> Val<'b> {
    use Op::*;
    let b = place[0].builder;
    let other = Type::Int { bits: *[8, 16, 32, 64].choose(rng).unwrap(), signed: rng.random() };
    let binary = *[Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor].choose(rng).unwrap();
    let (comparison, unary) = (*[Eq, Ne, Lt, Le].choose(rng).unwrap(), *[Neg, Not, Abs].choose(rng).unwrap());
    let (kind, coin) = (rng.random_range(if depth == 0 { 0..4 } else { 2..16 }), rng.random::<bool>());
    let mut operand = |ty| expression(rng, place, ty, depth - 1);
    match kind {
        0 => b.bits(ty, awkward(rng)),
        1 => argument(b, 3 + usize::from(coin), Type::U64).cast(ty),
        2 | 3 => place.choose(rng).unwrap().cast(ty),
        4..10 => operand(ty).binary(binary, operand(ty)),
        10 => b.op(unary, ty, &[operand(ty)]),
        11 => b.op(if coin { Shl } else { Shr }, ty, &[operand(ty), operand(Type::U32)]),
        12 => operand(other).cast(ty),
        13 if coin => operand(other).leading_zeros().cast(ty),
        13 => b.op(InBounds(9), Type::U64, &[operand(Type::U64), operand(Type::U64)]).cast(ty),
        _ => {
            let test = b.op(comparison, Type::Bool, &[operand(other), operand(other)]);
            let (yes, no) = (operand(ty), operand(ty));
            if coin { test.select(yes, no) } else { b.branch(test, || vec![yes], || vec![no])[0] }
        }
    }
}

/// The sites that fail at a position, the index that it loads, and its last result. Branches have empty arms.
fn run(element: &Func, arguments: &[u64], position: u64) -> (Vec<Site>, u64, u64) {
    let (mut bits, mut failed, mut loaded) = (SecondaryMap::<_, u64>::new(), Vec::new(), 0);
    for stmt in &element.body.stmts {
        let (value, inst) = (stmt.outputs()[0], &element[stmt.outputs()[0]]);
        let args: Vec<_> = inst.args.iter().map(|&arg| (element.ty(arg), bits[arg])).collect();
        bits[value] = match (stmt, inst.op) {
            (Stmt::If(branch), _) => bits[branch.arms[usize::from(bits[branch.test] == 0)].results[0]],
            (_, Op::Position) => position,
            (_, Op::Row) => position / arguments[0],
            (_, Op::Column) => position % arguments[0],
            (_, Op::Argument(word)) => arguments[word as usize / 2],
            (_, Op::InBounds(_)) if args[0].1 < args[1].1 => args[0].1,
            (_, Op::NonZero(_)) if args[0].1 != 0 => args[0].1,
            (_, Op::InBounds(site) | Op::NonZero(site)) => {
                failed.push(site);
                0
            }
            (_, Op::Load(_)) => std::mem::replace(&mut loaded, args[0].1),
            (_, op) => eval(op, inst.ty, &args).unwrap(),
        };
    }
    (failed, loaded, bits[element.body.results[1]])
}

#[test]
fn nothing_false_is_proved() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut proofs = 0;
    for _ in 0..20_000 {
        let kernel = kernel(|b, place| {
            let ty = Type::Int { bits: *[8, 32, 64].choose(&mut rng).unwrap(), signed: rng.random() };
            let depth = rng.random_range(1..5);
            let value = expression(&mut rng, place, ty, depth);
            // The offset shows negative values to `reach` as well.
            let index = value.cast(Type::U64) + argument(b, 2, Type::U64) / 2;
            vec![at(0, index), non_zero(1, value)]
        });
        let indices = Indices::of(&kernel);
        for _ in 0..4 {
            let (columns, rows) = (rng.random_range(1..7), rng.random_range(1..5));
            let arguments = [columns, rows, awkward(&mut rng), awkward(&mut rng), awkward(&mut rng)];
            let unproved = indices.prove(&arguments).unproved;
            proofs += u32::from(!unproved.contains(&0));
            let start = rng.random_range(0..rows * columns);
            let part = start..rng.random_range(start..rows * columns) + 1;
            let reach = &indices.reach(&arguments, part.clone())[0];
            for position in 0..rows * columns {
                let (failed, loaded, _) = run(&kernel.element, &arguments, position);
                let is_sound = failed.iter().all(|site| unproved.contains(site))
                    && (!part.contains(&position) || reach.contains(&loaded));
                assert!(is_sound, "{unproved:?} and {reach:?} at {position} of {arguments:?} in {kernel}");
            }
        }
    }
    assert!(proofs > 20_000, "{proofs}");
}

/// An index near a coordinate or an argument, as the guards of edges compare.
fn near<'b>(rng: &mut SmallRng, place: [Val<'b>; 3]) -> Val<'b> {
    let b = place[0].builder;
    let bases =
        [place[1], place[2], argument(b, 2, Type::U64), argument(b, 3, Type::U64), b.bits(Type::U64, 1)];
    let [first, second] = [(); 2].map(|()| *bases.choose(rng).unwrap());
    [first, first, first + 1, first - 1, first + second, first - second][rng.random_range(0..6)]
}

fn guard<'b>(rng: &mut SmallRng, place: [Val<'b>; 3], index: Val<'b>, depth: u32) -> Val<'b> {
    let operands = [index, near(rng, place), near(rng, place), index];
    let (op, first) = (*[Op::Eq, Op::Ne, Op::Lt, Op::Le].choose(rng).unwrap(), rng.random_range(0..3));
    let test = index.builder.op(op, Type::Bool, &operands[first..first + 2]);
    match rng.random_range(0..2 + 2 * depth.min(1)) {
        0 => test,
        1 => !test,
        2 => test & guard(rng, place, index, depth - 1),
        _ => test | guard(rng, place, index, depth - 1),
    }
}

#[test]
fn a_guarded_check_fails_only_where_its_value_is_not_needed() {
    let mut rng = SmallRng::seed_from_u64(2);
    let mut guarded = 0;
    for _ in 0..20_000 {
        // The first result is the read in one arm or in two, and the second says whether such an arm is taken.
        let kernel = kernel(|b, place| {
            let index = near(&mut rng, place);
            let (mut value, mut is_needed) = (at(0, index), b.bool(true));
            for _ in 0..rng.random_range(1..3) {
                let test = guard(&mut rng, place, index, 2);
                let (other, is_read) =
                    if rng.random_ratio(1, 4) { (!at(0, index), true) } else { (b.bits(BYTE, 7), false) };
                let arms = [(value, is_needed), (other, b.bool(is_read))];
                let [yes, no] = if rng.random() { arms } else { [arms[1], arms[0]] };
                (value, is_needed) = (test.select(yes.0, no.0), test.select(yes.1, no.1));
            }
            vec![value, is_needed]
        });
        let (indices, element) = (Indices::of(&kernel), &kernel.element);
        for _ in 0..4 {
            let arguments = [1..7, 1..5, 0..8, 0..8].map(|range| rng.random_range(range));
            if indices.prove(&arguments).guarded.is_empty() {
                continue;
            }
            guarded += 1;
            for position in 0..arguments[0] * arguments[1] {
                let (failed, _, is_needed) = run(element, &arguments, position);
                assert!(failed.is_empty() || is_needed == 0, "at {position} of {arguments:?} in {kernel}");
            }
        }
    }
    assert!(guarded > 500, "{guarded}");
}
