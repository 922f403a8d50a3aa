//! Holds the C API to TensorFlow's recorded answers. See tests/conformance/README.md.

mod client;
mod eager;
mod tensor;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use runnel_cases::{Case, Step};

use crate::client::{Failure, Session};
use crate::tensor::Tensor;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance");
    let cases = runnel_cases::load(&root).expect("the cases");
    assert!(!cases.is_empty(), "{} has no cases", root.display());
    // Some cases save a checkpoint under a relative name.
    let scratch = tempfile::tempdir().expect("a temporary folder");
    std::env::set_current_dir(&scratch).expect("entering the temporary folder");

    let mut trials = vec![
        Trial::test("runner::the_comparison_can_fail", || {
            tensor::check_the_comparison();
            Ok(())
        }),
        spoiled_case_trial(&cases),
    ];
    for case in cases.iter().filter(|case| case.nodes.is_some()).cloned() {
        let name = format!("eager::{}::{}", case.suite, case.name);
        trials.push(Trial::test(name, move || Ok(check_eagerly(&case)?)));
    }
    trials.extend(cases.into_iter().map(|case| {
        Trial::test(format!("{}::{}", case.suite, case.name), move || Ok(check(&case)?))
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn check(case: &Case) -> Result<(), String> {
    let Some(session) = expect(case.load_code.as_deref(), open(case))? else { return Ok(()) };
    for (index, step) in case.steps.iter().enumerate() {
        expect(step.code.as_deref(), run(&session, case, step))
            .map_err(|why| format!("step {index}: {why}"))?;
    }
    Ok(())
}

fn check_eagerly(case: &Case) -> Result<(), String> {
    let nodes = case.nodes.as_deref().unwrap_or_default();
    // As ops, and then as functions of one node.
    for as_functions in [false, true] {
        let context = eager::Context::new(as_functions);
        for (index, step) in case.steps.iter().enumerate() {
            let result = compare(case, step, |feeds, fetches| context.run(nodes, feeds, fetches));
            expect(step.eager_code.as_deref(), result)
                .map_err(|why| format!("step {index}, as_functions={as_functions}: {why}"))?;
        }
    }
    Ok(())
}

/// The call must have ended with the status `code`, or succeeded if there is none.
fn expect<T>(code: Option<&str>, result: Result<T, Failure>) -> Result<Option<T>, String> {
    match (code, result) {
        (None, Ok(value)) => Ok(Some(value)),
        (Some(code), Ok(_)) => Err(format!("want {code}, but the call succeeded")),
        (_, Err(Failure::Status(error))) if code == Some(&error.code().to_string()) => Ok(None),
        (_, Err(Failure::Status(error))) => {
            Err(format!("want {}, got {error}", code.unwrap_or("OK")))
        }
        (_, Err(Failure::Other(why))) => Err(why),
    }
}

fn open(case: &Case) -> Result<Session, Failure> {
    match &case.saved_model {
        Some(folder) => Session::load(&case.folder.join(folder), &case.tags),
        None => Session::import(&case.graph_def().expect("the case's graph")),
    }
}

fn run(session: &Session, case: &Case, step: &Step) -> Result<(), Failure> {
    if !step.has_its_signature_in(&session.meta_graph) {
        return Err(Failure::Other("the MetaGraphDef lacks the signature".into()));
    }
    compare(case, step, |feeds, fetches| session.run(feeds, fetches, &step.targets))
}

/// Checks what `run` fetches, given the step's feeds.
fn compare(
    case: &Case,
    step: &Step,
    run: impl FnOnce(&[(&str, Tensor)], &[&str]) -> Result<Vec<Tensor>, Failure>,
) -> Result<(), Failure> {
    let feeds =
        step.feeds.iter().map(|(name, entry)| (name.as_str(), Tensor::recorded(case, entry)));
    let fetches: Vec<&str> = step.fetches.keys().map(String::as_str).collect();
    let results = run(&feeds.collect::<Vec<_>>(), &fetches)?;
    for ((name, entry), got) in step.fetches.iter().zip(results) {
        if let Some(entry) = entry {
            tensor::compare(&got, &Tensor::recorded(case, entry), entry.tol)
                .map_err(|why| Failure::Other(format!("{name}: {why}")))?;
        }
    }
    Ok(())
}

type Spoiler = fn(&mut Case);

/// A case that passes must fail once any of its expectations is changed.
fn spoiled_case_trial(cases: &[Case]) -> Trial {
    let case = cases.iter().find(|case| case.name == "keras3_mlp").expect("keras3_mlp").clone();
    let spoilers: [(Spoiler, &str); 5] = [
        (|case| case.load_code = Some("NOT_FOUND".into()), "the call succeeded"),
        (|case| case.tags.clear(), "want OK, got NOT_FOUND"),
        (|case| case.steps[1].code = Some("INTERNAL".into()), "step 1: want INTERNAL"),
        (|case| case.steps[0].signature = Some("not_saved".into()), "lacks the signature"),
        (|case| case.steps[0].feeds.values_mut().for_each(|it| it.at[0] += 4), "values differ"),
    ];
    Trial::test("runner::a_spoiled_case_fails", move || {
        for (spoil, fragment) in spoilers {
            let mut case = case.clone();
            spoil(&mut case);
            let why = check(&case).expect_err(fragment);
            assert!(why.contains(fragment), "`{why}` does not mention `{fragment}`");
        }
        Ok(())
    })
}
