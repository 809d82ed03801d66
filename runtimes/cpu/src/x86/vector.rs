//! Numbers in vector registers: those with several lanes, and all floats.

use accfuse_compiler::Result;
use accfuse_compiler::ir::{CHUNK_BYTES, Inst, Op, PairOp, Type, Value};
use iced_x86::Mnemonic::{self, *};
use smallvec::{SmallVec, smallvec};

use super::function::{Emitter, Places, illegal};
use super::lanes::{XMM, sized};
use super::machine::{Kind, Masking, Place, imm};
use crate::patterns::permuted_byte;

/// The truth tables of the three operands of `vpternlog`.
const OPERAND_TABLES: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// The instruction that is `op` on every lane, if it takes just the operands of `op`.
pub fn plain(op: Op, ty: Type, has_avx512: bool) -> Option<Mnemonic> {
    let float = |[single, double]: [Mnemonic; 2]| if ty == Type::F32 { single } else { double };
    let int = |mnemonics| sized(ty.bytes(), mnemonics);
    let logic =
        |avx2, avx512: [Mnemonic; 2]| if has_avx512 { avx512[usize::from(ty.bits() == 64)] } else { avx2 };
    let mnemonic = match (op, ty.is_float()) {
        (Op::Add, true) => float([Vaddps, Vaddpd]),
        (Op::Sub, true) => float([Vsubps, Vsubpd]),
        (Op::Mul, true) => float([Vmulps, Vmulpd]),
        (Op::Div, true) => float([Vdivps, Vdivpd]),
        (Op::Sqrt, true) => float([Vsqrtps, Vsqrtpd]),
        (_, true) => return None,
        (Op::Add, _) => int([Vpaddb, Vpaddw, Vpaddd, Vpaddq]),
        (Op::Sub, _) => int([Vpsubb, Vpsubw, Vpsubd, Vpsubq]),
        (Op::Mul, _) => int([INVALID, Vpmullw, Vpmulld, Vpmullq]),
        (Op::MulWords, _) => Vpmuludq,
        (Op::MulSignedWords, _) => Vpmuldq,
        (Op::Pairs(PairOp::Add), _) => Vpaddw,
        (Op::Pairs(PairOp::Sub), _) => Vpsubw,
        (Op::Pairs(PairOp::Mul), _) => Vpmullw,
        (Op::Pairs(PairOp::MulRounded), _) => Vpmulhrsw,
        (Op::Pairs(PairOp::Dot), _) => Vpmaddwd,
        (Op::Abs, _) if ty.is_signed() => int([Vpabsb, Vpabsw, Vpabsd, Vpabsq]),
        (Op::Min, _) if ty.is_signed() => int([Vpminsb, Vpminsw, Vpminsd, Vpminsq]),
        (Op::Max, _) if ty.is_signed() => int([Vpmaxsb, Vpmaxsw, Vpmaxsd, Vpmaxsq]),
        (Op::Min, _) => int([Vpminub, Vpminuw, Vpminud, Vpminuq]),
        (Op::Max, _) => int([Vpmaxub, Vpmaxuw, Vpmaxud, Vpmaxuq]),
        (Op::And, _) => logic(Vpand, [Vpandd, Vpandq]),
        (Op::Or, _) => logic(Vpor, [Vpord, Vporq]),
        (Op::Xor, _) => logic(Vpxor, [Vpxord, Vpxorq]),
        _ => return None,
    };
    Some(mnemonic)
}

