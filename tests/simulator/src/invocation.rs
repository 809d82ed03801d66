//! Interprets one invocation of a shader. Memory, barriers and subgroups are left to the caller, so that the
//! same code can run a workgroup or just list its accesses.

use accfuse_compiler::ir::{Access, Block, Func, Op, Stmt, Type, Value, eval};

/// An instruction that an invocation cannot evaluate alone, such as a load or a barrier.
pub(crate) struct Event<'a> {
    pub value: Value,
    pub args: &'a [(Type, u64)],
    /// For each loop around it, the number of the loop's first value and that of its iteration.
    pub iterations: &'a [u32],
}

/// Runs an invocation. `ids` are the numbers of its workgroup, and of itself in that. Missing arguments are 0.
/// `world` gives the value of each event.
pub(crate) fn run(func: &Func, arguments: &[u32], ids: [u64; 2], world: &mut dyn FnMut(Event) -> u64) {
    let values = vec![0; func.insts.len()];
    Invocation { func, arguments, ids, values, args: Vec::new(), iterations: Vec::new(), world }
        .block(&func.body);
}

/// One access that an invocation makes.
pub struct Touch {
    /// Its instruction.
    pub value: Value,
    /// What that touches.
    pub access: Access,
    /// Its first operand.
    pub index: u64,
    /// The iteration of each loop around it. Neighbours that agree in these make it together.
    pub iterations: Vec<u32>,
}

/// The accesses of an invocation that has no subgroup and whose loads all give 0, in order.
pub fn touches(func: &Func, arguments: &[u32], ids: [u64; 2]) -> Vec<Touch> {
    let mut touches = Vec::new();
    run(func, arguments, ids, &mut |Event { value, args, iterations }| {
        let touch = |access| Touch { value, access, index: args[0].1, iterations: iterations.to_vec() };
        touches.extend(func[value].op.access().map(touch));
        0
    });
    touches
}

struct Invocation<'f> {
    func: &'f Func,
    arguments: &'f [u32],
    ids: [u64; 2],
    values: Vec<u64>,
    /// Room for the operands of one instruction.
    args: Vec<(Type, u64)>,
    iterations: Vec<u32>,
    world: &'f mut dyn FnMut(Event) -> u64,
}

impl Invocation<'_> {
    fn get(&self, value: Value) -> u64 {
        self.values[value.as_u32() as usize]
    }

    fn set(&mut self, values: &[Value], bits: &[u64]) {
        values.iter().zip(bits).for_each(|(value, &bits)| self.values[value.as_u32() as usize] = bits);
    }

    fn block(&mut self, block: &Block) -> Vec<u64> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.values[value.as_u32() as usize] = self.inst(*value),
                Stmt::If(branch) => {
                    let results = self.block(&branch.arms[usize::from(self.get(branch.test) == 0)]);
                    self.set(&branch.outputs, &results);
                }
                Stmt::Loop(repeat) => {
                    let mut state = Vec::from_iter(repeat.init.iter().map(|&value| self.get(value)));
                    for iteration in 0.. {
                        self.iterations.extend([repeat.state[0].as_u32(), iteration]);
                        self.set(&repeat.state, &state);
                        let next = (self.block(&repeat.head)[0] != 0).then(|| self.block(&repeat.body));
                        self.iterations.truncate(self.iterations.len() - 2);
                        let Some(next) = next else { break };
                        state = next;
                    }
                    self.set(&repeat.outputs, &state);
                }
            }
        }
        block.results.iter().map(|&value| self.get(value)).collect()
    }

    fn inst(&mut self, value: Value) -> u64 {
        let inst = &self.func[value];
        self.args.clear();
        self.args
            .extend(inst.args.iter().map(|&arg| (self.func.ty(arg), self.values[arg.as_u32() as usize])));
        let word = |word: u32| u64::from(self.arguments.get(word as usize).copied().unwrap_or(0));
        match inst.op {
            Op::GroupId => self.ids[0],
            Op::LocalId => self.ids[1],
            Op::Argument(first) => (word(first) | word(first + 1) << 32) & inst.ty.mask(),
            op => eval(op, inst.ty, &self.args).unwrap_or_else(|| {
                (self.world)(Event { value, args: &self.args, iterations: &self.iterations })
            }),
        }
    }
}
