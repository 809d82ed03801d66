//! Compiles a peer for each level of x86-64 and picks one at run time, so that peers suit any
//! machine with no flags, and follow the cap that `ACCFUSE_ISA` puts on our side.

use std::sync::LazyLock;

/// An instruction set. Each has all that the ones before it have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// What the compiler assumes of every machine.
    Portable,
    /// x86-64-v2.
    Sse4,
    /// x86-64-v3.
    Avx2,
    /// x86-64-v4.
    Avx512,
    /// The additions of Ice Lake and Zen 4.
    Ifma,
}

/// Calls a macro with the features that each level enables, highest first, after its own arguments.
macro_rules! with_levels {
    ($($arguments:tt)*) => {
        $crate::isa::versions! {
            $($arguments)*
            Ifma [
                "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vpopcntdq" "avx512bitalg" "gfni"
                "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl" "adx"
                "avx2" "fma" "bmi1" "bmi2" "lzcnt" "movbe" "popcnt"
            ]
            Avx512 [
                "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl" "adx"
                "avx2" "fma" "bmi1" "bmi2" "lzcnt" "movbe" "popcnt"
            ]
            Avx2 ["avx2" "fma" "bmi1" "bmi2" "lzcnt" "movbe" "popcnt"]
            Sse4 ["sse4.2" "popcnt"]
        }
    };
}

macro_rules! versions {
    (detect $($level:ident [$($feature:tt)*])*) => {
        [$((Isa::$level, $(is_x86_feature_detected!($feature))&&*)),*]
    };
    (dispatch $signature:tt $arguments:tt $($level:ident $features:tt)*) => {$(
        #[cfg(target_arch = "x86_64")]
        if $crate::isa::Isa::of_peers() == $crate::isa::Isa::$level {
            $crate::isa::versions!(define $signature $features);
            // SAFETY: `of_peers` gives a level only if this CPU has each feature in the same list.
            #[allow(unsafe_code)]
            return unsafe { $crate::isa::versions!(call $signature $arguments) };
        }
    )*};
    (define [$($function:tt)*] [$($feature:tt)*]) => {
        $(#[target_feature(enable = $feature)])*
        fn $($function)*
    };
    (call [$name:ident $($rest:tt)*] $arguments:tt) => { $name $arguments };
}

/// Gives functions a version for each level. Only code inlined into them gains: keep rayon outside
/// and the loop inside.
macro_rules! for_this_cpu {
    ($(
        $visibility:vis fn $name:ident $(<$($T:ident: $Bound:ident $(+ $More:ident)*),*>)?
        ($($argument:ident: $Type:ty),* $(,)?) $(-> $Result:ty)? $body:block
    )*) => {$(
        $visibility fn $name $(<$($T: $Bound $(+ $More)*),*>)? ($($argument: $Type),*) $(-> $Result)? {
            $crate::isa::with_levels! {
                dispatch
                [$name $(<$($T: $Bound $(+ $More)*),*>)? ($($argument: $Type),*) $(-> $Result)? $body]
                ($($argument),*)
            }
            $body
        }
    )*};
}
pub(crate) use {for_this_cpu, versions, with_levels};

impl Isa {
    /// The highest level that this CPU has and `ACCFUSE_ISA` allows.
    pub fn of_peers() -> Self {
        static CHOSEN: LazyLock<Isa> =
            LazyLock::new(|| Isa::capped(&std::env::var("ACCFUSE_ISA").unwrap_or_default()));
        *CHOSEN
    }

    fn capped(setting: &str) -> Self {
        let cap = match setting {
            "baseline" => Self::Sse4,
            "avx2" => Self::Avx2,
            "avx512" => Self::Avx512,
            "avx512ifma" | "" => Self::Ifma,
            _ => {
                panic!("ACCFUSE_ISA is {setting:?}, but must be `baseline`, `avx2`, `avx512` or `avx512ifma`")
            }
        };
        #[cfg(target_arch = "x86_64")]
        let levels = with_levels!(detect);
        #[cfg(not(target_arch = "x86_64"))]
        let levels: [(Self, bool); 0] = [];
        let best = levels.into_iter().find(|&(level, is_present)| is_present && level <= cap);
        best.map_or(Self::Portable, |(level, _)| level)
    }

    /// Whether the build has the vectors of [`of_peers`](Self::of_peers), no narrower and no wider.
    /// Libraries such as Plonky3 and arkworks choose their instructions when they are compiled.
    pub fn suits_libraries() -> bool {
        let built = match (cfg!(target_feature = "avx512f"), cfg!(target_feature = "avx2")) {
            (true, _) => Self::Avx512,
            (_, true) => Self::Avx2,
            _ => Self::Sse4,
        };
        built == Self::of_peers().clamp(Self::Sse4, Self::Avx512)
    }

    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "the baseline instructions",
            Self::Sse4 => "SSE4.2",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
            Self::Ifma => "AVX-512 with IFMA",
        }
    }
}

/// Whether dividing 128 bits by 64 takes many tens of cycles, as on Intel's cores before Ice Lake.
/// No flag says so, but the SHA extensions came with that core, and every Zen has them.
pub fn has_slow_divide() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !is_x86_feature_detected!("sha");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(test)]
mod tests {
    use super::Isa;

    #[test]
    fn a_cap_lowers_the_level_and_never_raises_it() {
        let best = Isa::capped("");
        assert_eq!(Isa::capped("avx512ifma"), best);
        assert_eq!(Isa::capped("avx512"), best.min(Isa::Avx512));
        assert_eq!(Isa::capped("avx2"), best.min(Isa::Avx2));
        assert_eq!(Isa::capped("baseline"), best.min(Isa::Sse4));
    }
}
