//! Scalar sums, differences and products of two words. Carries stay in the flags while they can.

use accfuse_compiler::ir::{Op, Value};
use iced_x86::Mnemonic::{self, *};
use smallvec::smallvec;

use super::assembler::Flags;
use super::function::Emitter;
use super::machine::{Arg, Cond, Place, Reg, WORD, imm};
use super::scalar::RDX;
use crate::patterns::Carry;

const ZERO: Place = Place::Imm(0, WORD);

/// The additions that carry through the carry flag alone, and through the overflow flag alone.
const CHAINS: [Mnemonic; 2] = [Adcx, Adox];

impl Emitter<'_> {
    /// Emits the operation that `value` is a half of. `halves` are the low and the high one, if they are
    /// used.
    pub fn halves(&mut self, value: Value, halves: [Option<Value>; 2]) {
        let regs = match Carry::of(self.func[value].op).expect("it has halves").0 {
            Carry::MulAdd => self.multiply_add(value, halves),
            Carry::Add => self.with_carry(value, halves[1], [Add, Adc]),
            Carry::Sub => self.with_carry(value, halves[1], [Sub, Sbb]),
        };
        for (half, reg) in halves.into_iter().zip(regs) {
            half.inspect(|&half| self.places[half] = smallvec![reg.into()]);
        }
    }

    fn with_carry(&mut self, value: Value, high: Option<Value>, [first, next]: [Mnemonic; 2]) -> [Reg; 2] {
        let args = &self.func[value].args;
        let [x, y, carry] = [0, 1, 2].map(|k| self.scalar(args[k]));
        let is_held = matches!(self.asm.held, Some(Flags::Condition(held, Cond::Below)) if held == args[2]);
        if carry != ZERO && !is_held {
            self.asm.test(Bt, [carry, imm(0)]);
        }
        let low = self.asm.update(if carry == ZERO { first } else { next }, x, &[y]);
        [low, high.map_or(low, |high| self.flag(high, Cond::Below))]
    }

    /// In a row of a long multiplication, each high word is added to the next low word. The carries of that
    /// addition and of the other addend run as two chains, in `adcx` and `adox`, and are added up only at
    /// the end.
    fn multiply_add(&mut self, value: Value, halves: [Option<Value>; 2]) -> [Reg; 2] {
        let args = &self.func[value].args;
        let users = halves.iter().flatten().count() as u32;
        let continued = match self.asm.held.clone() {
            Some(Flags::Carries { value: carry, product, chains, closing })
                if self.uses.count(carry) == users =>
            {
                (2..4).find(|&k| args[k] == carry).map(|k| (k, product, chains, closing))
            }
            _ => None,
        };
        let mut addends = [args[3], args[2]].map(|addend| self.scalar(addend));
        let is_continued = |high: &Value| {
            self.has_adx
                && self
                    .uses
                    .last(*high)
                    .is_some_and(|user| matches!(self.func[user].op, Op::MulAddLow | Op::MulAddHigh))
        };
        let mut chains = match continued {
            Some((k, product, chains, closing)) => {
                self.asm.program.insts[closing].fill_with(|| None);
                addends[3 - k] = product.into();
                chains
            }
            None if halves[1].as_ref().is_some_and(is_continued) => {
                let zero = self.asm.reg(ZERO).into();
                self.asm.test(Test, [zero, zero]);
                [false; 2]
            }
            None => return self.multiply_add_unchained(value, addends),
        };
        let [mut low, product] = self.multiply(value);
        for k in 0..2 {
            chains[k] |= addends[k] != ZERO;
            if chains[k] {
                low = self.asm.update(CHAINS[k], low, &[addends[k]]);
            }
        }
        let (start, zero) = (self.asm.program.insts.len(), self.asm.reg(ZERO).into());
        let high =
            (0..2).filter(|&k| chains[k]).fold(product, |high, k| self.asm.update(CHAINS[k], high, &[zero]));
        let closing = start..self.asm.program.insts.len();
        self.asm.held = halves[1].map(|value| Flags::Carries { value, product, chains, closing });
        [low, high]
    }

    fn multiply_add_unchained(&mut self, value: Value, addends: [Place; 2]) -> [Reg; 2] {
        let [mut low, mut high] = self.multiply(value);
        for addend in addends.into_iter().filter(|&addend| addend != ZERO) {
            low = self.asm.update(Add, low, &[addend]);
            high = self.asm.update(Adc, high, &[ZERO]);
        }
        [low, high]
    }

    /// `mulx` takes one factor in `rdx`. The products of a row have a factor in common, so that one stays
    /// there.
    fn multiply(&mut self, value: Value) -> [Reg; 2] {
        let args = &self.func[value].args;
        let [other, common] =
            if self.factor == Some(args[0]) { [args[1], args[0]] } else { [args[0], args[1]] };
        self.factor = Some(common);
        let [other, common] = [other, common].map(|factor| self.scalar(factor));
        let common =
            if common.is_reg() { self.asm.reg(common) } else { self.asm.shared(Mov, WORD, &[common]) };
        let [low, high] = [(); 2].map(|()| self.asm.fresh(WORD));
        self.asm.emit(
            Mulx,
            [Arg::Out(high), Arg::Out(low), Arg::In(other), Arg::ImpliedIn(common, RDX)],
            None,
        );
        [low, high]
    }
}
