//! Evaluates a graph node by node, and stores the whole result of each until its last use.

use std::ops::Range;
use std::sync::Arc;

use accfuse_compiler::fault::{byte_count, element_count};
use accfuse_compiler::graph::{self, Closure, Graph, Node, NodeId, Twiddles, View};
use accfuse_compiler::ir::Type;
use accfuse_compiler::q15::Pass;
use accfuse_compiler::transform::Transform;
use accfuse_compiler::{Error, Result};
use accfuse_runtime::{Call, Column, HostBuffer, Outputs};
use cranelift_entity::SecondaryMap;

use crate::Interpreter;
use crate::closure::{Element, Evaluator, Readable};
use crate::datum::Datum;
use crate::q15;

pub fn evaluate(interpreter: &Interpreter, graph: &Graph, call: &Call) -> Result<Outputs> {
    let uses =
        |node: &Node| node.operands().chain(node.extents()).map(|column| column.node).collect::<Vec<_>>();
    let results = graph.outputs.iter().flat_map(|view| view.shape.iter().chain(&view.columns));
    let mut uses_left = SecondaryMap::<NodeId, u32>::new();
    for used in graph.nodes.values().flat_map(uses).chain(results.map(|column| column.node)) {
        uses_left[used] += 1;
    }

    let mut run = Run { interpreter, graph, call, columns: SecondaryMap::new() };
    let mut compute = |run: &mut Run, id: NodeId| -> Result<()> {
        run.columns[id] = run.node(id).map_err(|error| error.at(graph.origins[id].location))?;
        for used in uses(&graph.nodes[id]) {
            uses_left[used] -= 1;
            if uses_left[used] == 0 {
                run.columns[used].clear();
            }
        }
        Ok(())
    };
    // The shapes come first, so that a size that cannot work is refused before any array is computed.
    let early = crate::sizes::shape_arithmetic(graph);
    for (id, node) in &graph.nodes {
        if early.contains(id) {
            compute(&mut run, id)?;
        } else if node.extents().all(|extent| early.contains(extent.node)) {
            run.check_sizes(id).map_err(|error| error.at(graph.origins[id].location))?;
        }
    }
    graph.nodes.keys().filter(|&id| !early.contains(id)).try_for_each(|id| compute(&mut run, id))?;

    let mut outputs = Outputs::default();
    for view in &graph.outputs {
        outputs.extents.extend(run.extents(&view.shape)?);
        outputs.columns.extend(view.columns.iter().map(|&column| run.column(column).clone()));
    }
    Ok(outputs)
}

/// One evaluation of a graph, with the results so far.
pub struct Run<'a, 'c> {
    pub interpreter: &'a Interpreter,
    pub graph: &'a Graph,
    call: &'a Call<'c>,
    columns: SecondaryMap<NodeId, Vec<Arc<Column>>>,
}

impl Run<'_, '_> {
    pub fn column(&self, column: graph::Column) -> &Arc<Column> {
        &self.columns[column.node][column.index as usize]
    }

    /// The words of some scalars.
    pub fn extents(&self, shape: &[graph::Column]) -> Result<Vec<u64>> {
        let mut words = Vec::new();
        for &scalar in shape {
            let (ty, bytes) = (self.graph.ty(scalar), self.column(scalar).bytes()?);
            let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            words.extend(bytes[..ty.bytes() as usize].chunks(8).map(word));
        }
        Ok(words)
    }

    /// A column with a copy of `bytes`.
    pub fn copy(&self, bytes: &[u8]) -> Result<Arc<Column>> {
        Ok(Column::on_host(self.interpreter.pool.copy(bytes)?))
    }

    fn node(&self, id: NodeId) -> Result<Vec<Arc<Column>>> {
        let copy = |bytes: &[u8]| Ok(vec![self.copy(bytes)?]);
        match &self.graph.nodes[id] {
            Node::Scalar { ty, word } => {
                copy(&bytemuck::cast_slice(&self.call.scalars[*word as usize..])[..ty.bytes() as usize])
            }
            Node::Input { index, .. } => {
                Ok(vec![self.call.columns[*index as usize].reborrow().into_column(&self.interpreter.pool)?])
            }
            Node::Count(shape) => copy(&element_count(&self.extents(shape)?)?.to_le_bytes()),
            Node::Require(rule, [left, right]) => {
                rule.check(&self.extents(left)?, &self.extents(right)?).map(|()| Vec::new())
            }
            Node::Compute(input, _) => {
                Ok(input.columns.iter().map(|&column| self.column(column).clone()).collect())
            }
            Node::Transform(input, transform, len) => {
                self.transform(input, transform, self.extents(&[*len])?[0])
            }
            Node::Radix4(input, twiddles) => {
                copy(bytemuck::cast_slice(&self.radix_4(input, twiddles.as_ref())?))
            }
            Node::Scan { input, combine, laws, .. } => self.scan(id, input, combine, *laws),
            Node::Recurrence { input, step, init, .. } => self.recurrence(id, input, [step, init]),
            Node::Histogram { .. } | Node::Order(..) | Node::Part(..) => {
                Err(Error::internal("only the compiler sees this node"))
            }
            Node::Sort(input, key) => self.sort(id, input, key),
            Node::Scatter { input, base, combine, collisions } => {
                self.scatter(id, [input, base], combine.as_ref(), *collisions)
            }
            Node::Split(input) => self.split(input),
            Node::Control(control) => self.control(control),
            Node::Map { input, closure } => self.map(id, input, closure),
            Node::Fold { input, combine, seed, laws } => {
                self.fold(id, input, (combine, *laws), seed.as_ref())
            }
        }
    }

