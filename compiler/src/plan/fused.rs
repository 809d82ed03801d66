//! Writes the kernel of a cluster: what each member stores or folds, and the axes and operands of the whole.
//! [`inline`](super::inline) writes the code that gives the members their operands.

use smallvec::smallvec;

use super::Host;
use super::inline::{FuncWriter, Fuser, Index, KernelOperands};
use crate::build::{Builder, Val};
use crate::fuse::{Cluster, Clustering, Facts, IterationSpace};
use crate::graph::{Closure, Collisions, Column, Node, NodeId, View};
use crate::ir::{Access, Func, Memory, Stage, Type, prune};
use crate::kernel::{Axes, Fold, Form, Kernel};

/// The kernel of a cluster. `host` gains the steps for the sizes that it needs.
pub(super) fn kernel_of(
    facts: &Facts,
    clustering: &Clustering,
    cluster: &Cluster,
    host: &mut Host,
) -> (Kernel, KernelOperands) {
    let (space, first) =
        (&IterationSpace::of(facts, clustering, cluster), &facts.graph.nodes[cluster.members[0]]);
    let arguments =
        vec![host.count(facts, space.inner_extents()), host.count(facts, &space.parallel_extents())];
    let mut fuser = Fuser::new(facts, &clustering.inlined, host, arguments);
    fuser.operands.inputs.extend(cluster.transformed.map(|id| id.column(0)));

    let b = Builder::new(Stage::Fused);
    let mut writer = FuncWriter::new(&b, &mut fuser, true);
    let keeps_axes = !cluster.takes_whole_rows && cluster.transformed.is_none()
        || matches!(first, Node::Scan { .. } | Node::Recurrence { .. } | Node::Scatter { .. });
    let mut members = Members::new(clustering, space, writer.own_index(space, keeps_axes));
    cluster.members.iter().for_each(|&id| members.add(&mut writer, id));

    let Members { leading, stores, folded, step_results, last_states, folds, form, .. } = members;
    let stored = stores.len() + step_results.len();
    let (outputs, results): (Vec<Column>, Vec<Val>) = stores.into_iter().chain(folded).unzip();
    let element = b.finish(&[leading, results].concat());
    let axes = axes(&mut writer, space, &element, &folds);

    let Fuser { mut operands, mut extents, .. } = fuser;
    operands.outputs = [outputs, step_results, last_states].concat();
    if matches!(form, Form::Recurrence { .. }) {
        // A GPU replaces these two with the range of columns that one dispatch takes.
        operands.arguments.extend([operands.arguments[Kernel::COLUMNS]; 2]);
    }
    operands.nodes.sort_unstable();
    operands.nodes.dedup();
    extents.sort_unstable();
    extents.dedup();
    let kernel = Kernel {
        inputs: operands
            .inputs
            .iter()
            .chain(first.overwritten())
            .map(|&column| facts.graph.ty(column))
            .collect(),
        axes,
        element,
        stored,
        folds,
        form,
        scan: None,
        scatter: None,
        argument_count: operands.arguments.len(),
        extents,
        checks: operands.sites.keys().map(|key| key.3).collect(),
        prefetched: Vec::new(),
    };
    (kernel, operands)
}

/// The axes of a kernel. They collapse to rows and columns if the inner ones come last and nothing uses a coordinate.
fn axes(writer: &mut FuncWriter, space: &IterationSpace, element: &Func, folds: &[Fold]) -> Axes {
    let (rows, minor) = (space.parallel_extents(), space.shape.len() - space.inner.end);
    let fold_has_coords = |fold: &Fold| fold.seed.iter().chain([&fold.combine]).any(Func::has_coords);
    if minor > 0 || element.has_coords() || folds.iter().any(fold_has_coords) {
        let extents =
            rows.iter().chain(space.inner_extents()).map(|&extent| writer.extent_argument(&[extent]));
        Axes { extents: extents.collect(), parallel: rows.len(), minor }
    } else if rows.is_empty() {
        Axes { extents: smallvec![Kernel::COLUMNS], parallel: 0, minor: 0 }
    } else {
        Axes::default()
    }
}

