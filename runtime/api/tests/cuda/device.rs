//! Placement, copies, memory and replays.

use std::{env, fs, thread};

use runnel::internal::core::{Code, DType, Tensor};
use runnel::internal::proto::{ConfigProto, VirtualDevices};
use runnel::internal::{self, RunOptions};
use runnel::{Graph, Result, Session};

use crate::Outcome::Passes;
use crate::compare::{Case, FLOAT_ERROR, difference, int, ints, options, x};
use crate::emulator::{DOWNLOAD, UPLOAD, calls, counting};
use crate::{EXACT, Scenario};

const ALLOCATE: &str = "cuMemAlloc_v2";
const LAUNCH: &str = "cuLaunchKernel";

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("sizes_stay_on_the_host", sizes_stay_on_the_host).with(&[EXACT]),
    Scenario::new("the_cpu_takes_what_is_declined", the_cpu_takes_what_is_declined),
    Scenario::new("runs_are_replayed", runs_are_replayed).with(&[EXACT]),
    Scenario::new("runs_go_on_without_graphs", runs_go_on_without_graphs)
        .with(&[EXACT, ("EMULATED_GRAPH_FAILURE", "1")]),
    Scenario::new("threads_share_a_session", threads_share_a_session).with(&[EXACT]),
    Scenario::new("large_tensors_go_in_pieces", large_tensors_go_in_pieces),
    Scenario::new("memory_is_pooled", memory_is_pooled),
    Scenario::new("memory_runs_out", memory_runs_out),
    Scenario::new("memory_that_is_freed_is_found_again", memory_that_is_freed_is_found_again),
    Scenario::new("tensors_go_between_gpus", tensors_go_between_gpus)
        .with(&[("EMULATED_GPUS", "2")]),
    Scenario::new("a_fault_stops_the_gpu", a_fault_stops_the_gpu)
        .with(&[
            ("RUNNEL_CUDA_CACHE", ""),
            ("EMULATED_NVRTC_REPLACES", "y[at] ="),
            ("EMULATED_NVRTC_WITH", "y[at - 1] = y[-(1 << 14)] ="),
        ])
        .ending(Passes(
            "emulated GPU: softmax\nemulated GPU: a kernel went outside its allocations\n",
        )),
    Scenario::new("kernels_are_cached_on_disk", kernels_are_cached_on_disk)
        .with(&[("EMULATED_GPUS", "3"), ("RUNNEL_CUDA_CACHE", "{}/private cache")]),
];

/// Three dense layers with constant weights, between two reshapes by computed sizes.
fn layers(rows: usize) -> Case {
    Case::new(&[x(&[rows, 2, 4])], |emit, inputs| {
        let sizes = emit.op("Shape", inputs)?;
        let flat = emit.constant(ints(&[-1, 8]))?;
        let mut values = emit.op("Reshape", &[inputs[0], flat])?;
        for _ in 0..3 {
            let weights = emit.constant(x(&[8, 8]))?;
            let product = emit.op("MatMul", &[values, weights])?;
            values = emit.op("Softmax", &[product])?;
        }
        Ok(vec![emit.op("Reshape", &[values, sizes])?])
    })
}

/// Each op that ran, with the device that it ran on.
fn trace(case: &Case, session: &Session) -> Vec<(String, String)> {
    let traced = RunOptions { trace_level: 3, ..RunOptions::default() };
    let (_, metadata) =
        internal::run_with(session, case.feeds.clone(), &case.fetches, &[], &traced).unwrap();
    crate::models::ops_by_device(&metadata)
}

fn sizes_stay_on_the_host() {
    let case = Case::new(&[x(&[6, 4]), ints(&[1, 4])], |emit, inputs| {
        let more = emit.constant(ints(&[2, 4]))?;
        let (sizes, softmax) =
            (emit.op("AddV2", &[inputs[1], more])?, emit.op("Softmax", &inputs[..1])?);
        let rows = emit.op("Reshape", &[softmax, sizes])?;
        Ok(vec![emit.op("LogSoftmax", &[rows])?])
    });
    assert!(case.error_on_gpu() <= FLOAT_ERROR);
    let trace = trace(&case, &case.session(1));
    for (op, device) in [("AddV2", "CPU:0"), ("Softmax", "GPU:0"), ("LogSoftmax", "GPU:0")] {
        assert!(trace.contains(&(op.into(), device.into())), "{op} in {trace:?}");
    }
}

