//! Rewrites the index of a load as that of an earlier load plus a constant, where they differ by one.
//!
//! CSE then merges loads whose indices are equal but were written differently. An emitter folds the constant
//! into the address, so that a window of many loads takes one register.

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::build::{Builder, Rewriter, Val};
use crate::ir::{Access, Func, Memory, Op, Type, Value};

/// A sum with more terms is not taken apart, and counts as one [`Atom`].
const MOST_TERMS: usize = 8;

/// Atoms with their factors, in order.
type Terms = SmallVec<[(usize, u64); 4]>;

/// A `u64` as some terms plus a constant. The arithmetic wraps.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Sum(Terms, u64);

#[derive(PartialEq, Eq, Hash)]
enum Atom {
    Value(Value),
    /// A pure operation on two sums.
    Of(Op, [Sum; 2]),
}

/// `func` with the indices of neighbouring loads from its inputs computed from each other.
pub fn with_neighbouring_loads(func: &Func) -> Func {
    let (sums, b) = (sums(func), &Builder::continuing(func, func.stage));
    let mut firsts = FxHashMap::<(Memory, &Terms), (Val, u64)>::default();
    let results = Rewriter::with_params(b, func).block(&func.body, &mut |rewriter, value| {
        let inst = &func[value];
        let Op::Load(access @ Access { memory: Memory::Input(_), .. }) = inst.op else { return None };
        let (own, Sum(terms, constant)) = (rewriter.val(inst.args[0]), &sums[inst.args[0]]);
        let first = firsts.entry((access.memory, terms)).or_insert((own, *constant));
        if !first.0.is_visible() || own.ty() != Type::U64 {
            *first = (own, *constant);
        }
        let index = if first.0 == own {
            own
        } else {
            (first.0 + constant.wrapping_sub(first.1)).assume_at_most(own.at_most())
        };
        Some(smallvec![b.load(access, inst.ty, index)])
    });
    b.finish(&results)
}

fn sums(func: &Func) -> SecondaryMap<Value, Sum> {
    let (mut sums, mut atoms) =
        (SecondaryMap::<Value, Sum>::new(), IndexSet::<Atom, FxBuildHasher>::default());
    for (value, inst) in &func.insts {
        let mut atom = |atom| Sum(smallvec![(atoms.insert_full(atom).0, 1)], 0);
        let is_index = inst.ty == Type::U64 && inst.args.iter().all(|&arg| func.ty(arg) == Type::U64);
        let found = match (inst.op, &inst.args[..]) {
            _ if !is_index => None,
            (Op::Const(bits), _) => Some(Sum(Terms::new(), bits)),
            (Op::AtMost(_), &[x]) => Some(sums[x].clone()),
            (Op::Add, &[x, y]) => sums[x].plus(&sums[y], 1),
            (Op::Sub, &[x, y]) => sums[x].plus(&sums[y], u64::MAX),
            (Op::Mul, &[x, y]) if let Some(factor) = func.constant(y) => {
                Sum::default().plus(&sums[x], factor)
            }
            (op @ (Op::Mul | Op::Min | Op::Max), &[x, y]) => {
                Some(atom(Atom::Of(op, [x, y].map(|arg| sums[arg].clone()))))
            }
            _ => None,
        };
        sums[value] = found.unwrap_or_else(|| atom(Atom::Value(value)));
    }
    sums
}

impl Sum {
    /// This plus a multiple of another, unless that is too long.
    fn plus(&self, other: &Self, factor: u64) -> Option<Self> {
        let mut terms = self.0.clone();
        terms.extend(other.0.iter().map(|&(atom, own)| (atom, own.wrapping_mul(factor))));
        terms.sort_unstable();
        (terms.len() <= MOST_TERMS).then(|| Self(terms, self.1.wrapping_add(other.1.wrapping_mul(factor))))
    }
}
