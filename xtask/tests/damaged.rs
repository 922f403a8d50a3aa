//! Files that are cut short, corrupted or absurd get an error with a cure, within a cap on memory
//! and processor time. scripts/fuzz.sh searches further.

mod support;

use support::{Outcome, Repo};

const ROUNDS: usize = 40;
const DEEP: usize = 20_000;

const HEADER: &str = "#define A_VERSION_MAJOR 1\n#define A_VERSION_MINOR (1 + 1)\n\
    #if A_VERSION_MAJOR > 0\n#define A_VERSION_PATCH 3 /* c */\n#endif\n#define A_VERSION \"1.2.3\"\n\
    typedef struct S { int a[2]; void (*f)(char *, ...); } S;\nenum E { A = 1 << 2 };\nint g(S *s);\n";

/// For each kind of file: where it goes, a whole one, and the commands that read it.
const KINDS: [(&str, &str, &[&str]); 5] = [
    (
        "v.h",
        HEADER,
        &["version --header v.h", "abi diff v.h v.h", "version bump minor --header v.h"],
    ),
    (
        "ci/tfci.toml",
        "format = 1\n[toolchains.a]\nrust = '1.91'\n[jobs.a]\ninputs = ['{a,b}/*']\ntimeout = '2m'\n\
         steps = ['true']\n[jobs.b]\nneeds = ['a']\ntoolchains = ['a']\n",
        &["matrix"],
    ),
    // Nothing in it can turn into a command that does anything.
    ("ci/envs/ci_default", "TFCI_A=1\nTFCI_B=\"$TFCI_A ${TFCI_C:-2}\"\nTFCI_D=(1 '2')\n", &["env"]),
    ("release-notes/1.feature.md", "One `é`.\n\n* two\n  ```\n  3\n  ```\n", &["notes draft"]),
    (
        "RELEASE.md",
        "# Log\n\n## [1.1.0] - 2024-02-01\n\n- é\n\n## 1.0.0\n\n* b\n\n[1.1.0]: x\n",
        &["notes list", "notes show 1.1.0"],
    ),
];

#[track_caller]
fn check(name: &str, contents: &[u8], commands: &[&str]) {
    let repo = Repo::without_git();
    repo.write(name, contents);
    for command in commands {
        let mut capped = repo.program("bash");
        capped.args([
            "-c",
            "ulimit -v 2000000 -t 60; exec \"$@\"",
            "-",
            env!("CARGO_BIN_EXE_tfci"),
        ]);
        let Outcome { code, stderr, .. } = Outcome::of(capped.args(command.split(' ')));
        let is_refusal =
            matches!(code, 1 | 2) && stderr.contains("error:") && stderr.contains("help:");
        let start = &contents[..contents.len().min(400)];
        assert!(
            code == 0 || is_refusal,
            "`{command}` on {}: {code}\n{stderr}",
            start.escape_ascii()
        );
    }
}

#[test]
fn damaged_files_are_read_or_refused() {
    let mut state = 0x5eed_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for (name, whole, commands) in KINDS {
        for _ in 0..ROUNDS {
            let (mut bytes, at) = (whole.as_bytes().to_vec(), below(whole.len()));
            let span = at..at + below(whole.len() - at);
            match below(5) {
                0 => bytes.truncate(at),
                1 => bytes[at] = below(256) as u8,
                2 => drop(bytes.drain(span)),
                3 => bytes.extend_from_within(span),
                _ => drop(bytes.splice(at..at, *b"99999999999999999999")),
            }
            check(name, &bytes, commands);
        }
    }
}

#[test]
fn absurd_nesting_and_expansion_are_read_or_refused() {
    let nested =
        |open: &str, middle: &str, close: &str| open.repeat(DEEP) + middle + &close.repeat(DEEP);
    let doubling = |line: &dyn Fn(usize) -> String| (0..60).map(line).collect::<String>();
    let major = |value: String| HEADER.replacen("MAJOR 1", &format!("MAJOR {value}"), 1);
    let headers = [
        major(nested("(", "1", ")")),
        major(nested("0 ? 0 : ", "1", "")),
        format!("#define F(x) x\n{}", major(nested("F(", "1", ")"))),
        doubling(&|n| format!("#define M{n} (M{0} + M{0})\n", n + 1)) + &major("M0".into()),
        nested("#if 1\n", HEADER, "#endif\n"),
        nested("struct { ", "int a;", " } a;"),
        format!("int {}(void);", nested("(*", "f", ")")),
        "typedef int t0;\n".to_owned()
            + &doubling(&|n| format!("typedef void (*t{})(t{n}, t{n});\n", n + 1)),
        "#include \"v.h\"\n#include \"v.h\"\n".to_owned(),
        format!("#include \"/dev/zero\"\n{HEADER}"),
    ];
    let [header, config, _, fragment, changelog] = KINDS;
    headers.iter().for_each(|text| check(header.0, text.as_bytes(), &header.2[..2]));
    check(config.0, format!("a = {}", nested("[", "", "]")).as_bytes(), config.2);
    for (name, _, commands) in [fragment, changelog] {
        for open in ["> ", "- ", "["] {
            check(name, nested(open, "a", "").as_bytes(), commands);
        }
    }
}
