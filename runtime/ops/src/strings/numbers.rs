//! Numbers from text.

use runnel_core::{ByteString, DType, Element, Op, Result, Tensor, invalid};

use super::{elementwise, trim};
use crate::support::Number;
use crate::support::build::tabulate;

pub(super) const STRING_TO_NUMBER: Op = elementwise("StringToNumber")
    .inputs(&["string_tensor: string"])
    .outputs(&["output: out_type"])
    .attrs(&["out_type: {float, double, int32, int64, uint32, uint64} = float"])
    .cpu(|cx| cx.set_output(0, parse_numbers(cx.input(0), cx.output_dtype(0))?));

/// Reads each string as a number of type `dtype`, which white space may surround.
pub(crate) fn parse_numbers(strings: &Tensor, dtype: DType) -> Result<Tensor> {
    fn each<T: Element>(strings: &Tensor, parse: fn(&str) -> Option<T>) -> Result<Tensor> {
        let texts = strings.as_slice::<ByteString>()?;
        tabulate(strings.shape(), |at| {
            let number = str::from_utf8(trim(&texts[at])).ok().and_then(parse);
            number.ok_or_else(|| {
                invalid!("'{}' is not a valid {}", texts[at].escape_ascii(), T::DTYPE)
            })
        })
    }
    if dtype.is_float() {
        return dispatch!(dtype, T in floats => {
            each(strings, |text| text.parse().ok().or_else(|| hexadecimal(text).map(T::from_f64)))
        });
    }
    dispatch!(dtype, T in [i32, i64, u32, u64] => each::<T>(strings, |text| text.parse().ok()))
}

/// Reads a float such as `-0x1.8p3`.
fn hexadecimal(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let text = text.strip_prefix('0')?.strip_prefix(['x', 'X'])?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok();
    let mantissa = mantissa.filter(|_| !digits.contains('+'))?;
    let shift = i32::try_from(4 * fraction.len()).ok()?;
    Some(sign * libm::scalbn(mantissa as f64, exponent.parse::<i32>().ok()?.saturating_sub(shift)))
}
