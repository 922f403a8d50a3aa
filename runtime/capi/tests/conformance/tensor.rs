//! Tensors as the cases store them, and the rule for comparing two.

use std::fmt::Debug;

use half::{bf16, f16};
use runnel::DType;
use runnel_cases::{Case, Entry};

/// Row-major and little-endian. Each string is a `u32` length and its bytes.
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub data: Vec<u8>,
}

impl Tensor {
    pub fn recorded(case: &Case, entry: &Entry) -> Self {
        let dtype = match entry.dtype.as_str() {
            "float16" => DType::F16,
            "float32" => DType::F32,
            "float64" => DType::F64,
            name => DType::from_name(name).unwrap_or_else(|| panic!("{name} is not a dtype")),
        };
        let data = case.bytes(entry.at).expect("the tensor's bytes").into();
        Self { dtype, shape: entry.shape.clone(), data }
    }

    pub fn of_strings<'a>(shape: Vec<i64>, strings: impl Iterator<Item = &'a [u8]>) -> Self {
        let stored = strings.flat_map(|it| [&(it.len() as u32).to_le_bytes(), it].concat());
        Self { dtype: DType::String, shape, data: stored.collect() }
    }

    /// The bytes of each element.
    pub fn elements(&self) -> Vec<&[u8]> {
        match self.dtype.size() {
            Some(size) => self.data.chunks(size).collect(),
            None => runnel_cases::strings(&self.data),
        }
    }

    /// Floats widened, and complex numbers as two values each; `None` for other types.
    fn floats(&self) -> Option<Vec<f64>> {
        fn widen<const N: usize, T: Into<f64>>(data: &[u8], read: fn([u8; N]) -> T) -> Vec<f64> {
            data.as_chunks().0.iter().map(|&bytes| read(bytes).into()).collect()
        }
        Some(match self.dtype {
            DType::F16 => widen(&self.data, f16::from_le_bytes),
            DType::BF16 => widen(&self.data, bf16::from_le_bytes),
            DType::F32 | DType::Complex64 => widen(&self.data, f32::from_le_bytes),
            DType::F64 | DType::Complex128 => widen(&self.data, f64::from_le_bytes),
            _ => return None,
        })
    }
}

/// Says why `got` is not acceptable for `want`. The tolerances apply to floats alone.
pub fn compare(got: &Tensor, want: &Tensor, [rtol, atol]: [f64; 2]) -> Result<(), String> {
    if (got.dtype, &got.shape) != (want.dtype, &want.shape) {
        return Err(format!(
            "got {}{:?}, want {}{:?}",
            got.dtype, got.shape, want.dtype, want.shape
        ));
    }
    if got.dtype != DType::String && got.data.len() != want.data.len() {
        return Err(format!("got {} bytes, want {}", got.data.len(), want.data.len()));
    }
    match got.floats().zip(want.floats()) {
        Some((got, want)) => all_match(&got, &want, |got, want| {
            got == want
                || (got.is_nan() && want.is_nan())
                || (want.is_finite() && (got - want).abs() <= atol + rtol * want.abs())
        }),
        None => all_match(&got.elements(), &want.elements(), |got, want| got == want),
    }
}

fn all_match<T: Debug>(got: &[T], want: &[T], same: impl Fn(&T, &T) -> bool) -> Result<(), String> {
    let bad: Vec<usize> = (0..want.len()).filter(|&at| !same(&got[at], &want[at])).collect();
    let Some(&first) = bad.first() else { return Ok(()) };
    let (count, total, got, want) = (bad.len(), want.len(), &got[first], &want[first]);
    Err(format!("{count} of {total} values differ, first at {first}: got {got:?}, want {want:?}"))
}

pub fn check_the_comparison() {
    #[track_caller]
    fn check(got: Tensor, want: Tensor, tolerance: [f64; 2], is_accepted: bool) {
        let verdict = compare(&got, &want, tolerance);
        assert_eq!(verdict.is_ok(), is_accepted, "{verdict:?}");
    }
    let scalar = |dtype, data: &[u8]| Tensor { dtype, shape: vec![], data: data.into() };
    let float = |value: f32| scalar(DType::F32, &value.to_le_bytes());
    let int = |value: i64| scalar(DType::I64, &value.to_le_bytes());
    let half = |value| scalar(DType::F16, &f16::from_f32(value).to_le_bytes());
    let complex = |im: f32| scalar(DType::Complex64, &[[0; 4], im.to_le_bytes()].concat());
    let texts =
        |texts: [&str; 2]| Tensor::of_strings(vec![2], texts.map(str::as_bytes).into_iter());
    let (exact, loose) = ([0.0, 0.0], [0.1, 1.0]);

    check(float(1.0), float(1.0), exact, true);
    check(float(-0.0), float(0.0), exact, true);
    check(float(1.0_f32.next_up()), float(1.0), exact, false);
    check(float(110.9), float(100.0), loose, true);
    check(float(111.1), float(100.0), loose, false);
    check(float(f32::NAN), float(f32::NAN), exact, true);
    check(float(f32::NAN), float(0.0), loose, false);
    check(float(0.0), float(f32::NAN), loose, false);
    check(float(f32::INFINITY), float(f32::INFINITY), exact, true);
    check(float(f32::MAX), float(f32::INFINITY), loose, false);
    check(half(1.5), half(1.0), loose, true);
    check(half(3.0), half(1.0), loose, false);
    check(complex(3.0), complex(1.0), loose, false);
    check(int(101), int(100), loose, false);
    check(texts(["a", "b"]), texts(["a", "b"]), exact, true);
    check(texts(["ab", ""]), texts(["a", "b"]), exact, false);
    check(scalar(DType::I32, &[0; 4]), float(0.0), loose, false);
    check(scalar(DType::F32, &[0; 8]), float(0.0), loose, false);
    check(Tensor { shape: vec![1], ..float(0.0) }, float(0.0), loose, false);
}