impl Emitter<'_> {
    /// The places of a vector of numbers. A constant stays in memory unless it is read several
    /// times: a load costs less than the registers that constants would hold throughout a loop.
    pub fn vector(&mut self, value: Value) -> Places {
        let (Inst { op, ty, .. }, (kind, count)) = (&self.func[value], self.registers(value));
        if let Op::Iota(step) = *op {
            let first = |k: usize| k as u64 * u64::from(kind.bytes() / ty.bytes());
            let part = |k| {
                self.asm.constant(kind, ty.bytes(), |lane| (first(k) + u64::from(lane)).wrapping_mul(step))
            };
            return (0..count).map(part).collect();
        }
        match self.func.constant(value) {
            Some(bits) => self.repeated(bits, ty.bytes(), (kind, count)),
            // The broadcast is rematerialised, so that it holds no register from one use to the next.
            None if self.places[value].is_empty() && !self.uses.is_local(value) => {
                let x = self.scalar(self.func[value].args[0]);
                smallvec![self.asm.def(if *ty == Type::F32 { Vbroadcastss } else { Vbroadcastsd }, kind, &[x]).into(); count]
            }
            None if self.places[value].is_empty() => {
                smallvec![self.splat(self.func[value].args[0], kind); count]
            }
            None => self.places[value].clone(),
        }
    }

    /// `count` registers with `bits` in each lane of `bytes`.
    pub fn repeated(&mut self, bits: u64, bytes: u32, (kind, count): (Kind, usize)) -> Places {
        let constant = self.asm.constant(kind, bytes, |_| bits);
        smallvec![if count > 1 { self.asm.reg(constant).into() } else { constant }; count]
    }

    /// `mnemonic` on each register of `operands`, and then `more`.
    pub fn each(&mut self, mnemonic: Mnemonic, operands: &[Places], more: &[Place]) -> Places {
        let part = |k: usize| {
            let sources: Places =
                operands.iter().map(|operand| operand[k]).chain(more.iter().copied()).collect();
            self.asm.def(mnemonic, sources[0].kind(), &sources).into()
        };
        (0..operands[0].len()).map(part).collect()
    }

    /// The same for an instruction that overwrites its first operand.
    fn each_in_place(&mut self, mnemonic: Mnemonic, operands: [Value; 3], more: &[Place]) -> Places {
        let [target, x, y] = operands.map(|operand| self.vector(operand));
        let part = |k: usize| self.asm.update(mnemonic, target[k], &[&[x[k], y[k]], more].concat()).into();
        (0..target.len()).map(part).collect()
    }

    /// The operands of a plain instruction. Only the last can be in memory.
    pub fn operands(&mut self, inst: &Inst) -> SmallVec<[Places; 2]> {
        let mut operands: SmallVec<[Places; 2]> = inst.args.iter().map(|&arg| self.vector(arg)).collect();
        if (inst.op.commutes() || matches!(inst.op, Op::MulWords | Op::MulSignedWords))
            && !operands[0][0].is_reg()
        {
            operands.swap(0, 1);
        }
        operands
    }

    /// An instruction whose result is numbers in vector registers, and that touches no memory.
    pub fn vector_inst(&mut self, value: Value) -> Result<Places> {
        let (func, inst, layout) = (self.func, &self.func[value], self.registers(value));
        let (op, ty, bytes) = (inst.op, inst.ty, inst.ty.bytes());
        if let Some(fused) = self.logic(value) {
            return Ok(fused);
        }
        if let Some(mnemonic) = plain(op, ty, self.asm.has_avx512()) {
            let operands = self.operands(inst);
            return Ok(self.each(mnemonic, &operands, &[]));
        }
        Ok(match (op, &inst.args[..]) {
            // A broadcast from memory is put off until its first use, so that it holds no register until
            // then.
            (Op::Splat, &[x])
                if self.uses.is_local(value) && func[x].op.is_pure() && !self.places[x][0].is_reg() =>
            {
                Places::new()
            }
            // This one would be spilled and reloaded for each register of each use, so rematerialising it
            // is cheaper.
            (Op::Splat, &[x])
                if self.has_many_splats
                    && !self.uses.is_local(value)
                    && ty.is_float()
                    && layout.1 > 1
                    && func[x].op.is_pure() =>
            {
                Places::new()
            }
            (Op::Splat, &[x]) => smallvec![self.splat(x, layout.0); layout.1],
            (Op::Select, _) => self.extremum(inst).unwrap_or_else(|| self.select(value)),
            (Op::Cast, &[x]) => self.convert(x, ty),
            (Op::Bitcast, &[x]) if self.is_general(x) => {
                let x = self.scalar(x);
                smallvec![self.asm.vector_of(x).into()]
            }
            // Between two products, the high words need not be joined only to be split again.
            (Op::Words(k), &[x]) if func[x].op == Op::HighWords && self.uses.is_local(x) => {
                let wide = self.vector(func[x].args[usize::from(k)]);
                self.each(Vmovshdup, &[wide], &[])
            }
            (Op::Bitcast | Op::AtMost(_) | Op::Words(0), &[x]) => self.loaded(x),
            (Op::Words(_), &[x]) => {
                let x = self.vector(x);
                self.each(Vmovshdup, &[x], &[])
            }
            (Op::HighWords, &[evens, odds]) => {
                let halves = [evens, odds].map(|half| self.loaded(half));
                self.high_words(halves)
            }
            (Op::Abs, &[x]) if ty.is_int() => self.loaded(x),
            (Op::Neg, &[x]) if ty.is_int() => {
                let operands = [self.repeated(0, bytes, layout), self.vector(x)];
                self.each(sized(bytes, [Vpsubb, Vpsubw, Vpsubd, Vpsubq]), &operands, &[])
            }
            (Op::Neg | Op::Abs | Op::Not, &[x]) => {
                let (mnemonic, bits) = match op {
                    Op::Neg => (Vxorps, 1 << (ty.bits() - 1)),
                    Op::Abs => (Vandps, ty.mask() >> 1),
                    _ => (self.asm.either(Vpxor, Vpxord), u64::MAX),
                };
                let operands = [self.vector(x), self.repeated(bits, bytes, layout)];
                self.each(mnemonic, &operands, &[])
            }
            (Op::RoundEven | Op::Floor | Op::Ceil | Op::Trunc, &[x]) => {
                const NO_INEXACT_EXCEPTION: i64 = 8;
                let mode = [Op::RoundEven, Op::Floor, Op::Ceil, Op::Trunc]
                    .iter()
                    .take_while(|&&other| other != op)
                    .count();
                let [avx2, avx512] =
                    if ty == Type::F32 { [Vroundps, Vrndscaleps] } else { [Vroundpd, Vrndscalepd] };
                let x = self.vector(x);
                self.each(self.asm.either(avx2, avx512), &[x], &[imm(mode as i64 | NO_INEXACT_EXCEPTION)])
            }
            (Op::Fma, _) => self.multiply_add_floats(value),
            (Op::MulAdd52(half), &[x, y, sum]) => {
                self.each_in_place([Vpmadd52luq, Vpmadd52huq][usize::from(half)], [sum, x, y], &[])
            }
            // The multiplier gives a whole product for each pair of lanes, of the even ones or the odd.
            (Op::Carryless(half), &[x, y]) => {
                let factors = self.loaded(x).into_iter().zip(self.vector(y));
                let part = |(x, y): (Place, Place)| {
                    let products = [0, 0x11]
                        .map(|lanes| self.asm.shared(Vpclmulqdq, x.kind(), &[x, y, imm(lanes)]).into());
                    self.asm.def([Vpunpcklqdq, Vpunpckhqdq][usize::from(half)], x.kind(), &products).into()
                };
                factors.map(part).collect()
            }
            (Op::MulAddHigh, _) if bytes == 4 => self.high_products(inst),
            (Op::MulAddHigh, &[x, y, ..]) if bytes == 2 => {
                let factors = [x, y].map(|factor| self.vector(factor));
                self.each(Vpmulhuw, &factors, &[])
            }
            (Op::Div | Op::DivWide, _) => self.divide(inst),
            (Op::Shl | Op::Shr | Op::Rotate, _) => self.shift(value),
            (Op::CountOnes | Op::LeadingZeros, &[x]) => {
                let (from, x) = (func.ty(x).bytes(), self.vector(x));
                let by_size = if op == Op::CountOnes { [Vpopcntd, Vpopcntq] } else { [Vplzcntd, Vplzcntq] };
                let counts = self.each(by_size[usize::from(from == 8)], &[x], &[]);
                // A count is mostly widened again, or is the amount of a shift.
                self.resized.insert((value, from), counts.clone());
                self.asm.resize(counts, inst.lanes, [from, 4], false)
            }
            (Op::LookUp(table), &[x]) => {
                let table = self.asm.constant(layout.0, 1, |k| table >> (4 * (k % 16)) & 15);
                let operands = [smallvec![self.asm.reg(table).into(); layout.1], self.vector(x)];
                self.each(Vpshufb, &operands, &[])
            }
            (Op::SumBytes, &[x]) => {
                let operands = [self.vector(x), self.repeated(0, bytes, layout)];
                self.each(Vpsadbw, &operands, &[])
            }
            (Op::SwapBytes, &[x]) => {
                self.loaded(x).into_iter().map(|x| self.asm.flip_bytes(x, bytes - 1)).collect()
            }
            (Op::Lane(first) | Op::Slice(first), &[x]) if first % inst.lanes == 0 => {
                let (x, len) = (self.loaded(x), layout.0.bytes().min(u32::from(inst.lanes) * bytes));
                (0..layout.1 as u32)
                    .map(|k| self.asm.extract(&x, u32::from(first) * bytes + k * len, len))
                    .collect()
            }
            (Op::Shuffle(shuffle), _) => self.shuffle(value, shuffle),
            (Op::Join, chunks) if let Some(joined) = self.permute_chunks(chunks, layout) => smallvec![joined],
            (Op::Join, chunks) => {
                let chunks = chunks.iter().map(|&chunk| self.vector(chunk)[0]).collect();
                self.asm.concatenate(chunks, CHUNK_BYTES)
            }
            (Op::ZipChunks(half), &[x, y]) => (self.vector(x).into_iter().zip(self.vector(y)))
                .map(|(x, y)| self.asm.zip_chunks([x, y], bytes, half.into()))
                .collect(),
            (Op::Permute { sources, kept }, &[x]) => {
                let table = self.asm.constant(layout.0, 1, |k| permuted_byte(sources, kept, bytes, k).into());
                let x = self.vector(x);
                self.each(Vpshufb, &[x], &[table])
            }
            _ => return Err(illegal(inst)),
        })
    }

    /// Loads a vector into registers. This is for a value that aliases it, and may have more uses than it
    /// has.
    fn loaded(&mut self, value: Value) -> Places {
        self.vector(value).into_iter().map(|place| self.asm.reg(place).into()).collect()
    }

    /// A register with the scalar `x` in each lane.
    fn splat(&mut self, x: Value, kind: Kind) -> Place {
        let (bytes, x) = (self.func.ty(x).bytes(), self.scalar(x));
        self.broadcast(x, bytes, kind)
    }

    pub fn broadcast(&mut self, mut x: Place, bytes: u32, kind: Kind) -> Place {
        if matches!(x, Place::Reg(_) | Place::Imm(..)) && x.kind() != XMM && !self.asm.has_avx512() {
            x = self.asm.vector_of(x).into();
        }
        self.asm
            .shared(sized(bytes, [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq]), kind, &[x])
            .into()
    }

    /// Lane `k` of a vector of integers, extended with zeros.
    pub fn lane(&mut self, vector: Value, k: u8) -> Place {
        let (bytes, vector) = (self.func.ty(vector).bytes(), self.vector(vector));
        self.asm.lane(&vector, k, bytes)
    }

    /// A select of the lesser or the greater of two floats as one `min` or `max`. Like the select, that
    /// gives its second operand unless the comparison holds.
    fn extremum(&mut self, select: &Inst) -> Option<Places> {
        let (test, chosen) = (&self.func[select.args[0]], [select.args[1], select.args[2]]);
        let [least, greatest] = match select.ty {
            Type::F32 if test.op == Op::Lt => [Vminps, Vmaxps],
            Type::F64 if test.op == Op::Lt => [Vminpd, Vmaxpd],
            _ => return None,
        };
        let mnemonic = match [test.args[0], test.args[1]] {
            compared if compared == chosen => least,
            [x, y] if [y, x] == chosen => greatest,
            _ => return None,
        };
        let operands = chosen.map(|operand| self.vector(operand));
        Some(self.each(mnemonic, &operands, &[]))
    }

    /// A register of chunks in one instruction, if they are cut from at most two registers.
    fn permute_chunks(&mut self, chunks: &[Value], (kind, count): (Kind, usize)) -> Option<Place> {
        let (func, mut pair, mut sources) =
            (self.func, SmallVec::<[Place; 2]>::new(), SmallVec::<[u32; 4]>::new());
        for &chunk in chunks {
            let (place, number) = match (func[chunk].op, &func[chunk].args[..]) {
                _ if count > 1 => return None,
                (Op::Slice(first), &[whole]) if self.registers(whole) == (kind, 1) => {
                    (self.vector(whole)[0], u32::from(first) * func.ty(chunk).bytes() / CHUNK_BYTES)
                }
                _ if let Some(bits) = func.constant(chunk) => {
                    (self.asm.constant(kind, func.ty(chunk).bytes(), |_| bits), 0)
                }
                _ => return None,
            };
            pair.extend((!pair.contains(&place)).then_some(place));
            sources.push(
                pair.iter().position(|&known| known == place)? as u32 * kind.bytes() / CHUNK_BYTES + number,
            );
        }
        (pair.len() <= 2).then(|| self.asm.pick_chunks([pair[0], pair[pair.len() - 1]], &sources))
    }

    /// Fuses several bitwise operations into one `vpandn` or `vpternlog`.
    fn logic(&mut self, value: Value) -> Option<Places> {
        let func = self.func;
        let is_logic = |value: Value| matches!(func[value].op, Op::And | Op::Or | Op::Xor | Op::Not);
        let is_inner =
            |value: Value| is_logic(value) && (self.uses.is_single(value) || func[value].op == Op::Not);
        if !is_logic(value) {
            return None;
        }
        if !self.asm.has_avx512() {
            let (Op::And, &[x, y]) = (func[value].op, &func[value].args[..]) else { return None };
            let (negated, other) = [(x, y), (y, x)].into_iter().find(|&(arg, _)| func[arg].op == Op::Not)?;
            let operands = [self.vector(func[negated].args[0]), self.vector(other)];
            return Some(self.each(Vpandn, &operands, &[]));
        }
        let (mut inner, mut leaves) = (vec![value], func[value].args.to_vec());
        let opened = |leaves: &[Value], leaf: Value| {
            let mut opened: Vec<Value> =
                leaves.iter().chain(&func[leaf].args).copied().filter(|&x| x != leaf).collect();
            opened.sort();
            opened.dedup();
            (is_inner(leaf) && opened.len() <= 3).then_some((leaf, opened))
        };
        while inner.len() < 8
            && let Some((leaf, more)) = leaves.iter().find_map(|&leaf| opened(&leaves, leaf))
        {
            inner.push(leaf);
            leaves = more;
        }
        if inner.len() == 1 {
            return None;
        }
        let is_dead = |leaf: &Value| inner.iter().any(|&user| self.dies(*leaf, user));
        leaves.sort_by_key(|leaf| (!is_dead(leaf), func.constant(*leaf).is_some()));
        let mut tables: Vec<(Value, u8)> = leaves.iter().copied().zip(OPERAND_TABLES).collect();
        inner.sort();
        for value in inner {
            let table = |k: usize| {
                tables.iter().find(|entry| entry.0 == func[value].args[k]).map_or(0, |entry| entry.1)
            };
            let own = match func[value].op {
                Op::And => table(0) & table(1),
                Op::Or => table(0) | table(1),
                Op::Xor => table(0) ^ table(1),
                _ => !table(0),
            };
            tables.push((value, own));
        }
        let operands = [0, 1, 2].map(|k| leaves[k.min(leaves.len() - 1)]);
        Some(self.each_in_place(Vpternlogd, operands, &[imm(tables[tables.len() - 1].1)]))
    }

    /// Picks the form of FMA that overwrites an operand which is not needed again, and folds in negations.
    fn multiply_add_floats(&mut self, value: Value) -> Places {
        let (func, inst) = (self.func, &self.func[value]);
        let unsigned = |arg: Value| if func[arg].op == Op::Neg { (func[arg].args[0], 1) } else { (arg, 0) };
        let [(x, x_sign), (y, y_sign), (z, z_sign)] = [0, 1, 2].map(|k| unsigned(inst.args[k]));
        let (forms, operands) = match [x, y, z].map(|arg| self.dies(arg, value)) {
            [true, _, false] => (OVERWRITE_FACTOR, [x, y, z]),
            [_, true, false] => (OVERWRITE_FACTOR, [y, x, z]),
            _ if func.constant(x).is_some()
                || self.places[x].first().is_some_and(|place| !place.is_reg()) =>
            {
                (OVERWRITE_ADDEND, [z, y, x])
            }
            _ => (OVERWRITE_ADDEND, [z, x, y]),
        };
        const OVERWRITE_FACTOR: [[Mnemonic; 4]; 2] = [
            [Vfmadd213ps, Vfmsub213ps, Vfnmadd213ps, Vfnmsub213ps],
            [Vfmadd213pd, Vfmsub213pd, Vfnmadd213pd, Vfnmsub213pd],
        ];
        const OVERWRITE_ADDEND: [[Mnemonic; 4]; 2] = [
            [Vfmadd231ps, Vfmsub231ps, Vfnmadd231ps, Vfnmsub231ps],
            [Vfmadd231pd, Vfmsub231pd, Vfnmadd231pd, Vfnmsub231pd],
        ];
        self.each_in_place(
            forms[usize::from(inst.ty == Type::F64)][2 * (x_sign ^ y_sign) + z_sign],
            operands,
            &[],
        )
    }

    /// `vpmuludq` takes the even 32-bit lanes, so the odd ones are moved there for a second product.
    fn high_products(&mut self, inst: &Inst) -> Places {
        let factors = [inst.args[0], inst.args[1]];
        let evens = factors.map(|factor| self.loaded(factor));
        let odds = [0, 1].map(|k| match self.func[factors[k]].op {
            Op::Splat => evens[k].clone(),
            _ => {
                evens[k].iter().map(|&even| self.asm.shared(Vmovshdup, even.kind(), &[even]).into()).collect()
            }
        });
        let products = [evens, odds].map(|factors| self.each(Vpmuludq, &factors, &[]));
        self.high_words(products)
    }

    fn high_words(&mut self, [evens, odds]: [Places; 2]) -> Places {
        if !self.asm.has_avx512() {
            let evens = self.each(Vmovshdup, &[evens], &[]);
            return self.each(Vpblendd, &[evens, odds], &[imm(0xaa)]);
        }
        let bits = self.asm.constant(Kind::General(2), 2, |_| 0x5555);
        let masking = Some(Masking { mask: self.asm.shared(Kmovw, Kind::Mask, &[bits]), zeroes: false });
        let join = |(even, odd)| self.asm.update_masked(Vmovshdup, odd, &[even], masking).into();
        evens.into_iter().zip(odds).map(join).collect()
    }

    fn divide(&mut self, inst: &Inst) -> Places {
        let operands = Vec::from_iter(inst.args.iter().rev().map(|&operand| self.vector(operand)));
        self.asm.assemble(inst.lanes, 8, |asm, k| {
            let lanes = Vec::from_iter(operands.iter().map(|vector| asm.lane(vector, k, 8)));
            asm.divide(lanes.get(2).copied(), lanes[1], lanes[0], inst.ty).into()
        })
    }

    fn shift(&mut self, value: Value) -> Places {
        let Inst { op, ty, lanes, ref args } = self.func[value];
        let (amount, bytes, x) = (args[1], ty.bytes(), self.vector(args[0]));
        let [by_one, by_lane] = match op {
            Op::Shl => [[INVALID, Vpsllw, Vpslld, Vpsllq], [INVALID, Vpsllvw, Vpsllvd, Vpsllvq]],
            Op::Shr if ty.is_signed() => {
                [[INVALID, Vpsraw, Vpsrad, Vpsraq], [INVALID, Vpsravw, Vpsravd, Vpsravq]]
            }
            Op::Shr => [[INVALID, Vpsrlw, Vpsrld, Vpsrlq], [INVALID, Vpsrlvw, Vpsrlvd, Vpsrlvq]],
            _ => [[INVALID, INVALID, Vprold, Vprolq], [INVALID, INVALID, Vprolvd, Vprolvq]],
        }
        .map(|mnemonics| sized(bytes, mnemonics));
        if let Some(amount) = self.func.constant(amount) {
            if op == Op::Rotate && !self.asm.has_avx512() {
                let turn = (amount / 8) as u32 % bytes;
                let source = |k: u32| u64::from(k % CHUNK_BYTES / bytes * bytes + (k + bytes - turn) % bytes);
                let table = self.asm.constant(x[0].kind(), 1, source);
                return self.each(Vpshufb, &[x], &[table]);
            }
            return self.each(by_one, &[x], &[imm(amount as u32)]);
        }
        if self.func[amount].lanes > 1 {
            if !self.resized.contains_key(&(amount, bytes)) {
                let amounts = self.vector(amount);
                let amounts = self.asm.resize(amounts, lanes, [4, bytes], false);
                self.resized.insert((amount, bytes), amounts);
            }
            return self.each(by_lane, &[x, self.resized[&(amount, bytes)].clone()], &[]);
        }
        let amount = self.scalar(amount);
        let amount = self.asm.reg(amount);
        if op == Op::Rotate {
            let amounts = self.broadcast(amount.resized(bytes).into(), bytes, x[0].kind());
            return self.each(by_lane, &[x], &[amounts]);
        }
        let amount = self.asm.vector_of(amount.into()).into();
        self.each(by_one, &[x], &[amount])
    }
}
