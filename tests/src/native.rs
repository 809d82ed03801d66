//! Rust's own float functions, as references. They are the C library's, and MinGW has these wrong in the last
//! digits or worse, so there they are `libm`'s.

macro_rules! functions {
    ($($name:ident($($arg:ident),*): $float:ident = $own:ident or $portable:ident;)*) => {$(
        #[doc = concat!("[`", stringify!($float), "::", stringify!($own), "`].")]
        pub fn $name($($arg: $float),*) -> $float {
            if cfg!(all(windows, target_env = "gnu")) { libm::$portable($($arg),*) } else { $float::$own($($arg),*) }
        }
    )*};
}

functions! {
    sin(x): f64 = sin or sin;
    cos(x): f64 = cos or cos;
    tan(x): f64 = tan or tan;
    powf(x, y): f64 = powf or pow;
    round(x): f64 = round or round;
    mul_add(a, b, c): f64 = mul_add or fma;
    mul_add_f32(a, b, c): f32 = mul_add or fmaf;
}
