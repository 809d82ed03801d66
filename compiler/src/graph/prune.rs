//! Dead code elimination on a graph, column by column, and through the states and the bodies of controls.
//!
//! Every check of sizes stays, and so do the parameters of the whole graph.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Body, Closure, Column, Control, Flow, Graph, GraphBuilder, Node, NodeId, Operands, View};
use crate::ir::{self, Op};

/// `graph` without what its results do not need.
pub fn prune(graph: &Graph) -> Graph {
    let needs = Pruner::default().needs(graph, &graph.outputs);
    needs.graph(graph, &graph.outputs, &|parameter| Some(parameter.clone()))
}

/// The map that gives some results of a closure, and takes only what those need.
pub(crate) fn sliced(input: &View, closure: &Closure, results: &[usize]) -> Node {
    let (closure, params) = closure.sliced(results, 0);
    Node::Map {
        input: View {
            shape: input.shape.clone(),
            columns: params.iter().map(|&k| input.columns[k]).collect(),
        },
        closure,
    }
}

impl Closure {
    /// The closure with only some of its results, and the numbers of the parameters that it keeps. The first
    /// `fixed` parameters stay even if they are unused.
    pub(crate) fn sliced(&self, results: &[usize], fixed: usize) -> (Self, Vec<usize>) {
        let mut func = (*self.func).clone();
        func.body.results = results.iter().map(|&k| func.body.results[k]).collect();
        func = ir::prune(&func);
        let (uses, mut slots) = (func.use_counts(), IndexSet::<u32>::new());
        let params =
            Vec::from_iter((0..func.params.len()).filter(|&k| k < fixed || uses[func.params[k]] > 0));
        func.params = params.iter().map(|&k| func.params[k]).collect();
        for inst in func.insts.values_mut() {
            if let Op::Read { slot, .. } = &mut inst.op {
                *slot = slots.insert_full(*slot).0 as u32;
            }
        }
        (
            Self {
                func: ir::prune(&func).into(),
                reads: slots.iter().map(|&slot| self.reads[slot as usize].clone()).collect(),
            },
            params,
        )
    }
}

/// What is needed of a graph.
#[derive(Default)]
struct Needs {
    columns: FxHashSet<Column>,
    /// What each node becomes, with the numbers of the columns that it keeps.
    nodes: SecondaryMap<NodeId, Option<(Node, Vec<usize>)>>,
}

/// What a control becomes, with the numbers of the operands and of the columns that it keeps.
#[derive(Clone)]
struct Pruned {
    bodies: [Body; 2],
    arrays: Vec<[usize; 2]>,
    operands: Vec<usize>,
    results: Vec<usize>,
}

/// Memoises each pruned control, since the fixed point of a loop visits the controls inside it again and
/// again.
#[derive(Default)]
struct Pruner(FxHashMap<([*const Graph; 2], Vec<bool>), Pruned>);

impl Pruner {
    fn needs(&mut self, graph: &Graph, outputs: &[View]) -> Needs {
        let mut needs = Needs::default();
        needs.columns.extend(outputs.iter().flat_map(View::all_columns));
        for (id, node) in graph.nodes.iter().rev() {
            let is_live = Vec::from_iter((0..node.width()).map(|k| needs.columns.contains(&id.column(k))));
            if is_live.contains(&true) || matches!(node, Node::Require(..)) {
                let (node, kept) = self.node(graph, node, is_live);
                needs.columns.extend(node.operands().chain(node.extents()));
                needs.nodes[id] = Some((node, kept));
            }
        }
        needs
    }

    fn node(&mut self, graph: &Graph, node: &Node, is_live: Vec<bool>) -> (Node, Vec<usize>) {
        let live = Vec::from_iter((0..is_live.len()).filter(|&k| is_live[k]));
        let some = |view: &View, kept: &[usize]| View {
            shape: view.shape.clone(),
            columns: kept.iter().map(|&k| view.columns[k]).collect(),
        };
        match node {
            Node::Map { input, closure } => (sliced(input, closure, &live), live),
            Node::Compute(input, lifetime) => (Node::Compute(some(input, &live), *lifetime), live),
            &Node::Recurrence { ref input, ref step, ref init, axis, is_implied } => {
                let state = init.func.body.results.len();
                let kept =
                    Vec::from_iter((0..is_live.len()).filter(|&k| is_live[k] || k + state >= is_live.len()));
                let (step, params) = step.sliced(&kept, state);
                let input = some(input, &Vec::from_iter(params[state..].iter().map(|k| k - state)));
                (Node::Recurrence { input, step, init: init.clone(), axis, is_implied }, kept)
            }
            Node::Control(control) if !matches!(control.flow, Flow::Custom(_)) => {
                let key = (control.bodies.each_ref().map(|body| Arc::as_ptr(&body.graph)), is_live.clone());
                let Pruned { bodies, arrays, operands, results } =
                    self.0.get(&key).cloned().unwrap_or_else(|| {
                        let pruned = self.control(graph, control, is_live);
                        self.0.insert(key, pruned.clone());
                        pruned
                    });
                let (scalars, columns) =
                    operands.split_at(operands.partition_point(|&place| place < control.scalars.len()));
                let scalars = scalars.iter().map(|&place| control.scalars[place]).collect();
                let columns =
                    columns.iter().map(|&place| control.columns[place - control.scalars.len()]).collect();
                (
                    Node::Control(Control { flow: control.flow, scalars, columns, bodies, arrays }.into()),
                    results,
                )
            }
            _ => {
                let mut node = node.clone();
                node.closures_mut().for_each(|closure| {
                    *closure =
                        closure.sliced(&Vec::from_iter(0..closure.func.body.results.len()), usize::MAX).0
                });
                (node, Vec::from_iter(0..is_live.len()))
            }
        }
    }

