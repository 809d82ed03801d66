//! Makes the saved form of a program.

use cranelift_entity::{EntityRef, SecondaryMap};
use indexmap::IndexSet;
use serde_bytes::ByteBuf;

use super::form::{self, Contents, Instruction, Saved};
use super::{Problem, Program};
use crate::field::{Modular, Prime};
use crate::graph::{Closure, Collisions, Column, Graph, Node, Origin, Rule, View};
use crate::ir::{Block, Func, Op, Stmt, Value};
use crate::laws::Laws;
use crate::transform::Domain;
use crate::{Error, Line, Result};

impl Saved {
    /// The form of a program as it was traced.
    pub fn new(program: Program) -> Result<Self> {
        let Program { graph, signature, words, columns, arrays, lengths } = program;
        let mut writer = Writer::default();
        writer.graph(&graph).map_err(Error::internal)?;
        let prime = |&&Prime { modulus, generator, is_mersenne }: &&Prime| form::Prime {
            modulus: modulus.into(),
            generator,
            is_mersenne,
        };
        let input = |(ty, extents): &(_, Vec<usize>)| {
            (form::Type::of(*ty), extents.iter().map(|&place| place as u32).collect())
        };
        let contents = Contents {
            arrays,
            lengths: lengths.map(|lengths| lengths.into_iter().map(|len| len as u64).collect()),
            scalars: signature.scalars.iter().copied().map(form::Type::of).collect(),
            inputs: signature.inputs.iter().map(input).collect(),
            words: words.into(),
            columns: columns.into_iter().map(ByteBuf::from).collect(),
            texts: writer.texts.into_iter().collect(),
            primes: writer.primes.iter().map(prime).collect(),
            graphs: writer.graphs,
        };
        Ok(Self { accfuse_program: form::VERSION, checksum: contents.checksum(), contents })
    }

    /// Recomputes its checksum, so that a test can get damaged contents past that first check.
    #[doc(hidden)]
    pub fn reseal(&mut self) {
        self.checksum = self.contents.checksum();
    }
}

#[derive(Default)]
struct Writer {
    texts: IndexSet<String>,
    primes: IndexSet<&'static Prime>,
    graphs: Vec<form::Graph>,
}

fn column(Column { node, index }: Column) -> form::Column {
    (node.index() as u32, index)
}

fn columns(columns: &[Column]) -> Vec<form::Column> {
    columns.iter().copied().map(column).collect()
}

fn view(view: &View) -> form::View {
    (columns(&view.shape), columns(&view.columns))
}

fn laws(laws: &Laws) -> form::Laws {
    (laws.is_associative, laws.commutes)
}

impl Writer {
    fn text(&mut self, text: impl ToString) -> u32 {
        self.texts.insert_full(text.to_string()).0 as u32
    }

    fn prime(&mut self, prime: &'static Prime) -> u32 {
        self.primes.insert_full(prime).0 as u32
    }

    fn graph(&mut self, graph: &Graph) -> Result<u32, Problem> {
        let node = |(node, origin): (&Node, &Origin)| {
            Ok((self.text(origin.name), self.text(origin.location), self.node(node, origin)?))
        };
        let nodes =
            graph.nodes.values().zip(graph.origins.values()).map(node).collect::<Result<_, Problem>>()?;
        self.graphs.push(form::Graph { nodes, outputs: graph.outputs.iter().map(view).collect() });
        Ok(self.graphs.len() as u32 - 1)
    }

