//! Every size, offset and value in a baseline, against what the C compiler makes of the header.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Outcome, Repo};

const HEADER: &str = r#"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/time.h>
#include <sys/types.h>
typedef enum { LOW = -1, NEXT, HIGH = 1 << 4 | 'a' } Level;
typedef enum __attribute__((packed)) { TINY = 200 } Tiny;
typedef enum { HUGE_ONE = 1ULL << 40 } Huge;
typedef int Wide __attribute__((aligned(16)));
typedef struct { char a; long double b; bool c; double _Complex d; Tiny e; Huge f; Wide g; } Scalars;
typedef struct { char a; union { int b; struct { char c; off_t d; }; }; short e[2][HIGH]; } Nested;
typedef struct { char a; _Alignas(32) char b; struct timeval c; void (*d[3])(int); int e[]; } Mixed;
#define WRAPS (~0u + 2)
#define COMPARES (-1 < 1u)
#define NARROWS ((int8_t)0x1ff + (uint16_t)-1 / 7 % 100)
#define SHIFTS (0x80000000 >> 3 ^ -16L >> 2)
#define CHOOSES (sizeof(Nested) > 010 ? '\n' : 0b11)
#define END (offsetof(Nested, e[1][2]) + sizeof(((Nested*)0)->e[0]) + _Alignof(Mixed))
#define CLASSIC ((size_t)&((Mixed*)0)->c.tv_usec)
"#;

/// Structs and unions with members, bit-fields and packing drawn from a fixed sequence.
fn generated_records() -> String {
    let mut state = 1_u64;
    let mut draw = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let integers =
        [("unsigned char", 8), ("unsigned short", 16), ("unsigned", 32), ("uint64_t", 64)];
    let attributes = ["__attribute__((packed))", "__attribute__((aligned(4)))", "", "", "", "", ""];
    let mut text = String::new();
    for record in 0..400 {
        let mut members = "char first;".to_owned();
        for member in 0..=draw(7) {
            let ((ty, bits), attribute) = (integers[draw(4)], attributes[draw(7)]);
            members += &match draw(8) {
                0 => format!("{ty} : {};", draw(2) * draw(bits)),
                1 => format!("{ty} m{member}[{}];", 1 + draw(3)),
                2 if record > 0 => format!("R{} m{member};", draw(record.min(20))),
                3 | 4 => format!("{ty} m{member} {attribute};"),
                _ => format!("{ty} m{member} : {} {attribute};", 1 + draw(bits)),
            };
        }
        let pack = ["1", "2", "4", "", "", "", "", ""][draw(8)];
        let (kind, attribute) =
            (if draw(5) == 0 { "union" } else { "struct" }, attributes[draw(7)]);
        writeln!(
            text,
            "#pragma pack({pack})\ntypedef {kind} {{ {members} }} {attribute} R{record};"
        )
        .unwrap();
    }
    text
}

const CHECKS: &str = r#"
#include <stdio.h>
#include <string.h>
#include "include/all.h"
#define SAME(actual, ours) if ((actual) != (ours)) printf("%s is %lld, not %s\n", #actual, (long long)(actual), #ours);
static int first_bit(const unsigned char* bytes) { int at = 0; while (!(bytes[at / 8] >> at % 8 & 1)) at++; return at; }
#define BIT(T, field) ({ T value; memset(&value, 0, sizeof value); value.field = 1; first_bit((void*)&value); })
int main(void) {
"#;

#[test]
fn sizes_offsets_and_values_agree_with_the_compiler() {
    let repo = Repo::with_config("[version]\nheader = 'version.h'");
    repo.write("version.h", "#define X_VERSION \"1.0.0\"\n");
    repo.write("include/all.h", format!("{HEADER}{}", generated_records()));
    repo.tfci(&["abi", "baseline"]).success();
    let baseline: Value = serde_json::from_str(&repo.read("ci/abi.json")).unwrap();
    let [records, constants] =
        ["records", "constants"].map(|key| baseline["headers"][key].as_object().unwrap());
    assert_eq!((records.len(), constants.len()), (403, 12));

    let mut program = CHECKS.to_owned();
    let mut same = |actual: String, ours: &dyn std::fmt::Display| {
        writeln!(program, "SAME({actual}, {ours})").unwrap();
    };
    for (name, constant) in constants {
        same(name.clone(), &constant["value"].as_str().unwrap().parse::<i64>().unwrap());
    }
    for (name, record) in records {
        same(format!("sizeof({name})"), &record["size"]);
        same(format!("_Alignof({name})"), &record["align"]);
        for field in record["fields"].as_array().unwrap() {
            let (member, offset) =
                (field["name"].as_str().unwrap(), field["offset"].as_u64().unwrap());
            match field["bit"].as_u64() {
                Some(bit) => same(format!("BIT({name}, {member})"), &(offset * 8 + bit)),
                None => same(format!("offsetof({name}, {member})"), &offset),
            }
        }
    }
    repo.write("check.c", program + "}\n");
    let script = "$(command -v gcc || echo cc) -w check.c && ./a.out";
    assert_eq!(Outcome::of(repo.program("sh").args(["-c", script])).success(), "");
}
