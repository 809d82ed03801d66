//! Moves lanes within and between registers.
//!
//! A vector fills as many registers as it needs, which unrolls its loop. A short one takes the low end of
//! the smallest register that holds it, and the rest of that register is undefined.

use accfuse_compiler::target::Isa;
use iced_x86::Mnemonic::{self, *};
use smallvec::smallvec;

use super::assembler::Assembler;
use super::function::Places;
use super::machine::{Kind, Place, Reg, imm};

pub const XMM: Kind = Kind::Vector(16);

/// Of the instructions for lanes of 1, 2, 4 and 8 bytes, that for `bytes`.
pub fn sized(bytes: u32, mnemonics: [Mnemonic; 4]) -> Mnemonic {
    mnemonics[bytes.ilog2() as usize]
}

impl Assembler<'_> {
    /// The kind and the number of the registers that hold `lanes` lanes of `bytes` each.
    pub fn layout(&self, lanes: u8, bytes: u32) -> (Kind, usize) {
        let (total, most) = (u32::from(lanes) * bytes, self.isa.vector_bytes());
        (Kind::Vector(total.clamp(16, most)), total.div_ceil(most) as usize)
    }

    /// `len` bytes of a vector, from a multiple of `len` on, at the low end of a register.
    pub fn extract(&mut self, vector: &[Place], start: u32, len: u32) -> Place {
        let size = vector[0].kind().bytes();
        let (place, start) = (vector[(start / size) as usize], start % size);
        if let Place::Mem(mem, kind) = place {
            return Place::Mem(mem.part(start as i32, len), kind.resized(len));
        }
        let chunk = match (len, start / 16) {
            (_, 0) => place.low(len),
            (32, _) => self.shared(Vextracti64x4, Kind::Vector(32), &[place, imm(1)]).into(),
            (_, k) => self.shared(self.either(Vextracti128, Vextracti32x4), XMM, &[place, imm(k)]).into(),
        };
        if start % 16 == 0 { chunk } else { self.def(Vpsrldq, XMM, &[chunk, imm(start % 16)]).into() }
    }

    /// The vector that these pieces of `len` bytes make, end to end.
    pub fn concatenate(&mut self, mut pieces: Places, mut len: u32) -> Places {
        while pieces.len() > 1 && len < self.isa.vector_bytes() {
            let join = |pair: &[Place]| match len {
                ..16 => self.def(sized(len, LOW_PAIRS), XMM, pair).into(),
                _ => {
                    let insert =
                        if len == 32 { Vinserti64x4 } else { self.either(Vinserti128, Vinserti32x4) };
                    let low = self.reg(pair[0]).resized(2 * len);
                    Place::from(self.def(insert, low.kind, &[low.into(), pair[1], imm(1)]))
                }
            };
            pieces = pieces.chunks(2).map(join).collect();
            len *= 2;
        }
        pieces
    }

    /// Lane `k` of a vector, extended with zeros.
    pub fn lane(&mut self, vector: &[Place], k: u8, bytes: u32) -> Place {
        let (start, kind) = (u32::from(k) * bytes, Kind::General(bytes.max(4)));
        match vector[0] {
            Place::Mem(..) => {
                let lane = self.extract(vector, start, bytes);
                self.low_lane(lane, bytes)
            }
            _ => {
                let chunk = self.extract(vector, start & !15, 16);
                self.def(
                    sized(bytes, [Vpextrb, Vpextrw, Vpextrd, Vpextrq]),
                    kind,
                    &[chunk, imm(start % 16 / bytes)],
                )
                .into()
            }
        }
    }

    /// The first lane of a register, or of memory that holds no more.
    pub fn low_lane(&mut self, vector: Place, bytes: u32) -> Place {
        let kind = Kind::General(bytes.max(4));
        match vector {
            Place::Mem(mem, _) => self.reg(Place::Mem(mem.part(0, bytes), kind)).into(),
            _ => self.def(if bytes == 8 { Vmovq } else { Vmovd }, kind, &[vector.low(16)]).into(),
        }
    }

    /// A register whose first lane is the contents of a general one.
    pub fn vector_of(&mut self, scalar: Place) -> Reg {
        match scalar {
            Place::Mem(mem, _) => self.reg(Place::Mem(mem, XMM)),
            _ => self.shared(if scalar.kind().bytes() == 8 { Vmovq } else { Vmovd }, XMM, &[scalar]),
        }
    }

    /// The vector whose lane `k` is `lane(k)`, in a general register or in memory.
    pub fn assemble(
        &mut self,
        lanes: u8,
        bytes: u32,
        mut lane: impl FnMut(&mut Self, u8) -> Place,
    ) -> Places {
        let mut chunks = Places::new();
        for k in 0..lanes {
            let (scalar, place) = (lane(self, k), u32::from(k) % (16 / bytes));
            let insert = sized(bytes, [Vpinsrb, Vpinsrw, Vpinsrd, Vpinsrq]);
            match chunks.last_mut().filter(|_| place > 0) {
                Some(chunk) => *chunk = self.def(insert, XMM, &[*chunk, scalar, imm(place)]).into(),
                None => chunks.push(self.vector_of(scalar).into()),
            }
        }
        self.concatenate(chunks, 16)
    }

    /// The register whose byte `k` is byte `k ^ flip` of `x`.
    pub fn flip_bytes(&mut self, mut x: Place, flip: u32) -> Place {
        let kind = x.kind();
        let within_chunks = if kind == XMM || !flip.is_multiple_of(4) { flip % 16 } else { 0 };
        if within_chunks != 0 {
            let pattern = self.constant(kind, 1, |k| ((k % 16) ^ within_chunks).into());
            x = self.def(Vpshufb, kind, &[x, pattern]).into();
        }
        if flip != within_chunks {
            let pattern = self.constant(kind, 4, |k| (k ^ ((flip ^ within_chunks) / 4)).into());
            x = self.def(Vpermd, kind, &[pattern, x]).into();
        }
        x
    }

    /// The register whose lane `k` is lane `source(k)` of the two in `pair`, if one instruction makes it.
    fn pick(&mut self, pair: [Place; 2], bytes: u32, source: impl Fn(u32) -> u32) -> Option<Place> {
        (self.isa >= if bytes == 1 { Isa::Avx512Ifma } else { Isa::Avx512 } && pair[0].kind() != XMM).then(
            || {
                let pattern = self.constant(pair[0].kind(), bytes, |k| source(k).into());
                self.update(sized(bytes, [Vpermi2b, Vpermi2w, Vpermi2d, Vpermi2q]), pattern, &pair).into()
            },
        )
    }

    /// The register whose chunk `k` is chunk `sources[k]` of the two in `pair`.
    pub fn pick_chunks(&mut self, pair: [Place; 2], sources: &[u32]) -> Place {
        let word = |k: u32| 2 * sources[k as usize / 2] + k % 2;
        match pair {
            [x, y] if x == y => self.permute_words(x, word),
            [x, y] => (self.pick(pair, 8, word)).unwrap_or_else(|| {
                self.def(Vperm2i128, x.kind(), &[x, y, imm(sources[0] | sources[1] << 4)]).into()
            }),
        }
    }

    /// The register whose 8-byte lane `k` is lane `source(k)` of `x`.
    fn permute_words(&mut self, x: Place, source: impl Fn(u32) -> u32) -> Place {
        match x.kind() {
            XMM => x,
            kind @ Kind::Vector(32) => {
                self.shared(Vpermq, kind, &[x, imm((0..4).map(|k| source(k) << (2 * k)).sum::<u32>())]).into()
            }
            kind => {
                let pattern = self.constant(kind, 8, |k| source(k).into());
                self.shared(Vpermq, kind, &[pattern, x]).into()
            }
        }
    }

    /// Interleaves the lanes of `pair`, and gives the low (0) or high (1) register of the result.
    pub fn zip(&mut self, pair: [Place; 2], bytes: u32, half: u32) -> Place {
        let kind = pair[0].kind();
        let (lanes, chunks) = (kind.bytes() / bytes, kind.bytes() / 16);
        self.pick(pair, bytes, |k| k % 2 * lanes + (half * lanes + k) / 2).unwrap_or_else(|| {
            let pair = pair.map(|x| self.permute_words(x, |k| k % 2 * chunks + k / 2));
            self.zip_chunks(pair, bytes, half)
        })
    }

    /// The same within each chunk of 16 bytes.
    pub fn zip_chunks(&mut self, pair: [Place; 2], bytes: u32, half: u32) -> Place {
        self.def(sized(bytes, if half == 0 { LOW_PAIRS } else { HIGH_PAIRS }), pair[0].kind(), &pair).into()
    }

    /// The even (0) or odd (1) lanes of `pair`.
    pub fn unzip(&mut self, pair: [Place; 2], bytes: u32, half: u32) -> Place {
        self.pick(pair, bytes, |k| 2 * k + half).unwrap_or_else(|| {
            let (within_chunks, chunks) = (self.unzip_chunks(pair, bytes, half), pair[0].kind().bytes() / 16);
            self.permute_words(within_chunks, |k| k % chunks * 2 + k / chunks)
        })
    }

    /// The same within each chunk of 16 bytes.
    pub fn unzip_chunks(&mut self, pair: [Place; 2], bytes: u32, half: u32) -> Place {
        let kind = pair[0].kind();
        Place::Reg(match bytes {
            8 => self.def(if half == 0 { Vpunpcklqdq } else { Vpunpckhqdq }, kind, &pair),
            4 => self.def(Vshufps, kind, &[pair[0], pair[1], imm([0x88, 0xdd][half as usize])]),
            _ => {
                let (shift, pack) = if bytes == 1 { (Vpsrlw, Vpackuswb) } else { (Vpsrld, Vpackusdw) };
                let (and, low) =
                    (self.either(Vpand, Vpandd), self.constant(kind, 2 * bytes, |_| (1 << (8 * bytes)) - 1));
                let (keep, operand) = if half == 0 { (and, low) } else { (shift, imm(8 * bytes)) };
                let kept = pair.map(|x| self.shared(keep, kind, &[x, operand]).into());
                self.def(pack, kind, &kept)
            }
        })
    }

    /// Applies `convert` to a vector in pieces, each of which fits one register both before and after.
    pub fn convert(
        &mut self,
        vector: &[Place],
        lanes: u8,
        [from, to]: [u32; 2],
        mut convert: impl FnMut(&mut Self, Kind, Place) -> Reg,
    ) -> Places {
        let count = self.layout(lanes, from.max(to)).1 as u32;
        let run = u32::from(lanes) / count;
        let piece = |k: u32| {
            let source = self.extract(vector, k * run * from, run * from);
            convert(self, XMM.resized(run * to), source).into()
        };
        let pieces = (0..count).map(piece).collect();
        self.concatenate(pieces, run * to)
    }

    /// Integers with lanes of another size.
    pub fn resize(&mut self, vector: Places, lanes: u8, [from, to]: [u32; 2], is_signed: bool) -> Places {
        let by_one = |this: &mut Self, mnemonic| {
            this.convert(&vector, lanes, [from, to], |asm, kind, x| asm.def(mnemonic, kind, &[x]))
        };
        let pair = |by_pair: [Mnemonic; 6]| match (from.min(to), from.max(to)) {
            (1, wide) => by_pair[wide.ilog2() as usize - 1],
            (2, wide) => by_pair[wide.ilog2() as usize + 1],
            _ => by_pair[5],
        };
        match from.cmp(&to) {
            std::cmp::Ordering::Equal => vector,
            std::cmp::Ordering::Less if is_signed => {
                by_one(self, pair([Vpmovsxbw, Vpmovsxbd, Vpmovsxbq, Vpmovsxwd, Vpmovsxwq, Vpmovsxdq]))
            }
            std::cmp::Ordering::Less => {
                by_one(self, pair([Vpmovzxbw, Vpmovzxbd, Vpmovzxbq, Vpmovzxwd, Vpmovzxwq, Vpmovzxdq]))
            }
            _ if vector.len() == 1 && self.has_avx512() => {
                by_one(self, pair([Vpmovwb, Vpmovdb, Vpmovqb, Vpmovdw, Vpmovqw, Vpmovqd]))
            }
            _ => {
                let halved = match vector[..] {
                    [x] => {
                        let x = self.reg(x).into();
                        smallvec![self.unzip([x, x], from / 2, 0).low(x.kind().bytes() / 2)]
                    }
                    _ => vector.chunks(2).map(|pair| self.unzip([pair[0], pair[1]], from / 2, 0)).collect(),
                };
                self.resize(halved, lanes, [from / 2, to], is_signed)
            }
        }
    }
}

const LOW_PAIRS: [Mnemonic; 4] = [Vpunpcklbw, Vpunpcklwd, Vpunpckldq, Vpunpcklqdq];
const HIGH_PAIRS: [Mnemonic; 4] = [Vpunpckhbw, Vpunpckhwd, Vpunpckhdq, Vpunpckhqdq];