    fn transform(&self, input: &View, transform: &Transform, result_len: u64) -> Result<Vec<Arc<Column>>> {
        let (ty, bytes) = (self.graph.ty(input.columns[0]), self.column(input.columns[0]).bytes()?);
        let len = *self.extents(&input.shape)?.last().expect("a transform has an axis");
        transform.check(len)?;
        let [row_bytes, result_bytes] = [(len, ty), (result_len, transform.result_type().unwrap_or(ty))]
            .map(|(len, ty)| (len as usize).saturating_mul(ty.bytes() as usize).max(1));
        let mut output = self.interpreter.pool.allocate(bytes.len() / row_bytes * result_bytes)?;
        let terms = if bytes.is_empty() { 0 } else { len.max(result_len) };
        self.interpreter
            .pool
            .check_room(crate::transform::working_bytes(transform.number_type(ty), terms))?;
        self.interpreter.counters.kernels_launched.add(1);
        for (input, output) in bytes.chunks(row_bytes).zip(output.bytes_mut().chunks_mut(result_bytes)) {
            crate::transform::row(transform, ty, input, output);
        }
        Ok(vec![Column::on_host(output)])
    }

    fn radix_4(&self, input: &View, twiddles: Option<&Twiddles>) -> Result<Vec<q15::Number>> {
        let numbers = |column| -> Result<Vec<q15::Number>> {
            let bytes = self.column(column).bytes()?;
            self.interpreter.pool.check_room(2 * bytes.len() as u64)?;
            Ok(bytes.chunks(4).map(bytemuck::pod_read_unaligned).collect())
        };
        let (mut values, len) =
            (numbers(input.columns[0])?, *self.extents(&input.shape)?.last().expect("it has an axis"));
        self.interpreter.counters.kernels_launched.add(1);
        if let Some(Twiddles { table, sizes }) = twiddles {
            let sizes: [u64; 3] = self.extents(sizes)?.try_into().expect("there are three");
            Pass::checked(len, sizes)?;
            q15::pass(&mut values, sizes[0] as usize, sizes[1] as usize, &numbers(*table)?);
        } else if Pass::of_transform(len)?.next().is_some() && !values.is_empty() {
            q15::transform(&mut values, len as usize);
        }
        Ok(values)
    }

    /// An evaluator for closure number `which` of node `id`.
    pub fn evaluator<'c>(&'c self, id: NodeId, which: usize, closure: &'c Closure) -> Result<Evaluator<'c>> {
        let reads = closure.reads.iter().map(|(column, shape)| {
            Ok(Readable { bytes: self.column(*column).bytes()?, extents: self.extents(shape)? })
        });
        Ok(Evaluator::new(&closure.func, reads.collect::<Result<_>>()?, &self.graph.origins[id].sites[which]))
    }

    /// A function from a position of `view` to the element there.
    pub fn elements(&self, view: &View) -> Result<impl Fn(u64) -> Element> {
        let columns =
            view.columns.iter().map(|&column| Ok((self.graph.ty(column), self.column(column).bytes()?)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(move |position| {
            columns
                .iter()
                .map(|&(ty, bytes)| Datum::read(ty, &bytes[position as usize * ty.bytes() as usize..]))
                .collect()
        })
    }

    /// Some of the columns of node `id`, with `element(position)` at each of `count` positions.
    pub fn tabulate(
        &self,
        (id, columns): (NodeId, Range<usize>),
        count: u64,
        mut element: impl FnMut(u64) -> Result<Element>,
    ) -> Result<Vec<Arc<Column>>> {
        let types: Vec<Type> = columns.map(|k| self.graph.ty(id.column(k))).collect();
        let buffers = types.iter().map(|&ty| self.interpreter.pool.allocate(byte_count(ty, count)?));
        let mut buffers = buffers.collect::<Result<Vec<HostBuffer>>>()?;
        let mut cells: Vec<_> = buffers
            .iter_mut()
            .zip(&types)
            .map(|(buffer, ty)| buffer.bytes_mut().chunks_mut(ty.bytes() as usize))
            .collect();
        self.interpreter.counters.kernels_launched.add(1);
        for position in (0..count).take_while(|_| !types.is_empty()) {
            for (field, cells) in element(position)?.iter().zip(&mut cells) {
                field.write(cells.next().expect("there is a cell for each position"));
            }
        }
        Ok(buffers.into_iter().map(Column::on_host).collect())
    }

    fn map(&self, id: NodeId, input: &View, closure: &Closure) -> Result<Vec<Arc<Column>>> {
        let extents = self.extents(&input.shape)?;
        let (element, mut function) = (self.elements(input)?, self.evaluator(id, 0, closure)?);
        function.coords = vec![0; extents.len()];
        self.tabulate((id, 0..closure.func.body.results.len()), element_count(&extents)?, |position| {
            let result = function.apply(element(position));
            for (coord, &extent) in function.coords.iter_mut().zip(&extents).rev() {
                *coord = if *coord + 1 == extent { 0 } else { *coord + 1 };
                if *coord != 0 {
                    break;
                }
            }
            result
        })
    }
}
