//! Rebuilds a saved program, node by node.

use std::borrow::Cow;
use std::sync::Arc;

use num_bigint::BigUint;

use super::form::{self, Contents, Saved};
use super::{Problem, Program, check, function};
use crate::field::Prime;
use crate::graph::{
    self, Body, Closure, Collisions, Column, Control, Graph, GraphBuilder, MAX_CONTROL_NESTING, Node, NodeId,
    Origin, Rule, Shape, Signature, Twiddles, View,
};
use crate::ir::Type;
use crate::kernel::MOST_AXES;
use crate::laws::Laws;
use crate::transform::{Domain, Transform};
use crate::{Error, ErrorKind, Line, Name, Result};

/// The library's own loops and branches come on top of a user's.
const MOST_NESTING: usize = 2 * MAX_CONTROL_NESTING;
/// The longest name or line, in bytes.
const MOST_TEXT_BYTES: usize = 4096;

impl Saved {
    /// The program, if it is whole and valid.
    pub fn open(self) -> Result<Program<'static>> {
        let refusal = |problem| Error::new(ErrorKind::InvalidData, format!("the saved program is {problem}"));
        if self.checksum != self.contents.checksum() {
            return Err(refusal("damaged: its checksum is not that of its contents".into()));
        }
        program(self.contents).map_err(|problem| refusal(format!("not valid: {problem}")))
    }
}

fn program(contents: Contents) -> Result<Program<'static>, Problem> {
    let Contents { arrays, lengths, scalars, inputs, words, columns, texts, primes, graphs } = contents;
    if texts.iter().any(|text| text.len() > MOST_TEXT_BYTES) {
        return Err(format!("a name or a line has more than {MOST_TEXT_BYTES} bytes").into());
    }
    let scalars = scalars.into_iter().map(form::Type::read).collect::<Result<Vec<_>, _>>()?;
    let input = |(ty, extents): (form::Type, Vec<u32>)| {
        let are_extents = extents.len() <= MOST_AXES
            && extents.iter().all(|&k| scalars.get(k as usize) == Some(&Type::U64));
        let extents = are_extents.then(|| extents.iter().map(|&k| k as usize).collect());
        Ok((ty.read()?, extents.ok_or("the shape of an argument is not made of extents")?))
    };
    let inputs = inputs.into_iter().map(input).collect::<Result<_, Problem>>()?;
    let (signature, columns) = (
        Signature { scalars, inputs },
        Vec::from_iter(columns.into_iter().map(|bytes| Cow::Owned(bytes.into_vec()))),
    );
    check::constants(&signature, &words, &columns)?;

    let primes = primes.iter().map(check::prime).collect::<Result<_, _>>()?;
    let mut tables = Tables { texts, primes, graphs: graphs.into_iter().map(Some).collect() };
    let graph = tables.graph(tables.graphs.len().saturating_sub(1) as u32, 0)?;
    check::parameters(
        &graph,
        &signature.scalars,
        &Vec::from_iter(signature.inputs.iter().map(|input| input.0)),
    )?;
    let origin = graph.origins.values().next().cloned();
    let origin =
        origin.unwrap_or(Origin { name: "argument", location: Line::here(), sites: Default::default() });
    Ok(Program {
        graph: Cow::Owned(graph::with_checked_lengths(&graph, &signature, &origin, &<[View]>::to_vec)),
        signature: Cow::Owned(signature),
        words: words.into(),
        columns,
        arrays,
        lengths: lengths.map(|lengths| lengths.into_iter().map(|len| len as usize).collect()),
    })
}

/// What the nodes of a program refer to by number.
pub(super) struct Tables {
    texts: Vec<String>,
    primes: Vec<&'static Prime>,
    /// Each is taken by its one user, so a small file cannot stand for a huge program.
    graphs: Vec<Option<form::Graph>>,
}

pub(super) fn entry<'t, T>(table: &'t [T], number: u32, what: &str) -> Result<&'t T, Problem> {
    table.get(number as usize).ok_or_else(|| format!("there is no {what} {number}").into())
}

