//! A tree of conditions in which each implies its parent, so that `demand` can simplify a disjunction.
//!
//! It is as deep as a chain of `select`s is long, so each node also has a jump pointer to a far ancestor. The
//! lengths of the jumps follow the skew binary numbers, which makes finding a common ancestor logarithmic.

use rustc_hash::FxHashMap;

use crate::ir::Value;

#[derive(Clone, Copy)]
struct Node {
    depth: u32,
    parent: Value,
    far: Value,
}

/// What is known to imply what.
pub(super) struct Implications(FxHashMap<Value, Node>);

impl Implications {
    /// The tree of the one condition that always holds.
    pub fn new(always: Value) -> Self {
        Self([(always, Node { depth: 0, parent: always, far: always })].into_iter().collect())
    }

    /// Records that `condition` implies `parent`, unless it is in the tree already.
    pub fn add(&mut self, condition: Value, parent: Value) {
        let near = self.0[&parent];
        let middle = self.0[&near.far];
        let are_even = near.depth - middle.depth == middle.depth - self.0[&middle.far].depth;
        let far = if are_even { middle.far } else { parent };
        self.0.entry(condition).or_insert(Node { depth: near.depth + 1, parent, far });
    }

    /// The strongest condition that both imply.
    pub fn common(&self, mut a: Value, mut b: Value) -> Value {
        while a != b {
            let (x, y) = (self.0[&a], self.0[&b]);
            let toward =
                |node: Node, depth| if self.0[&node.far].depth >= depth { node.far } else { node.parent };
            (a, b) = match x.depth.cmp(&y.depth) {
                std::cmp::Ordering::Greater => (toward(x, y.depth), b),
                std::cmp::Ordering::Less => (a, toward(y, x.depth)),
                _ if x.far == y.far => (x.parent, y.parent),
                _ => (x.far, y.far),
            };
        }
        a
    }
}