fn the_cpu_takes_what_is_declined() {
    let same = |op, inputs: &[Tensor]| {
        let case = Case::of_op(op, inputs, &[]);
        assert_eq!(case.run(&case.session(1)), case.run(&case.session(0)), "{op}");
    };
    same("MatMul", &[x(&[3, 0]), x(&[0, 2])]);
    same("Transpose", &[x(&[2; 8]), ints(&[7, 6, 5, 4, 3, 2, 1, 0])]);
    same("GatherV2", &[x(&[3, 2]), ints(&[3]), int(0)]);
    same("Unique", &[x(&[5])]);
    assert!(calls(UPLOAD) > 0 && calls(LAUNCH) == 0);
}

/// Runs with other feeds each time, and gives the last run's count of each of `functions`.
fn repeated<const N: usize>(functions: [&str; N]) -> [usize; N] {
    let mut case = layers(5);
    let (on_cpu, on_gpu) = (case.session(0), case.session(1));
    let counts = (0..5).map(|run| {
        case.feeds[0].1.as_mut_slice::<f32>().unwrap()[run] += 3.0;
        let (actual, counts) = counting(functions, || case.run(&on_gpu).unwrap());
        assert!(difference(&actual[0], &case.run(&on_cpu).unwrap()[0]) <= FLOAT_ERROR, "run {run}");
        counts
    });
    counts.last().unwrap()
}

fn runs_are_replayed() {
    assert_eq!(repeated(["cuGraphLaunch", LAUNCH, UPLOAD, ALLOCATE]), [1, 0, 0, 0]);
}

fn runs_go_on_without_graphs() {
    // The one upload is the feed's: the weights stay on the GPU.
    assert_eq!(
        repeated(["cuGraphLaunch", "cuStreamBeginCapture_v2", LAUNCH, UPLOAD]),
        [0, 0, 3, 1]
    );
}

fn threads_share_a_session() {
    let shared = layers(1);
    let (on_cpu, on_gpu) = (shared.session(0), shared.session(1));
    let work = |rows| {
        let run = |session| {
            internal::run(
                session,
                vec![(shared.feeds[0].0, x(&[rows, 2, 4]))],
                &shared.fetches,
                &[],
            )
        };
        let expected = run(&on_cpu).unwrap();
        (0..40).for_each(|_| {
            assert!(difference(&run(&on_gpu).unwrap()[0], &expected[0]) <= FLOAT_ERROR)
        });
    };
    thread::scope(|scope| (1..=4).for_each(|rows| drop(scope.spawn(move || work(rows)))));
}

fn large_tensors_go_in_pieces() {
    let mut large = Tensor::zeros(DType::F32, &[9_000_001]).unwrap();
    let marks = large.as_mut_slice::<f32>().unwrap().iter_mut().step_by(1001);
    marks.zip(1_u16..).for_each(|(element, mark)| *element = mark.into());
    let case = Case::of_op("Slice", &[large, ints(&[1]), ints(&[-1])], &[]);
    let session = case.session(1);
    let (actual, [uploads, downloads]) = counting([UPLOAD, DOWNLOAD], || case.run(&session));
    assert_eq!(actual, case.run(&case.session(0)));
    assert!(uploads > 1 && downloads > 1);
}

const MEGABYTE: usize = 1 << 20;

/// Holds a feed of so many megabytes on the GPU, and computes nothing.
fn hold(case: &Case, session: &Session, megabytes: usize) -> Result<Vec<Tensor>> {
    let mut feeds = case.feeds.clone();
    feeds[0].1 = Tensor::zeros(DType::F32, &[megabytes * MEGABYTE / 4]).unwrap();
    internal::run(session, feeds, &case.fetches, &[])
}

fn holder(change: impl FnOnce(&mut ConfigProto)) -> (Case, Session) {
    let case = Case::of_op("Slice", &[x(&[1]), ints(&[0]), ints(&[1])], &[]);
    let session = Session::new(&case.graph, &options(1, change)).unwrap();
    (case, session)
}

fn memory_is_pooled() {
    let allocations = |allow_growth| {
        let (case, session) =
            holder(|config| config.gpu_options.get_or_insert_default().allow_growth = allow_growth);
        [1, 9, 1, 9].map(|size| counting([ALLOCATE], || hold(&case, &session, size).unwrap()).1[0])
    };
    assert_eq!(allocations(false), [1, 0, 0, 0]);
    assert_eq!(allocations(true), [1, 1, 0, 0]);
    // Nothing uses the first settings any more.
    assert_eq!(calls("cuMemFree_v2"), 1);
}

