//! Builds branches and loops. The `begin_` and `end_` methods suit a caller that copies or traces one
//! statement at a time, and the others take closures.

use super::{Builder, OpenBlock, State, Val, values};
use crate::ir::{Block, If, Loop, LoopKind, Stage, Stmt, Value};

/// What an open block is part of, with the parts that are already built.
pub(super) enum Construct {
    Function,
    Branch {
        test: Value,
        first_arm: Option<Block>,
    },
    Loop {
        kind: LoopKind,
        init: Vec<Value>,
        state: Vec<Value>,
    },
    /// The body is nested in the head, whose values it may use.
    Body {
        test: Value,
    },
}

impl Construct {
    pub(super) fn is_loop(&self) -> bool {
        matches!(self, Construct::Loop { .. })
    }
}

impl State {
    fn open(&mut self, construct: Construct) {
        self.open_blocks.push(OpenBlock { id: self.blocks_opened, construct, stmts: Vec::new() });
        self.blocks_opened += 1;
    }

    fn close(&mut self, results: Vec<Value>) -> (Construct, Block) {
        let block = self.open_blocks.pop().expect("a block is open");
        (block.construct, Block { stmts: block.stmts, results })
    }

    fn placeholders(&mut self, like: &[Value], stage: Stage) -> Vec<Value> {
        let placeholder = |&model: &Value| {
            let model = &self.insts[model];
            self.placeholder(model.ty, model.lanes, stage < Stage::Total)
        };
        like.iter().map(placeholder).collect()
    }

    fn append(&mut self, stmt: Stmt) {
        self.open_blocks.last_mut().expect("the function is open").stmts.push(stmt);
    }
}

impl Builder {
    fn vals(&self, values: &[Value]) -> Vec<Val<'_>> {
        values.iter().map(|&value| self.val(value)).collect()
    }

    /// Opens the arm that runs if `test` holds.
    pub fn begin_if(&self, test: Val) {
        self.state.borrow_mut().open(Construct::Branch { test: test.value, first_arm: None });
    }

    /// Closes the first arm with its results, and opens the second.
    pub fn begin_else(&self, results: &[Val]) {
        let mut state = self.state.borrow_mut();
        let (Construct::Branch { test, .. }, arm) = state.close(values(results)) else {
            unreachable!("`begin_else` follows `begin_if`")
        };
        state.open(Construct::Branch { test, first_arm: Some(arm) });
    }

    /// Closes the second arm with its results, and gives those of the arm that ran.
    pub fn end_if(&self, results: &[Val]) -> Vec<Val<'_>> {
        let mut state = self.state.borrow_mut();
        let (Construct::Branch { test, first_arm: Some(yes) }, no) = state.close(values(results)) else {
            unreachable!("`end_if` follows `begin_else`")
        };
        let outputs = state.placeholders(&no.results, self.stage);
        let mut vals = self.vals(&outputs);
        for (k, val) in vals.iter_mut().enumerate() {
            let (a, b) = (yes.results[k], no.results[k]);
            state.info[val.value].at_most = state.info[a].at_most.max(state.info[b].at_most);
            if a == b && self.stage >= Stage::Total {
                val.value = a;
            }
        }
        state.append(Stmt::If(Box::new(If { test, arms: [yes, no], outputs })));
        vals
    }

    /// Opens the head of a loop, and gives its state.
    pub fn begin_loop(&self, kind: LoopKind, init: &[Val]) -> Vec<Val<'_>> {
        let mut state = self.state.borrow_mut();
        // The state belongs to the loop's own block, so open that first and fill in its construct afterwards.
        state.open(Construct::Function);
        let init = values(init);
        let carried = state.placeholders(&init, self.stage);
        let vals = self.vals(&carried);
        state.open_blocks.last_mut().expect("just opened").construct =
            Construct::Loop { kind, init, state: carried };
        vals
    }

    /// Ends the head with the test for going on, and opens the body.
    pub fn begin_body(&self, test: Val) {
        self.state.borrow_mut().open(Construct::Body { test: test.value });
    }

    /// Closes the loop with its next state, and gives the last.
    pub fn end_loop(&self, next: &[Val]) -> Vec<Val<'_>> {
        let mut builder = self.state.borrow_mut();
        let (Construct::Body { test }, body) = builder.close(values(next)) else {
            unreachable!("`end_loop` follows `begin_body`")
        };
        let (Construct::Loop { kind, init, state }, head) = builder.close(vec![test]) else {
            unreachable!("`begin_body` follows `begin_loop`")
        };
        let outputs = builder.placeholders(&init, self.stage);
        let vals = self.vals(&outputs);
        builder.append(Stmt::Loop(Box::new(Loop { kind, init, state, head, body, outputs })));
        vals
    }

    /// The results of `yes` if `test` holds, else those of `no`.
    pub fn branch<'b>(
        &'b self,
        test: Val<'b>,
        yes: impl FnOnce() -> Vec<Val<'b>>,
        no: impl FnOnce() -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        match test.constant() {
            Some(0) => no(),
            Some(_) => yes(),
            None => {
                self.begin_if(test);
                self.begin_else(&yes());
                self.end_if(&no())
            }
        }
    }

    /// Runs `effects` if `test` holds.
    pub fn when<'b>(&'b self, test: Val<'b>, effects: impl FnOnce()) {
        let yes = || {
            effects();
            Vec::new()
        };
        self.branch(test, yes, Vec::new);
    }

    /// Applies `step` to a state while `test` holds. The loop must end, whatever its inputs.
    pub fn repeat<'b>(
        &'b self,
        init: &[Val<'b>],
        test: impl FnOnce(&[Val<'b>]) -> Val<'b>,
        step: impl FnOnce(&[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let state = self.begin_loop(LoopKind::Bounded, init);
        self.begin_body(test(&state));
        self.end_loop(&step(&state))
    }

    /// Applies `step` to a state for each index of `range`, in order.
    pub fn count<'b>(
        &'b self,
        kind: LoopKind,
        range: std::ops::Range<Val<'b>>,
        init: &[Val<'b>],
        step: impl FnOnce(Val<'b>, &[Val<'b>]) -> Vec<Val<'b>>,
    ) -> Vec<Val<'b>> {
        let state = self.begin_loop(kind, &[&[range.start], init].concat());
        self.begin_body(state[0].lt(range.end));
        let mut next = step(state[0], &state[1..]);
        next.insert(0, state[0] + 1);
        self.end_loop(&next).split_off(1)
    }
}
