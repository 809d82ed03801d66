//! The walk that most passes share: copy a function into a builder, one instruction at a time,
//! letting a rule replace some of them. A value may become several, its *parts*.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::{SmallVec, smallvec};

use super::{Builder, Val};
use crate::ir::{Block, Func, If, Inst, Loop, Stage, Stmt, Type, Value};

/// What one value has become.
pub type Parts<'b> = SmallVec<[Val<'b>; 2]>;

/// A copy of `func` in progress.
pub struct Rewriter<'b, 'f> {
    /// Where the copy goes.
    pub builder: &'b Builder,
    /// The original.
    pub func: &'f Func,
    /// The branches to be if-converted into selects, each named by its first output.
    pub speculated: EntitySet<Value>,
    parts: SecondaryMap<Value, Parts<'b>>,
}

/// Copies `func` as a function of `stage`. `rule` sees each instruction with its new operands, and may give a
/// value to replace it.
pub fn rewrite(
    func: &Func,
    stage: Stage,
    mut rule: impl for<'b> FnMut(&'b Builder, &Inst, &[Val<'b>]) -> Option<Val<'b>>,
) -> Func {
    let b = Builder::continuing(func, stage);
    let results = inline(&b, func, &b.params_of(func), |inst, args| rule(&b, inst, args));
    b.finish(&results)
}

/// Copies `func` into `b` and gives its results. `split` gives the types of a parameter's parts,
/// and `rule` the parts of each instruction; where it has no answer, the instruction is copied.
pub fn rewrite_parts<'b>(
    b: &'b Builder,
    func: &Func,
    split: impl Fn(Type) -> Vec<Type>,
    mut rule: impl FnMut(&Rewriter<'b, '_>, Value) -> Option<Parts<'b>>,
) -> Vec<Val<'b>> {
    let mut rewriter = Rewriter::new(b, func);
    for &param in &func.params {
        rewriter.define(param, split(func.ty(param)).into_iter().map(|ty| b.param(ty)).collect());
    }
    rewriter.block(&func.body, &mut rule)
}

/// Inlines `func` into `b` with these arguments. `rule` may replace instructions, as in [`rewrite`].
pub fn inline<'b>(
    b: &'b Builder,
    func: &Func,
    args: &[Val<'b>],
    mut rule: impl FnMut(&Inst, &[Val<'b>]) -> Option<Val<'b>>,
) -> Vec<Val<'b>> {
    let mut rewriter = Rewriter::new(b, func);
    rewriter.define_each(&func.params, args);
    rewriter.block(&func.body, &mut |rewriter, value| {
        let inst = &func[value];
        rule(inst, &rewriter.flatten::<SmallVec<[Val; 4]>>(&inst.args)).map(|new| smallvec![new])
    })
}

impl Builder {
    /// A builder for a rewrite of `func`, which has its scratch space and its callees.
    pub fn continuing(func: &Func, stage: Stage) -> Self {
        let builder = Self::new(stage);
        let mut state = builder.state.borrow_mut();
        state.scratch.clone_from(&func.scratch);
        state.callees.clone_from(&func.callees);
        // Most rewrites leave about as many instructions as they found.
        state.insts.reserve(func.insts.len());
        state.known.reserve(func.insts.len());
        drop(state);
        builder
    }

    /// A copy of a [constant](Func::is_constant) of `func`.
    pub fn constant_of(&self, func: &Func, constant: Value) -> Val<'_> {
        let Inst { op, ty, args, .. } = &func[constant];
        self.op(*op, *ty, &Vec::from_iter(args.iter().map(|&part| self.constant_of(func, part))))
    }

    /// Adds a parameter for each that `func` has.
    pub fn params_of(&self, func: &Func) -> Vec<Val<'_>> {
        func.params.iter().map(|&param| self.param(func.ty(param))).collect()
    }
}

impl<'b, 'f> Rewriter<'b, 'f> {
    /// A copy that has not begun.
    pub fn new(builder: &'b Builder, func: &'f Func) -> Self {
        Self {
            builder,
            func,
            speculated: EntitySet::new(),
            parts: SecondaryMap::with_capacity(func.insts.len()),
        }
    }

