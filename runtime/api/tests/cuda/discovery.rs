//! When CUDA is looked for, where, and which GPUs a session gets.

use std::fs;

use runnel::internal::proto::ConfigProto;
use runnel::{Code, Graph, Result, Session, SessionOptions, internal};
use serde_json::{Value, json};

use crate::Outcome::Passes;
use crate::Scenario;
use crate::compare::{Case, options, x};

const ON: (&str, &str) = ("RUNNEL_CUDA", "1");
const WARNING: &str =
    "warning: CUDNN_INSTALL_PATH is deprecated; list its folder in TF_CUDA_PATHS\n";

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("nothing_is_loaded_unasked", nothing_is_loaded),
    Scenario::new("the_variable_asks", || assert_eq!(gpus(&SessionOptions::new()), Ok(1)))
        .with(&[ON]),
    Scenario::new("the_variable_forbids", || assert_eq!(gpus(&options(1, |_| {})), Ok(0)))
        .with(&[("RUNNEL_CUDA", "0")]),
    Scenario::new("a_count_of_zero_forbids", || assert_eq!(gpus(&options(0, |_| {})), Ok(0)))
        .with(&[ON]),
    Scenario::new("a_misspelt_variable_fails", || {
        assert_refused(&SessionOptions::new(), "RUNNEL_CUDA must be")
    })
    .with(&[("RUNNEL_CUDA", "on")]),
    Scenario::new("no_gpu_is_no_error", runs_on_the_cpu)
        .with(&[ON, ("CUDA_VISIBLE_DEVICES", "-1")]),
    Scenario::new("no_driver_is_no_error", runs_on_the_cpu).with(&[
        ON,
        ("TF_CUDA_PATHS", "{}/nowhere"),
        ("CUDA_VISIBLE_DEVICES", "-1"),
    ]),
    Scenario::new("an_old_driver_is_passed_over", an_old_driver_is_passed_over)
        .with(&[ON, ("EMULATED_CUDA_VERSION", "11080")]),
    Scenario::new("an_old_gpu_is_passed_over", an_old_gpu_is_passed_over)
        .with(&[ON, ("EMULATED_GPU_CAPABILITY", "61")]),
    Scenario::new("a_new_gpu_gets_portable_code", || assert!(softmax().error_on_gpu() < 1e-5))
        .with(&[("EMULATED_GPU_CAPABILITY", "120"), ("EMULATED_CUDA_VERSION", "13000")]),
    Scenario::new("gpus_are_chosen", gpus_are_chosen).with(&[
        ("TF_CUDA_PATHS", "{}/nowhere, {}"),
        ("EMULATED_GPUS", "4"),
        ("CUDA_VISIBLE_DEVICES", "3,0,2"),
    ]),
    Scenario::new("old_variables_work", || assert_eq!(gpus(&options(1, |_| {})), Ok(1)))
        .with(&[("TF_CUDA_PATHS", ""), ("CUDNN_INSTALL_PATH", "{}")])
        .ending(Passes(WARNING)),
];

fn gpus(options: &SessionOptions) -> Result<usize> {
    let session = Session::new(&Graph::new(), options)?;
    Ok(internal::devices(&session).iter().filter(|device| device.device_type() == "GPU").count())
}

fn report() -> Value {
    serde_json::from_str(&internal::cuda_report()).unwrap()
}

fn softmax() -> Case {
    Case::of_op("Softmax", &[x(&[2, 3])], &[])
}

#[track_caller]
fn assert_refused(options: &SessionOptions, fragment: &str) {
    let error = gpus(options).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.message().contains(fragment), "{error}");
}

fn runs_on_the_cpu() {
    let case = softmax();
    assert_eq!(gpus(&SessionOptions::new()), Ok(0));
    assert_eq!(case.run(&case.session(1)).unwrap(), case.run(&case.session(0)).unwrap());
}

fn nothing_is_loaded() {
    let is_loaded = || fs::read_to_string("/proc/self/maps").unwrap().contains("libcuda");
    let growing = options(0, |config| {
        config.device_count.clear();
        config.gpu_options.get_or_insert_default().allow_growth = true;
    });
    let case = softmax();
    case.run(&Session::new(&case.graph, &growing).unwrap()).unwrap();
    assert!(!is_loaded());
    assert_eq!(gpus(&options(1, |_| {})), Ok(1));
    assert!(is_loaded());
}

fn an_old_driver_is_passed_over() {
    runs_on_the_cpu();
    assert!(
        report()["libraries"][0]["rejected"][0].as_str().unwrap().contains("older than CUDA 12")
    );
}

fn an_old_gpu_is_passed_over() {
    runs_on_the_cpu();
    assert_eq!(report()["gpus"][0]["problem"], "it is too old for this NVRTC");
}

fn gpus_are_chosen() {
    let report = report();
    let first = json!({"name": "Emulated GPU 3", "capability": "8.0", "memory_bytes": 512 << 20, "problem": null});
    assert_eq!((&report["gpus"][0], &report["enabled"]), (&first, &json!(false)));
    assert_eq!(report["libraries"][0]["version"], "12.4");

    let listed = |list: &'static str| {
        options(0, move |config: &mut ConfigProto| {
            config.device_count.clear();
            config.gpu_options.get_or_insert_default().visible_device_list = list.into();
        })
    };
    assert_eq!([9, 2].map(|count| gpus(&options(count, |_| {}))), [Ok(3), Ok(2)]);
    assert_eq!(gpus(&listed("2,0")), Ok(2));
    assert_refused(&listed("3"), "there are 3 GPUs");
    assert_refused(&listed("1,1"), "repeats 1");
    assert_refused(&listed("one"), "must be like");
}