    fn control(&mut self, outer: &Graph, control: &Control, mut is_live: Vec<bool>) -> Pruned {
        let (is_loop, scalars, numbers) =
            (control.flow == Flow::Loop, control.results().1[0].len(), Vec::from_iter(0..is_live.len()));
        let (arrays, graphs) = (
            control.split(numbers.split_at(scalars).into()),
            control.bodies.each_ref().map(|body| &*body.graph),
        );
        let place_of_result = |k: usize| if k < scalars { k } else { control.scalars.len() + k - scalars };
        // A loop's state is also live if a live result reads it, so iterate to a fixed point.
        let (outputs, needs, mut used) = loop {
            // An array keeps all its extents or none.
            for [extents, columns] in &arrays {
                let is_wanted = extents.iter().chain(columns).any(|&k| is_live[k]);
                extents.iter().for_each(|&k| is_live[k] = is_wanted);
            }
            let outputs = [0, 1].map(|k| {
                let (mut output, mut is_kept) = (graphs[k].outputs[0].clone(), is_live.iter());
                if !is_loop || k == 1 {
                    output.shape.retain(|_| is_kept.next() == Some(&true));
                    output.columns.retain(|_| is_kept.next() == Some(&true));
                }
                [output]
            });
            let needs = [0, 1].map(|k| self.needs(graphs[k], &outputs[k]));
            let used = graphs.iter().zip(&needs).flat_map(|(graph, needs)| {
                needs.columns.iter().filter_map(|column| control.place_of(outer, &graph.nodes[column.node]))
            });
            let used = FxHashSet::from_iter(used);
            let more = Vec::from_iter(
                numbers.iter().filter(|&&k| is_loop && !is_live[k] && used.contains(&place_of_result(k))),
            );
            if more.is_empty() {
                break (outputs, needs, used);
            }
            more.into_iter().for_each(|&k| is_live[k] = true);
        };

        let results = Vec::from_iter(numbers.iter().copied().filter(|&k| is_live[k]));
        // A loop needs the first value of each live state, and a branch needs its test.
        used.extend(if is_loop { results.iter().map(|&k| place_of_result(k)).collect() } else { vec![0] });
        let (inputs, mut passed) = ([&control.scalars[..], &control.columns].concat(), Operands::default());
        let operands = Vec::from_iter((0..inputs.len()).filter(|place| used.contains(place)));
        let parameters = FxHashMap::from_iter(
            operands
                .iter()
                .map(|&place| (place, passed.pass(outer, inputs[place], place < control.scalars.len()))),
        );
        let parameter = |node: &Node| parameters.get(&control.place_of(outer, node)?).cloned();
        let live_count = |numbers: &Vec<usize>| numbers.iter().filter(|&&k| is_live[k]).count();
        Pruned {
            bodies: [0, 1].map(|k| Body::new(needs[k].graph(graphs[k], &outputs[k], &parameter))),
            arrays: arrays
                .iter()
                .map(|array| array.each_ref().map(live_count))
                .filter(|&counts| counts != [0, 0])
                .collect(),
            operands,
            results,
        }
    }
}

impl Needs {
    /// `parameter` gives what each parameter becomes, if it stays.
    fn graph(&self, graph: &Graph, outputs: &[View], parameter: &dyn Fn(&Node) -> Option<Node>) -> Graph {
        let (mut builder, mut new) = (GraphBuilder::default(), FxHashMap::<Column, Column>::default());
        for (id, node) in &graph.nodes {
            let own = match (node, &self.nodes[id]) {
                (Node::Scalar { .. } | Node::Input { .. }, _) => parameter(node).map(|node| (node, &[0][..])),
                (_, Some((node, kept))) => Some((node.renamed(&mut |column, _| new[&column]), &kept[..])),
                // An unused count still checks its shape for overflow, and an array of that shape may be
                // live.
                (Node::Count(shape), None) if shape.iter().all(|extent| new.contains_key(extent)) => {
                    Some((node.renamed(&mut |column, _| new[&column]), &[0][..]))
                }
                _ => None,
            };
            if let Some((node, kept)) = own {
                new.extend(
                    kept.iter().map(|&k| id.column(k)).zip(builder.add_columns(node, &graph.origins[id])),
                );
            }
        }
        builder.finish(outputs.iter().map(|view| view.renamed(&mut |column, _| new[&column])).collect())
    }
}
