//! `runnel bench`: how long a call takes, and which ops take the time.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use runnel_proto::{NodeExecStats, RunMetadata};
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{Call, Library, Session};
use crate::generate;
use crate::model::Model;
use crate::output::{printable, warn, write_whole};
use crate::request::{self, Request};

/// Tracing slows a run, so the time of each op comes from up to this many runs of their own.
const TRACED_RUNS: usize = 10;

/// Without `--runs`, timing goes on for this long, and for at least this many runs.
const DEFAULT_TIME: Duration = Duration::from_secs(1);
const DEFAULT_MIN_RUNS: usize = 10;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    #[command(flatten)]
    request: request::Args,

    #[command(flatten)]
    generate: generate::Args,

    /// How many runs to time [default: as many as fit in a second, and at least 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    runs: Option<u32>,

    /// How many runs to leave untimed after the first
    #[arg(long, value_name = "N", default_value_t = 3)]
    warmup: u32,

    /// Write one run's timeline, for chrome://tracing or Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Report {
    library_version: String,
    generated_inputs: Vec<String>,
    load_ms: f64,
    first_run_ms: f64,
    runs: usize,
    latency_ms: Latency,
    /// Slowest first.
    ops: Vec<OpTime>,
}

#[derive(Serialize)]
struct Latency {
    min: f64,
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
    mean: f64,
}

/// For one run, on average.
#[derive(Serialize)]
struct OpTime {
    op: String,
    calls: usize,
    ms: f64,
}

pub fn run(args: &Args, library: &Library) -> Result<Report> {
    let model = Model::read(&args.request.model)?;
    let (session, load_ms) = timed(|| Session::load(library, &model, args.request.threads))?;
    let request = Request::new(&args.request, &model, &session, Some(&args.generate))?;
    let call = request.prepare(&session)?;
    let ((), first_run_ms) = timed(|| call.run_and_discard())?;
    (0..args.warmup).try_for_each(|_| call.run_and_discard())?;
    let times = time_runs(&call, args.runs)?;

    let (mut totals, mut last) = (BTreeMap::<String, (usize, f64)>::new(), RunMetadata::default());
    let traced_runs = times.len().min(TRACED_RUNS);
    for _ in 0..traced_runs {
        last = call.trace()?;
        for record in last.step_stats.dev_stats.iter().flat_map(|device| &device.node_stats) {
            let (calls, micros) = totals.entry(op_of(record).into()).or_default();
            (*calls, *micros) = (*calls + 1, *micros + length_in_micros(record));
        }
    }
    if totals.is_empty() {
        warn("the library gave no step statistics, so there are no times for ops");
    }
    if let Some(path) = &args.trace {
        write_whole(path, chrome_trace(&last).to_string().as_bytes())?;
    }
    let mut ops = Vec::from_iter(totals.into_iter().map(|(op, (calls, micros))| OpTime {
        op,
        calls: calls.div_ceil(traced_runs),
        ms: micros / 1e3 / traced_runs as f64,
    }));
    ops.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    Ok(Report {
        library_version: library.version(),
        generated_inputs: request.generated,
        load_ms,
        first_run_ms,
        runs: times.len(),
        latency_ms: Latency::of(times),
        ops,
    })
}

/// The result, and the milliseconds that it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1e3))
}

fn time_runs(call: &Call, runs: Option<u32>) -> Result<Vec<f64>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    let min_runs = runs.map_or(DEFAULT_MIN_RUNS, |runs| runs as usize);
    while times.len() < min_runs || (runs.is_none() && start.elapsed() < DEFAULT_TIME) {
        times.push(timed(|| call.run_and_discard())?.1);
    }
    Ok(times)
}

impl Latency {
    /// Percentiles by nearest rank, so each is a time that was measured.
    fn of(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        let at = |percent: usize| times[(times.len() * percent).div_ceil(100).max(1) - 1];
        let mean = times.iter().sum::<f64>() / times.len() as f64;
        Self { min: at(0), p50: at(50), p90: at(90), p99: at(99), max: at(100), mean }
    }
}

/// From a label like `name = Op(inputs)`.
fn op_of(record: &NodeExecStats) -> &str {
    let call = record.timeline_label.split_once(" = ").and_then(|(_, call)| call.split_once('('));
    call.map_or(&record.node_name, |(op, _)| op)
}

fn length_in_micros(record: &NodeExecStats) -> f64 {
    match record.all_end_rel_nanos {
        0 => record.all_end_rel_micros as f64,
        nanos => nanos as f64 / 1e3,
    }
}

fn start_in_nanos(record: &NodeExecStats) -> i64 {
    match record.all_start_nanos {
        0 => record.all_start_micros.saturating_mul(1000),
        nanos => nanos,
    }
}

/// A process for each device. Ops that ran at once go on rows of their own.
fn chrome_trace(metadata: &RunMetadata) -> Value {
    let devices = &metadata.step_stats.dev_stats;
    let origin = devices.iter().flat_map(|device| &device.node_stats).map(start_in_nanos).min();
    let mut events = Vec::new();
    for (pid, device) in devices.iter().enumerate() {
        events.push(
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device.device}}),
        );
        let mut records = Vec::from_iter(&device.node_stats);
        records.sort_by_key(|record| start_in_nanos(record));
        let mut row_ends = Vec::new();
        for record in records {
            let start = start_in_nanos(record).saturating_sub(origin.unwrap_or(0)) as f64 / 1e3;
            let length = length_in_micros(record);
            let row = row_ends.iter().position(|&end| end <= start).unwrap_or(row_ends.len());
            row_ends.resize(row_ends.len().max(row + 1), 0.0);
            row_ends[row] = start + length;
            events.push(json!({
                "ph": "X", "cat": "op", "name": op_of(record), "pid": pid, "tid": row,
                "ts": start, "dur": length, "args": {"node": record.node_name},
            }));
        }
    }
    json!({"traceEvents": events})
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "library    {}", printable(&self.library_version))?;
        self.generated_inputs
            .iter()
            .try_for_each(|it| writeln!(f, "generated  {}", printable(it)))?;
        writeln!(f, "load       {:.3} ms\nfirst run  {:.3} ms", self.load_ms, self.first_run_ms)?;
        let Latency { min, p50, p90, p99, max, mean } = self.latency_ms;
        writeln!(f, "runs       {}", self.runs)?;
        writeln!(
            f,
            "latency    min {min:.4}  p50 {p50:.4}  p90 {p90:.4}  p99 {p99:.4}  max {max:.4}  mean {mean:.4} ms"
        )?;
        let total = self.ops.iter().map(|op| op.ms).sum::<f64>().max(f64::MIN_POSITIVE);
        writeln!(f, "\n{:>10} {:>6} {:>6}  op", "ms", "share", "calls")?;
        self.ops.iter().try_for_each(|OpTime { op, calls, ms }| {
            writeln!(f, "{ms:>10.4} {:>5.1}% {calls:>6}  {}", 100.0 * ms / total, printable(op))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `numpy.percentile(..., method="inverted_cdf")` has them.
    #[test]
    fn percentiles_are_by_nearest_rank() {
        let Latency { min, p50, p90, p99, max, mean } =
            Latency::of((1..=20).rev().map(f64::from).collect());
        assert_eq!([min, p50, p90, p99, max, mean], [1.0, 10.0, 18.0, 20.0, 20.0, 10.5]);
    }
}