impl Tables {
    pub fn prime(&self, number: u32) -> Result<&'static Prime, Problem> {
        entry(&self.primes, number, "prime").copied()
    }

    fn name(&self, number: u32) -> Result<Name, Problem> {
        Ok(Name::interned(entry(&self.texts, number, "text")?))
    }

    fn graph(&mut self, number: u32, depth: usize) -> Result<Graph, Problem> {
        if depth > MOST_NESTING {
            return Err(
                format!("its loops and branches over arrays nest more than {MOST_NESTING} deep").into()
            );
        }
        let saved = self.graphs.get_mut(number as usize).and_then(Option::take);
        let form::Graph { nodes, outputs } = saved.ok_or("a graph is missing, or is used twice")?;
        let mut reader = Reader {
            tables: self,
            depth,
            builder: GraphBuilder::default(),
            ids: Vec::new(),
            sites: Vec::new(),
        };
        for (name, line, node) in nodes {
            let (name, location) = (reader.tables.name(name)?.0, Line::Named(reader.tables.name(line)?));
            let blame = |problem| Problem::from(format!("{problem}, in `{name}` at {location}"));
            let node = reader.node(node).map_err(blame)?;
            let mut sites = std::mem::take(&mut reader.sites).into_iter();
            let origin = Origin { name, location, sites: [(); 2].map(|()| sites.next().unwrap_or_default()) };
            let node = check::node(&mut reader.builder, node, &origin).map_err(blame)?;
            reader.ids.push(reader.builder.add(node, &origin));
        }
        // The one output of a body has all its scalars for a shape.
        let output = |(shape, columns): form::View| {
            Ok(View { shape: reader.columns(&shape)?, columns: reader.columns(&columns)? })
        };
        let outputs = outputs.into_iter().map(output).collect::<Result<_, Problem>>()?;
        Ok(reader.builder.finish(outputs))
    }
}

/// One graph under construction.
struct Reader<'t> {
    tables: &'t mut Tables,
    depth: usize,
    builder: GraphBuilder,
    /// What each saved node has become.
    ids: Vec<NodeId>,
    /// The lines of the closures of the current node.
    sites: Vec<Arc<[Line]>>,
}

fn laws((is_associative, commutes): form::Laws) -> Laws {
    Laws { is_associative, commutes }
}

