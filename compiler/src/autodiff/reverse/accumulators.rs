//! Recognises a loop whose states are plain accumulators. Its derivative is that of a sum, and so needs no
//! tape.

use crate::autodiff::closures::{Facts, counter, propagate};
use crate::ir::{Func, Loop, Op, Value};

/// How a value in a loop depends on the loop's states.
#[derive(Clone, Copy, Default, PartialEq)]
enum Dependence {
    #[default]
    Unknown,
    None,
    /// It is this state, or this part of it, plus something that depends on none.
    Sum(usize, Option<u8>),
    Other,
}

/// Whether each state with a flag only has terms added to it, which depend on no state but the counter.
pub(super) fn only_adds(func: &Func, repeat: &Loop, flags: &[bool]) -> bool {
    let (mut facts, counter) = (Facts::<Dependence>::new(), counter(func, repeat).map(|(k, _)| k));
    func.insts
        .keys()
        .take_while(|&value| value < repeat.state[0])
        .for_each(|value| facts[value] = Dependence::None);
    for (k, &state) in repeat.state.iter().enumerate() {
        facts[state] = if Some(k) == counter { Dependence::None } else { Dependence::Sum(k, None) };
    }
    let merge = |test: Dependence, arms: [Dependence; 2]| match (test, arms) {
        (Dependence::Sum(..) | Dependence::Other, _) => Dependence::Other,
        (_, [Dependence::Unknown, fact] | [fact, Dependence::Unknown]) => fact,
        (_, [yes, no]) if yes == no => yes,
        _ => Dependence::Other,
    };
    let rule = |value: Value, facts: &Facts<Dependence>| {
        let args = Vec::from_iter(func[value].args.iter().map(|&arg| facts[arg]));
        match (func[value].op, &args[..]) {
            _ if args.iter().all(|&fact| fact == Dependence::None) => Dependence::None,
            (Op::Add | Op::Sub, &[sum, Dependence::None])
            | (Op::Add, &[Dependence::None, sum])
            | (Op::Fma, &[Dependence::None, Dependence::None, sum]) => sum,
            (Op::Select, &[test, yes, no]) => merge(test, [yes, no]),
            (Op::Part(part), &[Dependence::Sum(k, None)]) => Dependence::Sum(k, Some(part)),
            (Op::Compose, &[Dependence::Sum(k, _), ..])
                if (0..).zip(&args).all(|(part, &fact)| fact == Dependence::Sum(k, Some(part))) =>
            {
                Dependence::Sum(k, None)
            }
            _ => Dependence::Other,
        }
    };
    [&repeat.head, &repeat.body].into_iter().for_each(|block| propagate(block, &mut facts, &rule, &merge));
    (0..flags.len()).filter(|&k| flags[k]).all(|k| {
        facts[repeat.body.results[k]] == Dependence::Sum(k, None)
            && func.ty(repeat.state[k]).part().is_float()
    })
}
