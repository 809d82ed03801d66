//! Translates calls for instruction sets that the processor at hand may lack.

use accfuse_compiler::build::Builder;
use accfuse_compiler::field::{Modular, Prime};
use accfuse_compiler::ir::{Access, LoopKind, Memory, Op, Stage, Type};
use accfuse_compiler::lower;
use accfuse_compiler::status::Reporting;
use accfuse_compiler::target::{Isa, Target};

use super::X86;

const SMALL: &Prime = &Prime { modulus: &[0x7800_0001], generator: 31, is_mersenne: false };
/// `2^255 - 19`.
const WIDE: &Prime =
    &Prime { modulus: &[!18, !0, !0, !0, !0, !0, !0, !0 >> 1], generator: 2, is_mersenne: false };

#[test]
fn callees_have_the_widest_products() {
    let cases = [
        (Isa::Avx2, SMALL, "vpmuldq ymm"),
        (Isa::Avx512, SMALL, "vpmuldq zmm"),
        (Isa::Avx2, WIDE, "mulx"),
        (Isa::Avx512Ifma, WIDE, "vpmadd52luq zmm"),
    ];
    let calls = cases.map(|(isa, prime, product)| {
        let (b, ty) = (Builder::new(Stage::Scheduled), prime.ty());
        b.count(LoopKind::Repeatable, b.param(Type::U64)..b.param(Type::U64), &[], |index, _| {
            let x = b.load(Access::of(Memory::Input(0), ty), ty, index);
            let power = (0..200).fold(x, |y, _| y.binary(Op::Modular(Modular::Mul, prime), x));
            b.store(Access::of(Memory::Output(0), ty), index, power);
            Vec::new()
        });
        let lowered = lower(&b.finish(&[]), Reporting::Fast, &Target::cpu(isa)).unwrap();
        let text = X86::new(isa, true).assembly(&lowered).unwrap();
        let (kernel, callees) = text.split_once("callee 0:").unwrap();
        assert!(callees.contains(product) && !kernel.contains(product), "{isa}");
        kernel.matches("call callee").count()
    });
    // A call takes several products of a small field, and each loop that the vectoriser makes has its own calls.
    assert_eq!(calls, [156, 104, 200, 600]);
}
