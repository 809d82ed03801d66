//! Splits every record, such as a complex number, into its parts. This is scalar replacement of aggregates:
//! later passes and the emitters see only plain numbers.

use std::iter::zip;

use smallvec::smallvec;

use crate::build::{Builder, Parts, Rewriter, rewrite_parts};
use crate::ir::{Access, Func, Inst, Op, Type};
use crate::target::Target;

/// A total `func` without records. One that is a parameter or a result becomes its parts.
pub fn lower(func: &Func, _: &Target) -> Func {
    if !func.any(|inst| inst.ty.is_record()) {
        return func.clone();
    }
    let b = Builder::continuing(func, func.stage);
    let split = |ty: Type| vec![ty.part(); ty.part_count().into()];
    b.finish(&rewrite_parts(&b, func, split, |rewriter, value| rule(rewriter, &func[value])))
}

fn rule<'b>(rewriter: &Rewriter<'b, '_>, inst: &Inst) -> Option<Parts<'b>> {
    let (b, part) = (rewriter.builder, inst.ty.part());
    let parts = |k: usize| rewriter.parts(inst.args[k]);
    let offsets = (0..inst.ty.bytes() as u16).step_by(part.bytes() as usize);
    let moved = |access: Access, offset| Access { offset: access.offset + offset, ..access };
    Some(match inst.op {
        Op::Part(k) => smallvec![parts(0)[usize::from(k)]],
        _ if !inst.ty.is_record() => return None,
        Op::Compose => rewriter.flatten(&inst.args),
        Op::Select => zip(parts(1), parts(2)).map(|(&yes, &no)| parts(0)[0].select(yes, no)).collect(),
        Op::Argument(word) => {
            offsets.map(|offset| b.op(Op::Argument(word + u32::from(offset) / 4), part, &[])).collect()
        }
        Op::Load(access) => offsets.map(|offset| b.load(moved(access, offset), part, parts(0)[0])).collect(),
        Op::Store(access) => zip(offsets, parts(1))
            .map(|(offset, &value)| b.op(Op::Store(moved(access, offset)), part, &[parts(0)[0], value]))
            .collect(),
        op => unreachable!("{op:?} takes no record in a total function"),
    })
}
