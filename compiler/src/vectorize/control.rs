//! Builds the branches and loops of vector code.
//!
//! Where every lane goes the same way they stay as they are. Where lanes diverge, all of them go
//! everywhere that any does, and a mask says for which that counts.

use super::widen::{Widener, any};
use super::{cost, vectorize};
use crate::build::Val;
use crate::ir::{Block, If, Loop, LoopKind, Stmt, Value};

impl<'b> Widener<'_, 'b, '_> {
    /// Copies a block, and gives its results in the form of `outputs`.
    pub fn block(&mut self, block: &Block, outputs: &[Value]) -> Vec<Val<'b>> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.inst(*value),
                Stmt::If(branch) => {
                    let diverges = self.shapes.is_varying(branch.test);
                    let outputs = if diverges { self.divergent_branch(branch) } else { self.branch(branch) };
                    self.rewriter.define_each(&branch.outputs, &outputs);
                }
                Stmt::Loop(repeat) => {
                    let diverges = self.shapes.is_varying(repeat.head.results[0]);
                    let outputs = if diverges { self.divergent_loop(repeat) } else { self.repeat(repeat) };
                    self.rewriter.define_each(&repeat.outputs, &outputs);
                }
            }
        }
        self.pass(&block.results, outputs)
    }

    /// `values` in the form that `to` expects: a vector for each of those that is varying, and otherwise a
    /// scalar.
    fn pass(&self, values: &[Value], to: &[Value]) -> Vec<Val<'b>> {
        let form = |(&value, &to)| {
            if self.shapes.is_varying(to) { self.vector(value) } else { self.rewriter.val(value) }
        };
        values.iter().zip(to).map(form).collect()
    }

    fn branch(&mut self, branch: &If) -> Vec<Val<'b>> {
        let (b, test) = (self.b, self.rewriter.val(branch.test));
        if let Some(holds) = test.constant() {
            return self.block(&branch.arms[usize::from(holds == 0)], &branch.outputs);
        }
        b.begin_if(test);
        b.begin_else(&self.block(&branch.arms[0], &branch.outputs));
        b.end_if(&self.block(&branch.arms[1], &branch.outputs))
    }

    fn repeat(&mut self, repeat: &Loop) -> Vec<Val<'b>> {
        let init = match vectorize(self.rewriter, self.shapes.context, repeat) {
            Some((last, true)) => return vec![last],
            Some((next, false)) => vec![next],
            None => self.pass(&repeat.init, &repeat.state),
        };
        let b = self.b;
        self.rewriter.define_each(&repeat.state, &b.begin_loop(repeat.kind, &init));
        b.begin_body(self.block(&repeat.head, &repeat.head.results)[0]);
        b.end_loop(&self.block(&repeat.body, &repeat.state))
    }

    /// Copies a block for the lanes of `running`.
    fn masked(&mut self, running: Val<'b>, block: &Block, outputs: &[Value]) -> Vec<Val<'b>> {
        let outer = (self.running.replace(running), std::mem::replace(&mut self.is_divergent, true));
        let results = self.block(block, outputs);
        (self.running, self.is_divergent) = outer;
        results
    }

    fn divergent_branch(&mut self, branch: &If) -> Vec<Val<'b>> {
        let (b, test) = (self.b, self.rewriter.val(branch.test));
        let unused: Vec<Val> = branch
            .outputs
            .iter()
            .map(|&output| b.bits(self.rewriter.func.ty(output), 0).splat(self.lanes))
            .collect();
        let [yes, no] = [(&branch.arms[0], test), (&branch.arms[1], !test)].map(|(arm, takes)| {
            let running = self.running.map_or(takes, |running| running & takes);
            let is_skipped = cost::is_worth_skipping(self.shapes, arm);
            let mut run = || self.masked(running, arm, &branch.outputs);
            if is_skipped { b.branch(any(running), run, || unused.clone()) } else { run() }
        });
        yes.into_iter().zip(no).map(|(yes, no)| test.select(yes, no)).collect()
    }

    /// Runs a loop until every lane has ended. Only the state that is used after the loop is frozen in a lane
    /// that has ended. The rest runs on, which keeps selects out of the loop-carried dependencies.
    fn divergent_loop(&mut self, repeat: &Loop) -> Vec<Val<'b>> {
        let b = self.b;
        let mut init = self.pass(&repeat.init, &repeat.state);
        init.push(self.running.unwrap_or(b.bool(true)).splat(self.lanes));
        let kind = if repeat.kind == LoopKind::User { LoopKind::User } else { LoopKind::Bounded };
        let state = b.begin_loop(kind, &init);
        self.rewriter.define_each(&repeat.state, &state);
        let tested = state[repeat.state.len()];
        let running = (tested & self.masked(tested, &repeat.head, &repeat.head.results)[0]).splat(self.lanes);
        b.begin_body(any(running));
        let mut next = self.masked(running, &repeat.body, &repeat.state);
        for (k, &output) in repeat.outputs.iter().enumerate() {
            if self.shapes.types.is_used(output) {
                next[k] = running.select(next[k], state[k]);
            }
        }
        next.push(running);
        b.end_loop(&next)
    }
}