impl Reader<'_> {
    fn column(&self, (node, index): form::Column) -> Result<Column, Problem> {
        let node = *entry(&self.ids, node, "earlier node")?;
        let exists = (index as usize) < self.builder.graph().nodes[node].width();
        exists.then_some(Column { node, index }).ok_or("a node lacks a column that is used".into())
    }

    fn columns(&self, columns: &[form::Column]) -> Result<Shape, Problem> {
        columns.iter().map(|&column| self.column(column)).collect()
    }

    fn shape(&self, extents: &[form::Column]) -> Result<Shape, Problem> {
        match extents.len() {
            ..=MOST_AXES => self.columns(extents),
            rank => Err(format!("an array has {rank} axes, and the most is {MOST_AXES}").into()),
        }
    }

    fn view(&self, (shape, columns): &form::View) -> Result<View, Problem> {
        Ok(View { shape: self.shape(shape)?, columns: self.columns(columns)? })
    }

    fn closure(&mut self, closure: &form::Closure) -> Result<Closure, Problem> {
        let sites = closure.sites.iter().map(|&line| self.tables.name(line).map(Line::Named));
        self.sites.push(sites.collect::<Result<_, _>>()?);
        let read = |(column, shape): &(_, Vec<_>)| Ok((self.column(*column)?, self.shape(shape)?));
        let reads = closure.reads.iter().map(read).collect::<Result<_, Problem>>()?;
        Ok(Closure { func: function::read(closure, self.tables)?.into(), reads })
    }

    fn optional(&mut self, closure: Option<form::Closure>) -> Result<Option<Closure>, Problem> {
        closure.map(|closure| self.closure(&closure)).transpose()
    }

    fn node(&mut self, node: form::Node) -> Result<Node, Problem> {
        use form::Node as Saved;
        let last_axis = |input: &form::View| input.0.len().saturating_sub(1);
        Ok(match node {
            Saved::Scalar(ty, word) => Node::Scalar { ty: ty.read()?, word },
            Saved::Input(ty, index) => Node::Input { ty: ty.read()?, index },
            Saved::Count(shape) => Node::Count(self.shape(&shape)?),
            Saved::Require(rule, left, right) => {
                let rule = match rule {
                    form::Rule::SameShape => Rule::SameShape,
                    form::Rule::SameCount => Rule::SameCount,
                    form::Rule::NoEmptyRow => Rule::NoEmptyRow,
                    form::Rule::Holds(kind, message) => Rule::Holds(kind.read(), message.into()),
                };
                Node::Require(rule, [self.columns(&left)?, self.columns(&right)?])
            }
            Saved::Map(input, closure) => {
                Node::Map { input: self.view(&input)?, closure: self.closure(&closure)? }
            }
            Saved::Fold { input, combine, seed, laws: own } => Node::Fold {
                input: self.view(&input)?,
                combine: self.closure(&combine)?,
                seed: self.optional(seed)?,
                laws: laws(own),
            },
            Saved::Scan { input, combine, laws: own } => Node::Scan {
                input: self.view(&input)?,
                combine: self.closure(&combine)?,
                axis: last_axis(&input),
                laws: laws(own),
            },
            Saved::Recurrence { input, step, init, is_implied } => Node::Recurrence {
                input: self.view(&input)?,
                step: self.closure(&step)?,
                init: self.closure(&init)?,
                axis: last_axis(&input),
                is_implied,
            },
            Saved::Split(input) => Node::Split(self.view(&input)?),
            Saved::Sort(input, key) => Node::Sort(self.view(&input)?, self.closure(&key)?),
            Saved::Scatter { input, base, combine, laws: own } => Node::Scatter {
                input: self.view(&input)?,
                base: self.view(&base)?,
                combine: self.optional(combine)?,
                collisions: own.map_or(Collisions::Never, |own| Collisions::Any(laws(own))),
            },
            Saved::Control { flow, scalars, columns, bodies, arrays } => {
                let [first, second] =
                    bodies.map(|body| self.tables.graph(body, self.depth + 1).map(Body::new));
                Node::Control(Box::new(Control {
                    flow: flow.read(),
                    scalars: self.columns(&scalars)?.into_vec(),
                    columns: self.columns(&columns)?.into_vec(),
                    bodies: [first?, second?],
                    arrays: arrays.into_iter().map(|array| array.map(|count| count as usize)).collect(),
                }))
            }
            Saved::Radix4(input, None) => Node::Radix4(self.view(&input)?, None),
            Saved::Radix4(input, Some((table, sizes))) => Node::Radix4(
                self.view(&input)?,
                Some(Twiddles { table: self.column(table)?, sizes: self.columns(&sizes)? }),
            ),
            Saved::Transform { input, domain, is_inverse, is_reversed, len } => {
                let domain = match domain {
                    form::Domain::Complex => Domain::Complex,
                    form::Domain::Real(float) => Domain::Real(float.read()?),
                    form::Domain::Field(prime, root) => {
                        let prime = self.tables.prime(prime)?;
                        let root = Some(BigUint::new(root)).filter(|root| *root < prime.order());
                        Domain::field(prime, Some(root.ok_or("a root is not below its modulus")?))
                            .map_err(|error| error.to_string())?
                    }
                };
                let transform = Transform { domain, is_inverse, is_reversed, is_down_columns: false };
                Node::Transform(self.view(&input)?, transform, self.column(len)?)
            }
            Saved::Compute(input, lifetime) => Node::Compute(self.view(&input)?, lifetime.read()),
            Saved::Part(input, border) => Node::Part(self.view(&input)?, border.read()),
        })
    }
}