    /// The same, with the parameters of `func` added to `builder`.
    pub fn with_params(builder: &'b Builder, func: &'f Func) -> Self {
        let mut rewriter = Self::new(builder, func);
        rewriter.define_each(&func.params, &builder.params_of(func));
        rewriter
    }

    /// What `value` has become.
    pub fn parts(&self, value: Value) -> &[Val<'b>] {
        &self.parts[value]
    }

    /// What `value` has become, if that is one value; else its first part.
    pub fn val(&self, value: Value) -> Val<'b> {
        self.parts[value][0]
    }

    /// The parts of all of `values`, in order.
    pub fn flatten<C: FromIterator<Val<'b>>>(&self, values: &[Value]) -> C {
        values.iter().flat_map(|&value| self.parts(value)).copied().collect()
    }

    /// Says what `value` has become.
    pub fn define(&mut self, value: Value, parts: Parts<'b>) {
        self.parts[value] = parts;
    }

    /// Says that each of `values` has become one of `vals`.
    pub fn define_each(&mut self, values: &[Value], vals: &[Val<'b>]) {
        for (&value, &val) in values.iter().zip(vals) {
            self.define(value, smallvec![val]);
        }
    }

    /// Hands `vals` out to `values` in order. Each gets as many as the matching one of `models` has parts.
    fn distribute(&mut self, values: &[Value], models: &[Value], vals: Vec<Val<'b>>) {
        let mut vals = vals.into_iter();
        for (&value, &model) in values.iter().zip(models) {
            self.parts[value] = vals.by_ref().take(self.parts[model].len()).collect();
        }
    }

    /// Copies a block, and gives the parts of its results.
    pub fn block(
        &mut self,
        block: &Block,
        rule: &mut impl FnMut(&Self, Value) -> Option<Parts<'b>>,
    ) -> Vec<Val<'b>> {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt, rule));
        self.flatten(&block.results)
    }

    /// Copies a statement.
    pub fn stmt(&mut self, stmt: &Stmt, rule: &mut impl FnMut(&Self, Value) -> Option<Parts<'b>>) {
        match stmt {
            Stmt::Let(value) => {
                self.parts[*value] = rule(self, *value).unwrap_or_else(|| smallvec![self.copy(*value)])
            }
            Stmt::If(branch) => self.branch(branch, rule),
            Stmt::Loop(repeat) => self.repeat(repeat, rule),
        }
    }

    /// The instruction that defines `value`, on its new operands.
    pub fn copy(&self, value: Value) -> Val<'b> {
        let inst = &self.func[value];
        self.builder.op(inst.op, inst.ty, &self.flatten::<SmallVec<[Val; 4]>>(&inst.args))
    }

    fn branch(&mut self, branch: &If, rule: &mut impl FnMut(&Self, Value) -> Option<Parts<'b>>) {
        let (b, test) = (self.builder, self.val(branch.test));
        let last = &branch.arms[usize::from(test.constant() != Some(1))];
        let outputs = if test.constant().is_some() {
            self.block(last, rule)
        } else if branch.outputs.first().is_some_and(|&first| self.speculated.contains(first)) {
            let (yes, no) = (self.block(&branch.arms[0], rule), self.block(last, rule));
            yes.into_iter().zip(no).map(|(yes, no)| test.select(yes, no)).collect()
        } else {
            b.begin_if(test);
            b.begin_else(&self.block(&branch.arms[0], rule));
            b.end_if(&self.block(last, rule))
        };
        self.distribute(&branch.outputs, &last.results, outputs);
    }

    fn repeat(&mut self, repeat: &Loop, rule: &mut impl FnMut(&Self, Value) -> Option<Parts<'b>>) {
        let b = self.builder;
        let state = b.begin_loop(repeat.kind, &self.flatten::<Vec<_>>(&repeat.init));
        self.distribute(&repeat.state, &repeat.init, state);
        b.begin_body(self.block(&repeat.head, rule)[0]);
        let outputs = b.end_loop(&self.block(&repeat.body, rule));
        self.distribute(&repeat.outputs, &repeat.init, outputs);
    }
}
