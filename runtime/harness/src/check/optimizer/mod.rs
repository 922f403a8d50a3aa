//! The suite for graph optimizers: each graph runs with the plugin and without it.

mod diff;
mod intercept;
mod shim;
mod shrink;
mod validate;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use intercept::Exchange;
use runnel_proto::ConfigProto;
pub use validate::contradicted;

use super::Subject;
use super::report::{Finding, Verdict};
use super::runner::{Runner, Skip};
use super::samples::{self, Sample};
use super::table::Table;
use crate::array::Array;
use crate::client::{Call, Session};
use crate::model::{self, Model, Origin};
use crate::request::{self, Request};

const PARAMS: &str = "struct_size ext versions patch device_type optimizer_configs optimizer";
const OPTIMIZER: &str = "struct_size ext create_func optimize_func destroy_func";

/// Of `TP_OptimizerConfigs` today, and in 2021.
const CONFIGS_SIZES: [usize; 2] = [92, 88];

/// Each side is timed for this long, or for the fewest runs.
const TIMING: Duration = Duration::from_millis(2);
const FEWEST_RUNS: usize = 5;

/// A run to make with the plugin and without it.
struct Trial {
    origin: Origin,
    feeds: Vec<(String, Array)>,
    fetches: Vec<String>,
}

impl From<Sample> for Trial {
    fn from(sample: Sample) -> Self {
        Self { origin: sample.origin(), feeds: sample.feeds, fetches: sample.fetches }
    }
}

/// What the plugin made of a trial.
struct Examined {
    exchanges: Vec<Exchange>,
    fault: Option<String>,
    /// The graph gives other values each time, so that none could be compared.
    is_random: bool,
    /// Without the plugin and with it.
    times: Option<[Duration; 2]>,
}

pub fn check(runner: &mut Runner, subject: Subject) -> bool {
    if !runner.require("registration", || check_registration(subject)) {
        return false;
    }
    for (name, sample) in samples::built_in() {
        check_trial(runner, subject, name, &|| Ok(sample.clone().into()));
    }
    runner.allow_for_models();
    for path in &subject.args.model {
        check_trial(runner, subject, &path.display().to_string(), &|| trial_of(subject, path));
    }
    true
}

fn check_registration(Subject { library, plugin, .. }: Subject) -> Result<Finding> {
    let params = Table::new("TP_OptimizerRegistrationParams", PARAMS);
    let optimizer = Table::new("TP_Optimizer", OPTIMIZER);
    let configs = Table::new("TP_OptimizerConfigs", "struct_size ext toggles");
    configs.set("struct_size", CONFIGS_SIZES[0]);
    params
        .set("patch", 1)
        .set("optimizer_configs", configs.address)
        .set("optimizer", optimizer.address);
    let entry_points = plugin.entry_points()?;
    // SAFETY: the signatures and the layouts are those of grappler.h.
    unsafe {
        call!(library => entry_points, "TF_InitGraph", (params.address))?;
        let warnings = [
            params.check_size(&[params.full_size()])?,
            optimizer.check_size(&[optimizer.full_size()])?,
            configs.check_size(&CONFIGS_SIZES)?,
        ];
        let device_type = params.text("device_type")?;
        ensure!(
            [params.get("optimizer"), params.get("optimizer_configs")]
                == [optimizer.address, configs.address],
            "TF_InitGraph replaces the pointers in its params; it must fill in what they point to"
        );
        optimizer.require("optimize_func")?;
        if optimizer.has("create_func") {
            let leak = "TP_Optimizer has create_func without destroy_func, so its state would leak";
            ensure!(optimizer.has("destroy_func"), leak);
            let state = call!(optimizer, "create_func", () -> usize)?;
            call!(optimizer, "destroy_func", (state))?;
        }
        Ok(Finding::from_warnings(
            warnings.into_iter().flatten().collect(),
            format!("for {device_type}"),
        ))
    }
}

fn trial_of(Subject { library, args, .. }: Subject, path: &Path) -> Result<Trial> {
    let wanted = request::Args {
        model: model::Args { model: path.into(), tags: args.tags.clone() },
        signature: args.signature.clone(),
        input: args.input.clone(),
        fetch: args.fetch.clone(),
        threads: None,
    };
    let model = Model::read(&wanted.model)?;
    let session = Session::load(library, &model, None)?;
    let Request { feeds, fetches, .. } =
        Request::new(&wanted, &model, &session, Some(&args.generate))?;
    let fetches = fetches.into_iter().map(|spec| spec.tensor).collect();
    Ok(Trial { origin: model.origin.clone(), feeds, fetches })
}