/// What the members of a cluster have added to its kernel so far.
struct Members<'c, 'b> {
    clustering: &'c Clustering,
    space: &'c IterationSpace,
    /// The kernel's own position.
    index: Index<'b>,
    /// The first results of the element, which have no output: an update's position, or a recurrence's operands.
    leading: Vec<Val<'b>>,
    /// The results that are stored, each with its output.
    stores: Vec<(Column, Val<'b>)>,
    /// The operands of the folds, each with the output of its total.
    folded: Vec<(Column, Val<'b>)>,
    /// The outputs that a recurrence writes at each step.
    step_results: Vec<Column>,
    /// Those that it writes once for each row.
    last_states: Vec<Column>,
    folds: Vec<Fold>,
    form: Form,
}

impl<'c, 'b> Members<'c, 'b> {
    fn new(clustering: &'c Clustering, space: &'c IterationSpace, index: Index<'b>) -> Self {
        Self {
            clustering,
            space,
            index,
            leading: Vec::new(),
            stores: Vec::new(),
            folded: Vec::new(),
            step_results: Vec::new(),
            last_states: Vec::new(),
            folds: Vec::new(),
            form: Form::Parallel,
        }
    }

    fn add(&mut self, writer: &mut FuncWriter<'b, '_, '_, '_>, id: NodeId) {
        let facts = writer.fuser.facts;
        let node = &facts.graph.nodes[id];
        match node {
            Node::Fold { input, combine, seed, .. } => {
                self.folded.extend(facts.graph.columns_of(id).zip(self.elements(writer, input)));
                self.add_fold(writer.fuser, id, combine, seed.as_ref());
            }
            Node::Scan { input, combine, .. } => {
                self.folded.extend(facts.graph.columns_of(id).zip(self.elements(writer, input)));
                self.add_fold(writer.fuser, id, combine, None);
            }
            Node::Histogram { input, combine, neutral, bins } => {
                let mut elements = facts.graph.columns_of(id).zip(self.elements(writer, input));
                self.stores.extend(elements.next());
                self.folded.extend(elements);
                self.add_fold(writer.fuser, id, combine, Some(neutral));
                let bins = writer.fuser.host.count(facts, &[*bins]);
                writer.fuser.operands.arguments.push(bins);
            }
            Node::Recurrence { input, step, init, is_implied, .. } => {
                self.leading.extend(self.elements(writer, input));
                self.add_recurrence(writer.fuser, id, step, init);
                self.form = Form::Recurrence { is_implied: *is_implied };
            }
            Node::Scatter { input, combine, collisions, .. } => {
                self.add_update(writer, id, input, combine.as_ref());
                self.form = Form::Update { is_distinct: *collisions == Collisions::Never };
            }
            Node::Split(input) => {
                let mut elements = self.elements(writer, input);
                // A filter has one bin, whose number is 0.
                let key = elements[0];
                elements[0] = if key.ty() == Type::Bool { !key } else { key }.cast(Type::U64);
                self.stores.extend(facts.graph.columns_of(id).zip(elements));
            }
            // The kernel only computes the operand. A routine does the rest.
            Node::Transform(input, ..) | Node::Radix4(input, _) | Node::Order(input, _) => {
                self.stores.push((id.column(0), writer.element(input.columns[0], &self.index)));
                if let Some(twiddles) = node.twiddles() {
                    writer.fuser.operands.inputs.insert(facts.original(twiddles.table));
                    let sizes = writer.fuser.host.extents(facts, &twiddles.sizes);
                    writer.fuser.operands.arguments.extend(sizes);
                }
            }
            _ => {
                writer.compute(id, &self.index);
                let values = writer.elements[&(id, self.index.position.value)].iter().copied();
                let (columns, stored) = (facts.graph.columns_of(id).zip(values), &self.clustering.stored);
                self.stores.extend(columns.filter(|(column, _)| stored.contains(column)));
            }
        }
        writer.fuser.operands.nodes.push(id);
    }

    /// The element of each column of an array, at the kernel's own position.
    fn elements(&self, writer: &mut FuncWriter<'b, '_, '_, '_>, array: &View) -> Vec<Val<'b>> {
        array.columns.iter().map(|&column| writer.element(column, &self.index)).collect()
    }

    fn add_fold(&mut self, fuser: &mut Fuser, id: NodeId, combine: &Closure, seed: Option<&Closure>) {
        let combine = fuser.function(id, 0, combine, None);
        self.folds.push(Fold { combine, seed: seed.map(|seed| fuser.function(id, 1, seed, None)) });
    }

    /// The step keeps only the results that are stored, and all of the state.
    fn add_recurrence(&mut self, fuser: &mut Fuser, id: NodeId, step: &Closure, init: &Closure) {
        self.step_results = fuser.facts.graph.columns_of(id).collect();
        self.last_states =
            self.step_results.split_off(self.step_results.len() - init.func.body.results.len());
        self.step_results.retain(|column| self.clustering.stored.contains(column));
        let mut combine = fuser.function(id, 0, step, Some(self.space));
        let seed = fuser.function(id, 1, init, Some(self.space));
        let kept = self.step_results.iter().chain(&self.last_states);
        combine.body.results = kept.map(|column| combine.body.results[column.index as usize]).collect();
        self.folds.push(Fold { combine: prune(&combine), seed: Some(seed) });
    }

    /// `input` has the positions, and then the values.
    fn add_update(
        &mut self,
        writer: &mut FuncWriter<'b, '_, '_, '_>,
        id: NodeId,
        input: &View,
        combine: Option<&Closure>,
    ) {
        let (b, graph) = (writer.b, writer.fuser.facts.graph);
        let position = writer.element(input.columns[0], &self.index);
        // A view of the very elements that are replaced is loaded from the outputs, just before they are stored.
        for (&[_, alias], outputs) in self.clustering.aliases.range([id, NodeId::from_u32(0)]..=[id, id]) {
            let types = graph.columns_of(alias).map(|column| graph.ty(column));
            let old = outputs
                .iter()
                .zip(types)
                .map(|(&k, ty)| b.load(Access::of(Memory::Output(k as u32), ty), ty, position));
            writer.elements.insert((alias, self.index.position.value), old.collect());
            writer.fuser.operands.nodes.push(alias);
        }
        let update = self.elements(writer, input);
        let values = combine.map_or(update[1..].to_vec(), |combine| writer.combined(id, combine, &update));
        self.leading.push(update[0]);
        self.stores.extend(graph.columns_of(id).zip(values));
    }
}