fn memory_runs_out() {
    let fraction = 8.0 / 512.0;
    let (case, session) = holder(|it| {
        it.gpu_options.get_or_insert_default().per_process_gpu_memory_fraction = fraction
    });
    assert_eq!(internal::devices(&session)[1].memory_limit(), Some(8 << 20));
    let error = hold(&case, &session, 9).unwrap_err();
    assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
    assert!(error.message().contains("GPU:0 is out of memory"), "{error}");
    hold(&case, &session, 8).unwrap();
}

fn split_into(config: &mut ConfigProto, megabytes: &[&[f32]]) {
    let splits = megabytes
        .iter()
        .map(|it| VirtualDevices { memory_limit_mb: it.to_vec(), ..Default::default() });
    config
        .gpu_options
        .get_or_insert_default()
        .experimental
        .get_or_insert_default()
        .virtual_devices = splits.collect();
}

fn memory_that_is_freed_is_found_again() {
    let (case, session) = holder(|config| {
        split_into(config, &[&[10.0]]);
        config.gpu_options.get_or_insert_default().allow_growth = true;
    });
    // The last needs the room of both regions before it.
    for megabytes in [3, 4, 10] {
        hold(&case, &session, megabytes).unwrap();
    }
    assert_eq!(calls("cuMemFree_v2"), 2);
}

fn tensors_go_between_gpus() {
    let case = Case::new(&[x(&[3, 5])], |emit, inputs| {
        Ok(vec![(0..3).try_fold(inputs[0], |values, _| emit.op("Softmax", &[values]))?])
    });
    let mut graph_def = internal::exec::export::graph_def(&internal::read(&case.graph)).unwrap();
    for (number, node) in graph_def.node[1..].iter_mut().enumerate() {
        node.device = format!("/device:GPU:{number}");
    }
    let graph = Graph::new();
    graph.import(&internal::proto::Message::encode_to_vec(&graph_def)).unwrap();
    let session =
        Session::new(&graph, &options(3, |it| split_into(it, &[&[16.0, 32.0], &[]]))).unwrap();

    let limits =
        Vec::from_iter(internal::devices(&session)[1..].iter().map(|it| it.memory_limit()));
    assert_eq!(limits[..2], [Some(16 << 20), Some(32 << 20)]);
    let devices = Vec::from_iter(trace(&case, &session).into_iter().map(|(_, device)| device));
    assert_eq!(devices, ["GPU:0", "GPU:1", "GPU:2"]);
    let expected = case.run(&case.session(0)).unwrap();
    assert!(difference(&case.run(&session).unwrap()[0], &expected[0]) <= FLOAT_ERROR);
}

fn a_fault_stops_the_gpu() {
    let case = Case::of_op("Softmax", &[x(&[3, 5])], &[]);
    let session = case.session(1);
    for _ in 0..2 {
        let error = case.run(&session).unwrap_err();
        assert_eq!(error.code(), Code::Internal);
        assert!(error.message().contains("CUDA_ERROR_ILLEGAL_ADDRESS"), "{error}");
    }
}

/// Each card loads its kernels for itself, so three of them stand for three processes.
fn kernels_are_cached_on_disk() {
    let folder = env::var("RUNNEL_CUDA_CACHE").unwrap();
    _ = fs::remove_dir_all(&folder);
    let case = Case::of_op("Softmax", &[x(&[3, 5])], &[]);
    let expected = case.run(&case.session(0)).unwrap();
    let image_after_run = |card: &str| {
        let options = options(1, |it| {
            it.gpu_options.get_or_insert_default().visible_device_list = card.into()
        });
        let actual = case.run(&Session::new(&case.graph, &options).unwrap()).unwrap();
        assert!(difference(&actual[0], &expected[0]) <= FLOAT_ERROR);
        let mut files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let image = files.find(|path| path.extension().is_some_and(|it| it == "bin")).unwrap();
        (fs::metadata(&image).unwrap().modified().unwrap(), image)
    };
    let (written, image) = image_after_run("0");
    assert_eq!(image_after_run("1").0, written);

    let whole = fs::read(&image).unwrap();
    fs::write(&image, &whole[..whole.len() / 2]).unwrap();
    image_after_run("2");
    assert_eq!(fs::read(&image).unwrap().len(), whole.len());
}