    fn node(&mut self, node: &Node, origin: &Origin) -> Result<form::Node, Problem> {
        let closures =
            node.closures().zip(&origin.sites).map(|(closure, sites)| self.closure(closure, sites));
        let mut closures = closures.collect::<Result<Vec<_>, _>>()?.into_iter();
        let (first, second) = (closures.next(), closures.next());
        let needed = |closure: Option<form::Closure>| closure.expect("the node has this closure");
        let input = node.input().map(view).unwrap_or_default();
        let last_axis = input.0.len().wrapping_sub(1);
        Ok(match node {
            Node::Scalar { ty, word } => form::Node::Scalar(form::Type::of(*ty), *word),
            Node::Input { ty, index } => form::Node::Input(form::Type::of(*ty), *index),
            Node::Count(shape) => form::Node::Count(columns(shape)),
            Node::Require(rule, [left, right]) => {
                let rule = match rule {
                    Rule::SameShape => form::Rule::SameShape,
                    Rule::SameCount => form::Rule::SameCount,
                    Rule::NoEmptyRow => form::Rule::NoEmptyRow,
                    Rule::Holds(kind, message) => {
                        form::Rule::Holds(form::ErrorKind::of(*kind)?, message.to_string())
                    }
                };
                form::Node::Require(rule, columns(left), columns(right))
            }
            Node::Map { .. } => form::Node::Map(input, needed(first)),
            Node::Fold { laws: own, .. } => {
                form::Node::Fold { input, combine: needed(first), seed: second, laws: laws(own) }
            }
            Node::Scan { laws: own, axis, .. } if *axis == last_axis => {
                form::Node::Scan { input, combine: needed(first), laws: laws(own) }
            }
            &Node::Recurrence { axis, is_implied, .. } if axis == last_axis => {
                form::Node::Recurrence { input, step: needed(first), init: needed(second), is_implied }
            }
            Node::Split(_) => form::Node::Split(input),
            Node::Sort(..) => form::Node::Sort(input, needed(first)),
            Node::Scatter {
                base, collisions: collisions @ (Collisions::Never | Collisions::Any(_)), ..
            } => {
                let laws = if let Collisions::Any(own) = collisions { Some(laws(own)) } else { None };
                form::Node::Scatter { input, base: view(base), combine: first, laws }
            }
            Node::Control(control) => form::Node::Control {
                flow: form::Flow::of(control.flow)?,
                scalars: columns(&control.scalars),
                columns: columns(&control.columns),
                bodies: [self.graph(&control.bodies[0].graph)?, self.graph(&control.bodies[1].graph)?],
                arrays: control.arrays.iter().map(|array| array.map(|count| count as u32)).collect(),
            },
            Node::Radix4(_, twiddles) => form::Node::Radix4(
                input,
                twiddles.as_ref().map(|own| (column(own.table), [0, 1, 2].map(|k| column(own.sizes[k])))),
            ),
            Node::Transform(_, transform, len) if !transform.is_down_columns => form::Node::Transform {
                input,
                domain: match &transform.domain {
                    Domain::Complex => form::Domain::Complex,
                    Domain::Real(float) => form::Domain::Real(form::Type::of(*float)),
                    Domain::Field { prime, root, .. } => {
                        form::Domain::Field(self.prime(prime), root.to_u32_digits())
                    }
                },
                is_inverse: transform.is_inverse,
                is_reversed: transform.is_reversed,
                len: column(*len),
            },
            Node::Compute(_, lifetime) => form::Node::Compute(input, form::Lifetime::of(*lifetime)?),
            Node::Part(_, border) => form::Node::Part(input, form::Border::of(*border)?),
            _ => return Err(format!("the node of `{}` cannot be saved", origin.name).into()),
        })
    }

    fn closure(
        &mut self,
        Closure { func, reads }: &Closure,
        sites: &[Line],
    ) -> Result<form::Closure, Problem> {
        let mut code = Code { writer: self, func, numbers: SecondaryMap::new(), count: 0, code: Vec::new() };
        code.define(&func.params);
        let results = code.block(&func.body)?;
        Ok(form::Closure {
            params: func.params.iter().map(|&param| form::Type::of(func.ty(param))).collect(),
            code: code.code,
            results,
            reads: reads.iter().map(|(own, shape)| (column(*own), columns(shape))).collect(),
            sites: sites.iter().map(|line| self.text(line)).collect(),
        })
    }

    fn op(&mut self, op: Op) -> Result<form::Op, Problem> {
        Ok(match op {
            Op::Const(bits) => form::Op::Const(bits),
            Op::Math(function) => form::Op::Math(form::MathFn::of(function)?),
            Op::Modular(Modular::Dot(terms), prime) => form::Op::Dot(terms, self.prime(prime)),
            Op::Modular(op, prime) => form::Op::Modular(form::Modular::of(op)?, self.prime(prime)),
            Op::Carryless(half) => form::Op::Carryless(half),
            Op::Part(k) => form::Op::Part(k),
            Op::Coord(axis) => form::Op::Coord(axis),
            Op::Read { slot, site } => form::Op::Read(slot, site),
            Op::NonZero(site) => form::Op::NonZero(site),
            op => form::Op::Plain(form::Plain::of(op)?),
        })
    }
}

/// The instructions of one function so far.
struct Code<'a> {
    writer: &'a mut Writer,
    func: &'a Func,
    numbers: SecondaryMap<Value, u32>,
    count: u32,
    code: Vec<Instruction>,
}

impl Code<'_> {
    fn define(&mut self, values: &[Value]) {
        for &value in values {
            self.numbers[value] = self.count;
            self.count += 1;
        }
    }

    fn numbers(&self, values: &[Value]) -> Vec<u32> {
        values.iter().map(|&value| self.numbers[value]).collect()
    }

    /// Writes the statements, and gives the results.
    fn block(&mut self, block: &Block) -> Result<Vec<u32>, Problem> {
        for stmt in &block.stmts {
            let operands = self.numbers(stmt.operands(self.func));
            let last = match stmt {
                Stmt::Let(value) => {
                    let inst = &self.func[*value];
                    Instruction::Let(self.writer.op(inst.op)?, form::Type::of(inst.ty), operands)
                }
                Stmt::If(branch) => {
                    self.code.push(Instruction::If(operands[0]));
                    let results = self.block(&branch.arms[0])?;
                    self.code.push(Instruction::Else(results));
                    Instruction::EndIf(self.block(&branch.arms[1])?)
                }
                Stmt::Loop(repeat) => {
                    self.code.push(Instruction::Loop(form::LoopKind::of(repeat.kind)?, operands));
                    self.define(&repeat.state);
                    let test = self.block(&repeat.head)?[0];
                    self.code.push(Instruction::While(test));
                    Instruction::EndLoop(self.block(&repeat.body)?)
                }
            };
            self.code.push(last);
            self.define(stmt.outputs());
        }
        Ok(self.numbers(&block.results))
    }
}
