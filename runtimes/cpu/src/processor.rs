//! Finds which instructions this processor has, and which the user allows.

use accfuse_compiler::target::Isa;
use accfuse_compiler::{Error, ErrorKind, Result};

const CAP: &str = "ACCFUSE_ISA";

const WORDS: [(&str, Isa); 4] = [
    ("baseline", Isa::Baseline),
    ("avx2", Isa::Avx2),
    ("avx512", Isa::Avx512),
    ("avx512ifma", Isa::Avx512Ifma),
];

/// Whether this processor has a feature of x86-64, and the system supports it.
macro_rules! has {
    ($feature:tt) => {
        cfg_select! {
            target_arch = "x86_64" => is_x86_feature_detected!($feature),
            _ => false,
        }
    };
}

/// The features that each set adds to those before it, and whether they are there.
fn features() -> Vec<(Isa, &'static str, bool)> {
    macro_rules! list {
        ($([$isa:ident $($feature:tt)*])*) => { vec![$($((Isa::$isa, $feature, has!($feature)),)*)*] };
    }
    list! {
        [Avx2 "avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt"]
        [Avx512 "avx512f" "avx512vl" "avx512bw" "avx512dq" "avx512cd"]
        [Avx512Ifma "avx512ifma" "avx512vbmi" "avx512vpopcntdq"]
    }
}

/// Whether it has `adcx` and `adox`, which came a generation after AVX2.
pub fn has_adx() -> bool {
    has!("adx")
}

/// Whether it has carry-less products in whole vectors, as from Ice Lake and Zen 3 on.
pub fn has_carryless() -> bool {
    has!("pclmulqdq") && has!("vpclmulqdq")
}

/// Whether it divides 128 bits by 64 in a dozen cycles or so, as from Ice Lake and Zen on. No flag
/// says so, but the SHA extensions came with those cores.
pub fn has_fast_divide() -> bool {
    has!("sha")
}

/// The best instruction set that neither `cap` nor the environment rules out.
pub fn instruction_set(cap: Option<Isa>) -> Result<Isa> {
    let setting = std::env::var_os(CAP).filter(|word| !word.is_empty()).map(|word| {
        WORDS.into_iter().find_map(|(known, isa)| (word == known).then_some(isa)).ok_or_else(|| {
            let message =
                format!("{CAP} is {word:?}, but must be `baseline`, `avx2`, `avx512` or `avx512ifma`");
            Error::new(ErrorKind::NoDevice, message)
        })
    });
    choose(&features(), [(cap, "the builder"), (setting.transpose()?, CAP)])
}

fn choose(features: &[(Isa, &str, bool)], caps: [(Option<Isa>, &str); 2]) -> Result<Isa> {
    let missing = |isa: Isa| -> Vec<&str> {
        features
            .iter()
            .filter(|&&(level, _, is_there)| level <= isa && !is_there)
            .map(|entry| entry.1)
            .collect()
    };
    let mut chosen =
        WORDS.iter().map(|word| word.1).rfind(|&isa| missing(isa).is_empty()).unwrap_or(Isa::Baseline);
    for (cap, who) in caps.into_iter().filter_map(|(cap, who)| Some((cap?, who))) {
        if !missing(cap).is_empty() {
            let message =
                format!("{who} asks for {cap}, but this processor lacks {}", missing(cap).join(", "));
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        chosen = chosen.min(cap);
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SKYLAKE: [(Isa, &str, bool); 3] =
        [(Isa::Avx2, "avx2", true), (Isa::Avx512, "avx512f", true), (Isa::Avx512Ifma, "avx512ifma", false)];

    #[test]
    fn the_lower_cap_holds() {
        let chosen = |first, second| choose(&SKYLAKE, [(first, "a"), (second, "b")]).unwrap();
        assert_eq!(chosen(None, None), Isa::Avx512);
        assert_eq!(chosen(Some(Isa::Avx2), Some(Isa::Avx512)), Isa::Avx2);
        assert_eq!(chosen(Some(Isa::Avx2), Some(Isa::Baseline)), Isa::Baseline);
    }

    #[test]
    fn a_missing_set_is_refused_by_name() {
        let error =
            choose(&SKYLAKE, [(Some(Isa::Avx2), "the builder"), (Some(Isa::Avx512Ifma), CAP)]).unwrap_err();
        let expected = "ACCFUSE_ISA asks for AVX-512 with IFMA, but this processor lacks avx512ifma";
        assert!(error.to_string().contains(expected), "{error}");
    }
}
