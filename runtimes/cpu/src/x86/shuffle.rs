//! Zips and unzips of whole vectors.
//!
//! AVX2 needs two instructions for each, since most of its shuffles stay within each 128-bit half of a
//! register. But shuffles come in rounds, and between rounds the lanes may be left out of order. After `k`
//! rounds of unzipping within halves, the top `k` bits of a lane's number are one place lower, and the bit
//! that was below them picks the half. When no bit is left, whole halves are exchanged, and that brings the
//! lanes back in order. Zipping is the same in reverse.

use accfuse_compiler::ir::{Inst, Op, Shuffle, Value};
use iced_x86::Mnemonic::*;
use smallvec::smallvec;

use super::assembler::Assembler;
use super::function::{Emitter, Places};
use super::machine::{Kind, Place, imm};

const YMM: Kind = Kind::Vector(32);

impl Emitter<'_> {
    /// [`Op::Shuffle`].
    pub fn shuffle(&mut self, value: Value, shuffle: Shuffle) -> Places {
        let Inst { ty, lanes, ref args, .. } = self.func[value];
        let (bytes, total) = (ty.bytes(), u32::from(lanes) * ty.bytes());
        if bytes >= 4 && self.registers(value).0 == YMM && !self.asm.has_avx512() {
            return self.shuffle_by_halves(value, shuffle);
        }
        let ([x, y], asm) = ([args[0], args[1]].map(|vector| self.vector(vector)), &mut self.asm);
        match shuffle {
            Shuffle::Zip(half) if total < 16 => {
                let both = asm.zip([x[0], y[0]], bytes, 0);
                smallvec![asm.extract(&[both], u32::from(half) * total, total)]
            }
            Shuffle::Unzip(half) if total < 16 => {
                let both = asm.concatenate(smallvec![x[0], y[0]], total)[0];
                smallvec![asm.unzip([both; 2], bytes, half.into())]
            }
            Shuffle::Zip(_) => pairs(shuffle, x, y).map(|(pair, half)| asm.zip(pair, bytes, half)).collect(),
            Shuffle::Unzip(_) => {
                pairs(shuffle, x, y).map(|(pair, half)| asm.unzip(pair, bytes, half)).collect()
            }
        }
    }

    fn shuffle_by_halves(&mut self, value: Value, shuffle: Shuffle) -> Places {
        let (func, bytes) = (self.func, self.func.ty(value).bytes());
        let (args, period) = ([func[value].args[0], func[value].args[1]], (32 / bytes).ilog2());
        let (before, after) = match shuffle {
            Shuffle::Unzip(_) => {
                let rounds = self.unordered.get(&args[0]).map_or(0, |known| known.0);
                (rounds, rounds + 1)
            }
            Shuffle::Zip(_) => {
                let is_zip = |user: &Value| matches!(func[*user].op, Op::Shuffle(Shuffle::Zip(_)));
                let later = std::iter::successors(Some(value), |&zip| self.uses.last(zip).filter(is_zip))
                    .count() as u32
                    - 1;
                (later % period + 1, later % period)
            }
        };
        let [x, y] = args.map(|arg| match self.unordered.get(&arg) {
            Some((rounds, places)) if *rounds == before => places.clone(),
            _ => self
                .vector(arg)
                .into_iter()
                .map(|x| self.asm.reorder(x, bytes, before % period, false))
                .collect(),
        });
        let round = |(pair, half): ([Place; 2], u32)| match shuffle {
            _ if before.max(after) == period => self.asm.exchange_halves(pair, half),
            Shuffle::Zip(_) => self.asm.zip_chunks(pair, bytes, half),
            Shuffle::Unzip(_) => self.asm.unzip_chunks(pair, bytes, half),
        };
        let results: Places = pairs(shuffle, x, y).map(round).collect();
        self.unordered.insert(value, (after % period, results.clone()));
        results.into_iter().map(|x| self.asm.reorder(x, bytes, after % period, true)).collect()
    }
}

/// For each register of the result, the two that it comes from, and which half of their shuffle it is.
fn pairs(shuffle: Shuffle, x: Places, y: Places) -> impl Iterator<Item = ([Place; 2], u32)> {
    let (count, both) = (x.len(), [x, y].concat());
    (0..count).map(move |k| match shuffle {
        Shuffle::Zip(half) => {
            let place = usize::from(half) * count + k;
            ([both[place / 2], both[count + place / 2]], place as u32 % 2)
        }
        Shuffle::Unzip(half) => ([both[2 * k], both[2 * k + 1]], half.into()),
    })
}

impl Assembler<'_> {
    /// The low (0) or high (1) halves of two registers.
    fn exchange_halves(&mut self, pair: [Place; 2], half: u32) -> Place {
        self.def(Vperm2i128, YMM, &[pair[0], pair[1], imm(0x20 + 0x11 * half)]).into()
    }

    /// Permutes lanes from their proper order to the one that they have after some rounds, or back if
    /// `is_back`.
    fn reorder(&mut self, x: Place, bytes: u32, rounds: u32, is_back: bool) -> Place {
        if rounds == 0 {
            return x;
        }
        // In 4-byte lanes, so that the top bits are the same for both sizes.
        let below = 2 - rounds;
        let place =
            |lane: u32| (lane >> below & 1) << 2 | lane >> (below + 1) << below | lane & ((1 << below) - 1);
        let source =
            |k: u32| if is_back { place(k) } else { (0..8).find(|&lane| place(lane) == k).unwrap_or(0) };
        if bytes == 8 || rounds == 1 {
            return self
                .shared(Vpermq, YMM, &[x, imm((0..4).map(|k| (source(2 * k) / 2) << (2 * k)).sum::<u32>())])
                .into();
        }
        let pattern = self.constant(YMM, 4, |k| source(k).into());
        self.shared(Vpermd, YMM, &[pattern, x]).into()
    }
}
