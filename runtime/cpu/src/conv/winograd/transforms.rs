//! The three linear maps of Winograd's F(4, 3), along one axis.
//!
//! They evaluate polynomials at 0, ±`NEAR`, ±`FAR` and infinity, and interpolate their product.

use crate::simd::Vector;

/// The outputs along each side of a tile.
pub(super) const SIDE: usize = 4;
/// The inputs along each side, which is also the number of points.
pub(super) const SPAN: usize = 6;

// Points that lie about as far below 1 as above it lose far fewer bits than ±1 and ±2 do, and with
// so few bits of their own, their powers are exact.
const NEAR: f32 = 0.625;
const FAR: f32 = 1.5;
const NEAR_2: f32 = NEAR * NEAR;
const FAR_2: f32 = FAR * FAR;

/// `x * factor + addend`.
#[inline(always)]
fn times_plus<V: Vector>(x: V, factor: f32, addend: V) -> V {
    x.mul_add(V::splat(factor), addend)
}

/// `even ± odd * point`.
#[inline(always)]
fn at_both_signs<V: Vector>(even: V, odd: V, point: f32) -> [V; 2] {
    [times_plus(odd, point, even), times_plus(odd, -point, even)]
}

/// This runs most often, so the interpolation's denominators are left to [`output`].
#[inline(always)]
pub(super) fn filter<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; SPAN] {
    let near = at_both_signs(times_plus(g2, NEAR_2, g0), g1, NEAR);
    let far = at_both_signs(times_plus(g2, FAR_2, g0), g1, FAR);
    [g0, near[0], near[1], far[0], far[1], g2]
}

#[inline(always)]
pub(super) fn input<V: Vector>([d0, d1, d2, d3, d4, d5]: [V; SPAN]) -> [V; SPAN] {
    let zero = times_plus(d0, NEAR_2 * FAR_2, times_plus(d2, -(NEAR_2 + FAR_2), d4));
    let near = at_both_signs(times_plus(d2, -FAR_2, d4), times_plus(d1, -FAR_2, d3), NEAR);
    let far = at_both_signs(times_plus(d2, -NEAR_2, d4), times_plus(d1, -NEAR_2, d3), FAR);
    let infinity = times_plus(d1, NEAR_2 * FAR_2, times_plus(d3, -(NEAR_2 + FAR_2), d5));
    [zero, near[0], near[1], far[0], far[1], infinity]
}

#[inline(always)]
pub(super) fn output<V: Vector>([m0, m1, m2, m3, m4, m5]: [V; SPAN]) -> [V; SIDE] {
    const AT_ZERO: f32 = 1.0 / (NEAR_2 * FAR_2);
    const AT_NEAR: f32 = 1.0 / (2.0 * NEAR_2 * (NEAR_2 - FAR_2));
    const AT_FAR: f32 = 1.0 / (2.0 * FAR_2 * (FAR_2 - NEAR_2));
    let (near_even, near_odd, far_even, far_odd) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
    [
        times_plus(near_even, AT_NEAR, times_plus(far_even, AT_FAR, m0 * V::splat(AT_ZERO))),
        times_plus(near_odd, AT_NEAR * NEAR, far_odd * V::splat(AT_FAR * FAR)),
        times_plus(near_even, AT_NEAR * NEAR_2, far_even * V::splat(AT_FAR * FAR_2)),
        times_plus(
            near_odd,
            AT_NEAR * NEAR_2 * NEAR,
            times_plus(far_odd, AT_FAR * FAR_2 * FAR, m5),
        ),
    ]
}
