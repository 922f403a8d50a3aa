use runnel_core::{Code, Result};

use crate::eager::AttrList;
use crate::{code, run, scalar, strings, text, texts, values, vector};

#[test]
fn fingerprints_of_every_class_of_length() {
    for (len, expected) in [
        (0, 1936946117179621456_i64),
        (3, 3979540680440595841),
        (7, 1587581522672208246),
        (16, 6356347102450775255),
        (32, 2320199202392403368),
        (33, 257079882033485463),
        (64, 4226431515964725),
        (65, 8878297253747756471),
        (128, 3742283891066476345),
        (200, 5850749971184008558),
    ] {
        let bytes: Vec<u8> = (0..len).map(|at: usize| (at * 37 + 11) as u8).collect();
        let attrs = [("num_buckets", i64::MAX.into())];
        let bucket = run("StringToHashBucketFast", &[scalar(bytes)], &attrs).unwrap();
        assert_eq!(values::<i64>(&bucket[0]), [expected], "{len} bytes");
    }
}

fn replace(input: &str, pattern: &str, rewrite: &str) -> Result<String> {
    let output = run("RegexReplace", &[input, pattern, rewrite].map(text), &[])?;
    Ok(strings(&output[0]).remove(0))
}

#[test]
fn patterns_mean_what_they_do_in_re2() {
    for (input, pattern, rewrite, expected) in [
        ("héllo 12٣", r"\w+", "_", "_é_ _٣"),
        ("a\x0bb c", r"\s", "_", "a\x0bb_c"),
        ("é1", r"\b", "|", "é|1|"),
        ("日本x", r"\p{^Han}", "", "日本"),
        ("{a}[b]&", "[[a&&b]", "_", "{_}__]_"),
        ("{a}a{,2}", "a{,2}", "_", "{a}_"),
        ("<a.b*>", r"\<\Qa.b*\E", "_", "_>"),
        ("ab", r"\141", "$0", "$0b"),
        ("aé", "b*", "-", "-a-é-"),
        ("abc", "b*", "-", "-a-c-"),
        ("ab a", "(a)(b)?", r"\2\\\1", r"b\a \a"),
        ("abc", "b", r"\1", "abc"),
        ("abc", "b", r"x\ny", "axc"),
    ] {
        assert_eq!(replace(input, pattern, rewrite).unwrap(), expected, "{pattern}");
    }
    for pattern in ["a)(b", "a**", "a{1001}", r"\1", r"\u0061", "(?x)a", "[[:foo:]]", "[a", "\\"] {
        assert_eq!(code(replace("a", pattern, "")), Code::InvalidArgument, "{pattern}");
    }
}

#[test]
fn a_full_match_tries_every_alternative() {
    let output = run("RegexFullMatch", &[texts(&["ab", "abc", "ab\n"]), text("a|ab")], &[]);
    assert_eq!(values::<bool>(&output.unwrap()[0]), [true, false, false]);
}

#[test]
fn floats_are_written_as_printf_does() {
    let write = |numbers: &[f32], attrs: AttrList| {
        run("AsString", &[vector(numbers)], attrs).map(|output| strings(&output[0]))
    };
    let shortest = write(&[1.5, 1e20, 1e-7, 123456789.0], &[("shortest", true.into())]);
    assert_eq!(shortest.unwrap(), ["1.5", "1e+20", "1e-07", "1.23457e+08"]);
    let zeros = [("width", 8.into()), ("fill", "0".into()), ("precision", 2.into())];
    let padded = write(&[1.5, f32::NEG_INFINITY, -2.0], &zeros);
    assert_eq!(padded.unwrap(), ["00001.50", "    -inf", "-0002.00"]);
    assert_eq!(write(&[-2.0], &[("scientific", true.into())]).unwrap(), ["-2.000000e+00"]);
    assert_eq!(code(write(&[1.0], &[("width", i64::MAX.into())])), Code::InvalidArgument);
}

#[test]
fn numbers_are_read_as_c_does() {
    let output = run("StringToNumber", &[texts(&[" 1 ", "+.5", "1e50", "0x1p3"])], &[]).unwrap();
    assert_eq!(values::<f32>(&output[0]), [1.0, 0.5, f32::INFINITY, 8.0]);
    assert_eq!(code(run("StringToNumber", &[text("1f")], &[])), Code::InvalidArgument);
}

#[test]
fn the_last_cut_keeps_the_rest() {
    let inputs = [texts(&["a b  c ", " ", "", "  a"]), text("")];
    let output = run("StringSplitV2", &inputs, &[("maxsplit", 1.into())]).unwrap();
    assert_eq!(values::<i64>(&output[0]), [0, 0, 0, 1, 3, 0, 3, 1]);
    assert_eq!(strings(&output[1]), ["a", "b  c ", "a", ""]);
    assert_eq!(values::<i64>(&output[2]), [4, 2]);
}

#[test]
fn the_first_axis_named_is_joined_first() {
    let grid = texts(&["a", "b", "c", "d"]).reshape(&[2, 2]).unwrap();
    let join = |axes: &[i32]| run("ReduceJoin", &[grid.clone(), vector(axes)], &[]);
    assert_eq!(strings(&join(&[0, 1]).unwrap()[0]), ["acbd"]);
    assert_eq!(strings(&join(&[1, 0]).unwrap()[0]), ["abcd"]);
    assert_eq!(code(join(&[2])), Code::OutOfRange);
}
