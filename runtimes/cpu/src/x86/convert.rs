//! Casts whose result is in vector registers, and those of scalar floats.

use accfuse_compiler::ir::{Inst, Type, Value};
use iced_x86::Mnemonic::*;
use smallvec::smallvec;

use super::assembler::Assembler;
use super::function::{Emitter, Places};
use super::lanes::XMM;
use super::machine::{Place, Reg};
use super::scalar::general;

impl Emitter<'_> {
    /// `x` cast to `to`.
    pub fn convert(&mut self, x: Value, to: Type) -> Places {
        let Inst { ty: from, lanes, .. } = self.func[x];
        let sizes = [from.bytes(), to.bytes()];
        if self.is_general(x) {
            let x = self.scalar(x);
            return smallvec![self.asm.float_of(x, from, to).into()];
        }
        if from == Type::Bool {
            let one = if to.is_float() { to.float_bits(1.0) } else { 1 };
            return self.where_true(x, to.bytes(), one);
        }
        let vector = self.vector(x);
        let (int, float) = if from.is_int() { (from, to) } else { (to, from) };
        if float.is_int() || from == to {
            return self.asm.resize(vector, lanes, sizes, from.is_signed());
        }
        if int.is_int() && int.bits() == 64 && !self.asm.has_avx512() {
            return self.asm.assemble(lanes, to.bytes(), |asm, k| {
                if from.is_float() {
                    let lane = asm.extract(&vector, u32::from(k) * sizes[0], sizes[0]);
                    return asm.truncate(lane, from, to).into();
                }
                let lane = asm.lane(&vector, k, 8);
                let converted = asm.float_of(lane, from, to);
                asm.low_lane(converted.into(), sizes[1])
            });
        }
        let by_type = match (from.is_float(), float) {
            _ if int.is_float() => [if to == Type::F64 { Vcvtps2pd } else { Vcvtpd2ps }; 4],
            (false, Type::F32) => [Vcvtudq2ps, Vcvtdq2ps, Vcvtuqq2ps, Vcvtqq2ps],
            (false, _) => [Vcvtudq2pd, Vcvtdq2pd, Vcvtuqq2pd, Vcvtqq2pd],
            (true, Type::F32) => [Vcvttps2udq, Vcvttps2dq, Vcvttps2uqq, Vcvttps2qq],
            (true, _) => [Vcvttpd2udq, Vcvttpd2dq, Vcvttpd2uqq, Vcvttpd2qq],
        };
        let mnemonic = by_type[2 * usize::from(int.bits() == 64) + usize::from(int.is_signed())];
        self.asm.convert(&vector, lanes, sizes, |asm, kind, x| asm.def(mnemonic, kind, &[x]))
    }
}

impl Assembler<'_> {
    /// The float nearest to a scalar integer or `bool`.
    pub fn float_of(&mut self, x: Place, from: Type, to: Type) -> Reg {
        let is_signed = from.is_signed() || from.bits() < 32;
        let by_sign = if to == Type::F32 { [Vcvtusi2ss, Vcvtsi2ss] } else { [Vcvtusi2sd, Vcvtsi2sd] };
        // The upper lanes are copied from an operand. Zeros there avoid a false dependency.
        let zeros = self.constant(XMM, 8, |_| 0);
        self.def(by_sign[usize::from(is_signed)], XMM, &[zeros, x])
    }

    /// The first lane of `x`, rounded toward zero.
    pub fn truncate(&mut self, x: Place, from: Type, to: Type) -> Reg {
        let by_sign = if from == Type::F32 { [Vcvttss2usi, Vcvttss2si] } else { [Vcvttsd2usi, Vcvttsd2si] };
        self.def(by_sign[usize::from(to.is_signed())], general(to), &[x])
    }
}
