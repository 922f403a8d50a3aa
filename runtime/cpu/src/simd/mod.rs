//! The vector type that kernels are written against, and the choice of its implementation.
//!
//! A kernel and all that it calls must be `#[inline(always)]` and free of closures. Anything else
//! is compiled without the wider instruction set, and each vector operation becomes a call.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use std::io::Write;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::OnceLock;

pub(crate) const LANES: usize = 8;

const ISA_VARIABLE: &str = "RUNNEL_CPU_ISA";

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// The instruction sets that this processor has, fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            return vec![Self(Kind::Avx2), Self(Kind::Portable)];
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            return vec![Self(Kind::Neon), Self(Kind::Portable)];
        }
        vec![Self(Kind::Portable)]
    }

    /// The instruction set that `RUNNEL_CPU_ISA` names at the first call, or else the fastest.
    pub fn active() -> Self {
        static ACTIVE: OnceLock<Isa> = OnceLock::new();
        *ACTIVE.get_or_init(|| {
            let wanted = std::env::var_os(ISA_VARIABLE).unwrap_or_default();
            Self::named(&wanted.to_string_lossy()).unwrap_or_else(|problem| {
                // Unlike `eprintln!`, this cannot panic when stderr is closed.
                let _ = writeln!(std::io::stderr(), "warning: {problem}");
                Self::available()[0]
            })
        })
    }

    /// The value of `RUNNEL_CPU_ISA` that selects this instruction set.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
        }
    }

    fn named(wanted: &str) -> Result<Self, String> {
        let available = Self::available();
        let found = available.iter().find(|isa| wanted.is_empty() || isa.name() == wanted);
        found.copied().ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|isa| isa.name()).collect();
            format!("ignoring {ISA_VARIABLE}={wanted:?}: this processor has {}", names.join(", "))
        })
    }

    #[inline(always)]
    pub(crate) fn run<K: Kernel>(self, kernel: K) {
        match self.0 {
            Kind::Portable => portable::run(kernel),
            // SAFETY: only `available` makes this value, after it has detected both features.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe { avx2::run(kernel) },
            // SAFETY: likewise.
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => unsafe { neon::run(kernel) },
        }
    }
}

/// Asks for the cache line at any address to be brought into L2.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    // SAFETY: likewise for AArch64.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Code that is compiled once for each instruction set.
pub(crate) trait Kernel {
    fn run<V: Vector>(self);
}

/// `LANES` values of `f32`.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn splat(value: f32) -> Self;

    /// Reads `count.min(LANES)` values; the other lanes are zero.
    ///
    /// # Safety
    /// That many values are readable at `source`.
    unsafe fn read(source: *const f32, count: usize) -> Self;

    /// Writes the first `count.min(LANES)` lanes.
    ///
    /// # Safety
    /// That many values are writable at `target`.
    unsafe fn write(self, target: *mut f32, count: usize);

    /// `self * factor + addend`, rounded once or twice.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// The greater value, or `self` if either is NaN.
    // This selects, since NEON's own maximum and minimum treat NaN in both operands alike.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        self.if_less(floor, floor, self)
    }

    /// The lesser value, or `self` if either is NaN.
    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        ceiling.if_less(self, ceiling, self)
    }

    /// `if self < bound { then } else { otherwise }`, lane by lane.
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self;

    fn abs(self) -> Self;

    fn copysign(self, sign: Self) -> Self;

    /// Shifts the low bits of the mantissa into the exponent field.
    fn mantissa_to_exponent(self) -> Self;

    /// Exchanges the rows and the columns of a square.
    #[inline(always)]
    fn transpose(rows: [Self; LANES]) -> [Self; LANES] {
        let mut square = [[0.0; LANES]; LANES];
        for (row, vector) in rows.iter().enumerate() {
            for (col, value) in square.iter_mut().zip(vector.to_array()) {
                col[row] = value;
            }
        }
        let mut cols = rows;
        for (vector, col) in cols.iter_mut().zip(&square) {
            *vector = Self::load(col);
        }
        cols
    }

    /// Reads the start of `source`; lanes past its end are zero.
    #[inline(always)]
    fn load(source: &[f32]) -> Self {
        // SAFETY: the count is the slice's length.
        unsafe { Self::read(source.as_ptr(), source.len()) }
    }

    /// Writes as many lanes as fit in `target`.
    #[inline(always)]
    fn store(self, target: &mut [f32]) {
        // SAFETY: the count is the slice's length.
        unsafe { self.write(target.as_mut_ptr(), target.len()) }
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        let mut lanes = [0.0; LANES];
        self.store(&mut lanes);
        lanes
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let [a, b, c, d, e, f, g, h] = self.to_array();
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_selects_by_name() {
        assert_eq!(Isa::named("portable"), Ok(Isa(Kind::Portable)));
        assert_eq!(Isa::named(""), Ok(Isa::available()[0]));
        assert!(Isa::named("mmx").unwrap_err().ends_with("portable"));
    }
}
