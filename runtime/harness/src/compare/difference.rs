//! Whether two arrays agree, and if not, how they differ.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::array::{Array, Element, json};
use crate::output::printable;

/// Two floats agree if `|base - other| <= atol + rtol * |other|`. All else must be equal.
#[derive(clap::Args)]
pub struct Tolerance {
    /// How far floats may differ, as a share of the value that they are compared with
    #[arg(long, value_name = "X", default_value_t = 1e-4, value_parser = parse_tolerance)]
    pub rtol: f64,

    /// How far floats may differ besides that
    #[arg(long, value_name = "X", default_value_t = 1e-5, value_parser = parse_tolerance)]
    pub atol: f64,
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let value: f64 = text.parse()?;
    ensure!(value.is_finite() && value >= 0.0, "it must be a number from 0 up");
    Ok(value)
}

#[derive(Serialize)]
pub struct Difference {
    /// How many elements differ, and where the first is. Absent if the types or shapes differ.
    elements: Option<usize>,
    index: Option<Vec<usize>>,
    /// The values there, or else the types and shapes.
    base: Value,
    other: Value,
}

impl Tolerance {
    pub fn difference(&self, base: &Array, other: &Array) -> Option<Difference> {
        if (base.dtype, &base.shape) != (other.dtype, &other.shape) {
            let (base, other) = (base.describe().into(), other.describe().into());
            return Some(Difference { elements: None, index: None, base, other });
        }
        if (&base.bytes, &base.strings) == (&other.bytes, &other.strings) {
            return None;
        }
        let mut differing =
            (0..base.count()).filter(|&at| !self.agree(base.get(at), other.get(at)));
        let first = differing.next()?;
        Some(Difference {
            elements: Some(1 + differing.count()),
            index: Some(base.position(first)),
            base: json::element(base, first),
            other: json::element(other, first),
        })
    }

    fn agree(&self, base: Element, other: Element) -> bool {
        let near = |a: f64, b: f64| {
            let is_close = b.is_finite() && (a - b).abs() <= self.atol + self.rtol * b.abs();
            is_close || a == b || (a.is_nan() && b.is_nan())
        };
        match (base, other) {
            (Element::Float(a), Element::Float(b)) => near(a, b),
            (Element::Complex(a, a_im), Element::Complex(b, b_im)) => {
                near(a, b) && near(a_im, b_im)
            }
            _ => base == other,
        }
    }
}

impl Difference {
    /// With other names for the two sides.
    pub fn between(&self, base_name: &str, other_name: &str) -> String {
        let place = self.elements.zip(self.index.as_ref());
        let place =
            place.map(|(count, at)| format!("in {count} of its elements, first at {at:?}: "));
        let [base, other] = [&self.base, &self.other].map(|value| printable(&value.to_string()));
        format!("{}{base_name} {base:.80}, {other_name} {other:.80}", place.unwrap_or_default())
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.between("base", "other"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `numpy.isclose(a, b, rtol=0.1, atol=0.01, equal_nan=True)` has them.
    #[test]
    fn floats_agree_as_in_numpy() {
        let agree =
            |a, b| Tolerance { rtol: 0.1, atol: 0.01 }.agree(Element::Float(a), Element::Float(b));
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        assert!(
            agree(9.0, 10.0) && agree(0.01, 0.0) && agree(nan, nan) && agree(infinity, infinity)
        );
        assert!(
            !agree(10.0, 9.0)
                && !agree(nan, 1.0)
                && !agree(1.0, infinity)
                && !agree(-infinity, infinity)
        );
    }
}
