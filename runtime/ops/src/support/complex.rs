//! Complex functions, where `num-complex`'s textbook formulas overflow or cancel.
//!
//! They are written for complex128 alone: complex64 is widened, which costs little beside them.

use runnel_core::{Complex, Complex64, Element};

use super::{Float, Number};

/// A float or a complex number.
pub trait Inexact: Number {
    fn over(self, divisor: Self) -> Self;
    fn power(self, exponent: Self) -> Self;
    fn logarithm(self) -> Self;
    /// The square of the absolute value.
    fn squared_norm(self) -> Self;
}

impl<T: Float> Inexact for T {
    #[inline]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }

    fn power(self, exponent: Self) -> Self {
        self.powf(exponent)
    }

    fn logarithm(self) -> Self {
        self.ln()
    }

    #[inline]
    fn squared_norm(self) -> Self {
        self * self
    }
}

impl<T: Float> Inexact for Complex<T>
where
    Self: Element,
{
    fn over(self, divisor: Self) -> Self {
        narrow(divide(widen(self), widen(divisor)))
    }

    fn power(self, exponent: Self) -> Self {
        narrow(exp(multiply_logarithm(widen(exponent), widen(self).ln())))
    }

    fn logarithm(self) -> Self {
        narrow(widen(self).ln())
    }

    fn squared_norm(self) -> Self {
        Self::new(self.norm_sqr(), T::ZERO)
    }
}

pub fn widen<T: Float>(z: Complex<T>) -> Complex64 {
    Complex::new(z.re.as_f64(), z.im.as_f64())
}

pub fn narrow<T: Float>(z: Complex64) -> Complex<T> {
    Complex::new(T::from_f64(z.re), T::from_f64(z.im))
}

/// A real factor scales each part alone, so that the logarithm of zero spreads no NaN.
fn multiply_logarithm(factor: Complex64, logarithm: Complex64) -> Complex64 {
    if factor.im == 0.0 { logarithm * factor.re } else { logarithm * factor }
}

/// Smith's method, which never squares the divisor.
pub fn divide(x: Complex64, y: Complex64) -> Complex64 {
    if y.im == 0.0 {
        x / y.re
    } else if y.re.abs() >= y.im.abs() {
        let ratio = y.im / y.re;
        Complex::new(x.re + x.im * ratio, x.im - x.re * ratio) / (y.re + y.im * ratio)
    } else {
        let ratio = y.re / y.im;
        Complex::new(x.re * ratio + x.im, x.im * ratio - x.re) / (y.re * ratio + y.im)
    }
}

pub fn reciprocal(z: Complex64) -> Complex64 {
    divide(Complex64::ONE, z)
}

pub fn exp(z: Complex64) -> Complex64 {
    if z.im == 0.0 { Complex::new(z.re.exp(), z.im) } else { z.exp() }
}

pub fn exp_m1(z: Complex64) -> Complex64 {
    let half_sine = (z.im / 2.0).sin();
    let re = z.re.exp_m1() * z.im.cos() - 2.0 * half_sine * half_sine;
    Complex::new(re, exp(z).im)
}

pub fn ln_1p(z: Complex64) -> Complex64 {
    let plain = (z + 1.0).ln();
    if z.l1_norm() < 0.5 {
        return Complex::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, plain.im);
    }
    plain
}

pub fn sqrt(z: Complex64) -> Complex64 {
    if z.im == 0.0 || !z.is_finite() {
        return z.sqrt();
    }
    let larger = (z.re.abs() / 2.0 + z.norm() / 2.0).sqrt();
    let smaller = z.im.abs() / (2.0 * larger);
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    Complex::new(re, im.copysign(z.im))
}

pub fn tanh(z: Complex64) -> Complex64 {
    // Beyond this, the hyperbolic tangent of the real part rounds to one.
    if z.re.abs() > 20.0 {
        let im = 2.0 * (2.0 * z.im).sin() * (-2.0 * z.re.abs()).exp();
        return Complex::new(z.re.signum(), im);
    }
    let (sinh, (sin, cos)) = (z.re.sinh(), z.im.sin_cos());
    Complex::new(sinh * z.re.cosh(), sin * cos) / (sinh * sinh + cos * cos)
}

pub fn tan(z: Complex64) -> Complex64 {
    let turned = tanh(Complex::new(-z.im, z.re));
    Complex::new(turned.im, -turned.re)
}

/// The roots of `1 - z` and `1 + z`, from which Kahan builds the inverse sine and cosine.
fn roots_about_one(z: Complex64) -> (Complex64, Complex64) {
    (sqrt(Complex::new(1.0 - z.re, -z.im)), sqrt(Complex::new(1.0 + z.re, z.im)))
}

pub fn asin(z: Complex64) -> Complex64 {
    let (minus, plus) = roots_about_one(z);
    Complex::new(z.re.atan2((minus * plus).re), (minus.conj() * plus).im.asinh())
}

pub fn acos(z: Complex64) -> Complex64 {
    let (minus, plus) = roots_about_one(z);
    Complex::new(2.0 * minus.re.atan2(plus.re), (plus.conj() * minus).im.asinh())
}

pub fn atan(z: Complex64) -> Complex64 {
    let turned = Complex::new(-z.im, z.re);
    let difference = ln_1p(turned) - ln_1p(-turned);
    Complex::new(difference.im, -difference.re) / 2.0
}
