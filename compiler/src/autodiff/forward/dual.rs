//! Forward mode within one closure, by dual numbers: each value that varies has its tangent beside it.
//! Branches and loops keep their structure, and only carry more values.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::autodiff::activity::varied_values;
use crate::autodiff::closures::simplified;
use crate::autodiff::partials::{Partial, plus, tangent_type};
use crate::autodiff::write::{picked, present, with_gaps};
use crate::build::{Rewriter, Val};
use crate::expand::writer::{Scope, Writer, array};
use crate::graph::{Closure, Column};
use crate::ir::{Block, Op, Stmt, Value};

/// `closure` with tangents. Its parameters and its results come in groups, such as the two operands of a
/// combiner, and a flag says which of each group have a tangent. Those tangents follow their group. `reads`
/// has the tangent of each array that the closure reads.
pub(super) fn dual(
    w: &Writer,
    closure: &Closure,
    [params, results]: [&[&[bool]]; 2],
    reads: &[Option<Column>],
) -> Closure {
    let func = &closure.func;
    let varied = varied_values(func, &[params.concat(), present(reads).1].concat());
    let (mut rest, mut types) = (&func.params[..], Vec::new());
    for flags in params {
        let own = Vec::from_iter(
            rest.split_off(..flags.len())
                .expect("the groups are its parameters")
                .iter()
                .map(|&param| func.ty(param)),
        );
        types.extend(own.iter().copied().chain(picked(&own, flags).into_iter().map(tangent_type)));
    }
    let dual = w.closure(&types, Some(closure), |s, mut x| {
        let copy = Rewriter::new(s.b, func);
        let (mut walk, mut rest) =
            (Walk { s, closure, reads, varied, copy, tangents: SecondaryMap::new() }, &func.params[..]);
        for flags in params {
            let count = flags.len() + picked(flags, flags).len();
            walk.define(
                rest.split_off(..flags.len()).expect("there are enough"),
                flags,
                x.split_off(..count).expect("there are enough"),
            );
        }
        walk.block(&func.body);
        let mut rest = &func.body.results[..];
        results
            .iter()
            .flat_map(|flags| walk.both(rest.split_off(..flags.len()).expect("there are enough"), flags))
            .collect()
    });
    Closure { func: simplified(&dual.func).into(), ..dual }
}

/// A copy of a closure in progress, which adds the tangents.
struct Walk<'a, 'b> {
    s: &'a Scope<'b>,
    closure: &'a Closure,
    reads: &'a [Option<Column>],
    varied: EntitySet<Value>,
    copy: Rewriter<'b, 'a>,
    tangents: SecondaryMap<Value, Option<Val<'b>>>,
}

impl<'b> Walk<'_, 'b> {
    /// Some values, and then the tangents of those with a flag.
    fn both(&self, values: &[Value], flags: &[bool]) -> Vec<Val<'b>> {
        let tangent = |value: Value| {
            self.tangents[value].unwrap_or_else(|| self.s.b.int(tangent_type(self.copy.func.ty(value)), 0))
        };
        values
            .iter()
            .map(|&value| self.copy.val(value))
            .chain(picked(values, flags).into_iter().map(tangent))
            .collect()
    }

    /// The inverse of [`both`](Self::both): defines some values and their tangents from such a list.
    fn define(&mut self, values: &[Value], flags: &[bool], both: &[Val<'b>]) {
        self.copy.define_each(values, both);
        values
            .iter()
            .zip(with_gaps(both[values.len()..].iter().copied(), flags))
            .for_each(|(&value, tangent)| self.tangents[value] = tangent);
    }

    fn block(&mut self, block: &Block) {
        let b = self.s.b;
        for stmt in &block.stmts {
            let flags = &Vec::from_iter(stmt.outputs().iter().map(|&output| self.varied.contains(output)));
            match stmt {
                Stmt::If(branch) if flags.contains(&true) => {
                    b.begin_if(self.copy.val(branch.test));
                    self.block(&branch.arms[0]);
                    b.begin_else(&self.both(&branch.arms[0].results, flags));
                    self.block(&branch.arms[1]);
                    self.define(
                        &branch.outputs,
                        flags,
                        &b.end_if(&self.both(&branch.arms[1].results, flags)),
                    );
                }
                Stmt::Loop(repeat) if flags.contains(&true) => {
                    self.define(
                        &repeat.state,
                        flags,
                        &b.begin_loop(repeat.kind, &self.both(&repeat.init, flags)),
                    );
                    self.block(&repeat.head);
                    b.begin_body(self.copy.val(repeat.head.results[0]));
                    self.block(&repeat.body);
                    self.define(&repeat.outputs, flags, &b.end_loop(&self.both(&repeat.body.results, flags)));
                }
                _ => {
                    self.copy.stmt(stmt, &mut |_, _| None);
                    if let (&Stmt::Let(value), [true]) = (stmt, &flags[..]) {
                        self.tangents[value] = self.tangent(value);
                    }
                }
            }
        }
    }

    /// The tangent of an instruction, by the chain rule.
    fn tangent(&self, value: Value) -> Option<Val<'b>> {
        let (func, inst) = (self.copy.func, &self.copy.func[value]);
        let (args, ty): (Vec<Val>, _) = (self.copy.flatten(&inst.args), tangent_type(inst.ty));
        if let Op::Read { slot, site } = inst.op {
            let tangents = array(&self.closure.reads[slot as usize].1, &[&[self.reads[slot as usize]?]]);
            return Some(self.s.blaming(site, &tangents, &args)[0]);
        }
        if let (Op::Select, &[_, yes, no]) = (inst.op, &inst.args[..]) {
            let [.., yes, no] = self.both(&[yes, no], &[true; 2])[..] else { unreachable!("there are four") };
            return Some(args[0].select(yes, no));
        }
        let share = |(k, &arg): (usize, &Value)| {
            let partial = Some(Partial::of(func, inst, k)).filter(|partial| partial.passes())?;
            Some(partial.apply(self.tangents[arg]?, &args, self.copy.val(value), ty))
        };
        inst.args.iter().enumerate().filter_map(share).reduce(plus)
    }
}