fn check_trial(
    runner: &mut Runner,
    subject: Subject,
    name: &str,
    make: &dyn Fn() -> Result<Trial>,
) {
    if !runner.is_selected(name) {
        return;
    }
    let prepare = || intercept::install(subject).and_then(|()| make());
    let is_wrong = runner.learn(name, || {
        let examined = examine(subject, &prepare()?, true)?;
        let is_wrong = examined.fault.is_some();
        Ok((finding(examined)?, is_wrong))
    });
    if is_wrong == Some(true) {
        // The search must stop in time to say what it has found.
        let time = runner.limit / 2;
        runner.elaborate("no smaller graph was found", || {
            shrink::describe(subject, name, &prepare()?, time)
        });
    }
}

fn finding(Examined { exchanges, fault, is_random, times }: Examined) -> Result<Finding> {
    let changes = diff::changes(&exchanges);
    if let Some(fault) = fault {
        return Ok(Finding::failed(fault).with_details(changes));
    }
    ensure!(!exchanges.is_empty(), Skip("the library did not call the optimizer".into()));
    let mut message = match changes.len() {
        0 => "no change".into(),
        1 => "1 node changed".into(),
        count => format!("{count} nodes changed"),
    };
    if let Some([before, after]) = times {
        let ratio = after.as_secs_f64() / before.as_secs_f64();
        message += &format!("; a run takes {after:.1?} for {before:.1?} ({ratio:.2}x)");
    }
    if is_random {
        message += "; the graph gives other values each time, so they were not compared";
    }
    let status = if is_random { Verdict::Warning } else { Verdict::Passed };
    Ok(Finding::new(status, message).with_details(changes))
}

/// TensorFlow would leave a graph of under four nodes alone.
pub fn with_small_graphs(mut config: ConfigProto) -> ConfigProto {
    config
        .graph_options
        .get_or_insert_default()
        .rewrite_options
        .get_or_insert_default()
        .min_graph_nodes = -1;
    config
}

fn open<'a>(Subject { library, .. }: Subject<'a>, trial: &Trial) -> Result<Session<'a>> {
    let config = ConfigProto { allow_soft_placement: true, ..ConfigProto::default() };
    Session::open(library, &trial.origin, Some(&with_small_graphs(config)))
}

/// An error means that the trial fails without the plugin too.
fn examine(subject: Subject, trial: &Trial, is_timed: bool) -> Result<Examined> {
    let Trial { feeds, fetches, .. } = trial;
    let (plain, optimized) = (open(subject, trial)?, open(subject, trial)?);
    let calls = [plain.prepare(feeds, fetches)?, optimized.prepare(feeds, fetches)?];
    let expected = calls[0].run().context("the graph fails even without the plugin")?;
    let (results, exchanges) = intercept::with_plugin(feeds, || calls[1].run());

    let compare = |results: &[Array]| {
        for ((name, got), wanted) in fetches.iter().zip(results).zip(&expected) {
            if let Some(difference) = subject.args.tolerance.difference(got, wanted) {
                bail!(
                    "the result '{name}' changes, {}",
                    difference.between("optimized", "original")
                );
            }
        }
        Ok(())
    };
    let mut examined = Examined { fault: None, is_random: false, times: None, exchanges };
    examined.fault = examined.exchanges.iter().find_map(|exchange| exchange.output.clone().err());
    match results.map(|results| compare(&results)) {
        _ if examined.fault.is_some() => {}
        Err(error) => examined.fault = Some(format!("the optimized graph fails: {error:#}")),
        Ok(Err(change)) => {
            examined.is_random =
                compare(&open(subject, trial)?.prepare(feeds, fetches)?.run()?).is_err();
            examined.fault = (!examined.is_random).then(|| change.to_string());
        }
        Ok(Ok(())) => {}
    }
    if is_timed && examined.fault.is_none() && examined.exchanges.iter().any(Exchange::is_a_change)
    {
        examined.times = Some(median_times(&calls)?);
    }
    Ok(examined)
}

/// The two take turns, so that a busy moment costs both alike.
fn median_times(calls: &[Call; 2]) -> Result<[Duration; 2]> {
    let (start, mut times) = (Instant::now(), [Vec::new(), Vec::new()]);
    while times[0].len() < FEWEST_RUNS || start.elapsed() < 2 * TIMING {
        for (call, times) in calls.iter().zip(&mut times) {
            let start = Instant::now();
            call.run_and_discard()?;
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    }))
}
