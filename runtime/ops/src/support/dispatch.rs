//! From a dtype known at run time to code compiled for it.

use runnel_core::{DType, Error};

/// The error for a dtype that an op's schema allows but its kernel does not.
pub fn unsupported(dtype: DType) -> Error {
    Error::no_kernel(format_args!("type {dtype}"))
}

/// Evaluates a `Result` with `T` naming the Rust type of `dtype`, for the types listed.
///
/// `dispatch!(x.dtype(), T in floats + [bool] => run::<T>(x))`. The sets are `floats` (f32 and
/// f64), `signed`, `unsigned`, `integers`, `reals`, `complex` and `numbers`. None has half or
/// bfloat16, which [`via_f32`](super::via_f32) serves with the f32 code.
macro_rules! dispatch {
    ($dtype:expr, $T:ident in $first:tt $(+ $rest:tt)* => $body:expr) => {
        dispatch!(@ ($dtype, $T, $body, other => Err($crate::support::unsupported(other)))
            [] $first $($rest)*)
    };
    (@ ($dtype:expr, $T:ident, $body:expr, $other:pat => $otherwise:expr) [$($type:ty,)*]) => {
        match $dtype {
            $(<$type as runnel_core::Element>::DTYPE => {
                type $T = $type;
                $body
            })*
            $other => $otherwise,
        }
    };
    (@ $call:tt [$($done:ty,)*] [$($type:ty),*] $($rest:tt)*) => {
        dispatch!(@ $call [$($done,)* $($type,)*] $($rest)*)
    };
    (@ $call:tt $done:tt floats $($rest:tt)*) => {
        dispatch!(@ $call $done [f32, f64] $($rest)*)
    };
    (@ $call:tt $done:tt signed $($rest:tt)*) => {
        dispatch!(@ $call $done [i8, i16, i32, i64] $($rest)*)
    };
    (@ $call:tt $done:tt unsigned $($rest:tt)*) => {
        dispatch!(@ $call $done [u8, u16, u32, u64] $($rest)*)
    };
    (@ $call:tt $done:tt complex $($rest:tt)*) => {
        dispatch!(@ $call $done [runnel_core::Complex32, runnel_core::Complex64] $($rest)*)
    };
    (@ $call:tt $done:tt integers $($rest:tt)*) => {
        dispatch!(@ $call $done signed unsigned $($rest)*)
    };
    (@ $call:tt $done:tt reals $($rest:tt)*) => {
        dispatch!(@ $call $done floats integers $($rest)*)
    };
    (@ $call:tt $done:tt numbers $($rest:tt)*) => {
        dispatch!(@ $call $done reals complex $($rest)*)
    };
}

/// A CPU kernel made of a generic function, chosen by the dtype of the first input:
/// `kernels!(square for floats + complex)`, or of several:
/// `kernels!(divide for floats, divide_integers for integers)`. Half and bfloat16 go through f32.
macro_rules! kernels {
    (@ $cx:ident) => {
        Err($crate::support::unsupported($cx.input(0).dtype()))
    };
    (@ $cx:ident $kernel:ident for $first:tt $(+ $rest:tt)* $(, $($more:tt)+)?) => {
        dispatch!(@ ($cx.input(0).dtype(), T, $kernel::<T>($cx), _ => kernels!(@ $cx $($($more)+)?))
            [] $first $($rest)*)
    };
    ($($choices:tt)+) => {
        |cx| $crate::support::via_f32(cx, &|cx| kernels!(@ cx $($choices)+))
    };
}

/// Evaluates an expression with `T` naming an [`Item`](runnel_core::Item) that is stored as
/// `dtype` is. Seven copies of a kernel that only moves elements serve every dtype.
macro_rules! by_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        by_width!(@ $dtype, $T, $body,
            Bytes(1) => u8, Bytes(2) => u16, Bytes(4) => u32, Bytes(8) => u64, Bytes(_) => u128,
            String => runnel_core::ByteString, Handle => runnel_core::Handle)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($kind:ident $(($size:pat))? => $type:ty),*) => {
        match runnel_core::ItemKind::of($dtype) {
            $(runnel_core::ItemKind::$kind $(($size))? => {
                type $T = $type;
                $body
            })*
        }
    };
}
