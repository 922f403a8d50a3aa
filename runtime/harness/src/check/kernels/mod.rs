//! The suite for ops and kernels. Each kernel is compared with the library's own for the CPU if
//! there is one, and otherwise with itself.

mod inputs;

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use runnel_proto::{Bytes, ConfigProto, KernelDef, Message, OpDef};

use super::plugin::Kind;
use super::report::Finding;
use super::runner::{Runner, Skip};
use super::samples::Sample;
use super::step::during;
use super::{Subject, pjrt};
use crate::array::Array;
use crate::client::{Code, Session};
use crate::model::Spec;
use crate::request::check_shape;

const CPU: &str = "CPU";

/// The codes with which a kernel may turn down inputs that were made up.
const REFUSALS: [Code; 5] = [
    Code::INVALID_ARGUMENT,
    Code::NOT_FOUND,
    Code::FAILED_PRECONDITION,
    Code::OUT_OF_RANGE,
    Code::UNIMPLEMENTED,
];

/// A new kernel and its op, serialized.
type Registered = (Vec<u8>, Vec<u8>);

pub fn check(runner: &mut Runner, subject: Subject) -> bool {
    let Some(kernels) = runner.learn("registration", || check_registration(subject)) else {
        return false;
    };
    for (kernel, op) in kernels {
        let kernel = runnel_proto::decode::<KernelDef>(Bytes::from(kernel));
        let (Ok(kernel), Ok(op)) = (kernel, runnel_proto::decode::<OpDef>(op.into())) else {
            continue;
        };
        let types = Vec::from_iter(inputs::constraints(&kernel).map(|(_, dtype)| dtype.name()));
        let types =
            if types.is_empty() { String::new() } else { format!("<{}>", types.join(", ")) };
        let name = format!("{}{types} on {}", kernel.op, kernel.device_type);
        runner.check(&name, || check_kernel(subject, &kernel, &op));
    }
    true
}

fn check_registration(
    Subject { library, plugin, .. }: Subject,
) -> Result<(Finding, Vec<Registered>)> {
    let known = HashSet::<_>::from_iter(library.kernels()?.iter().map(Message::encode_to_vec));
    let (kernel_count, op_count) = (library.kernels()?.len(), library.op_defs()?.len());
    plugin.register(library)?;
    let (mut kernels, ops) = (library.kernels()?, library.op_defs()?);
    let (new_kernels, new_ops) =
        (kernels.len().saturating_sub(kernel_count), ops.len().saturating_sub(op_count));
    kernels.retain(|kernel| !known.contains(&kernel.encode_to_vec()));
    kernels.sort_by_cached_key(Message::encode_to_vec);

    let mut registered = Vec::new();
    for kernel in &kernels {
        let op = ops.iter().find(|op| op.name == kernel.op);
        let unknown = || OpDef { name: kernel.op.clone(), ..OpDef::default() };
        registered
            .push((kernel.encode_to_vec(), op.cloned().unwrap_or_else(unknown).encode_to_vec()));
    }
    let is_only_kernels = plugin.kinds.len() == 1;
    ensure!(
        new_kernels + new_ops > 0 || !is_only_kernels,
        "it registers no op and no kernel; look at the status of each TF_Register call"
    );
    Ok((Finding::passed(format!("{new_ops} ops and {new_kernels} kernels")), registered))
}

fn check_kernel(subject: Subject, kernel: &KernelDef, op: &OpDef) -> Result<Finding> {
    let Subject { library, plugin, .. } = subject;
    ensure!(
        !op.input_arg.is_empty() || !op.output_arg.is_empty() || op.name == "NoOp",
        "the library has no op {}; check the name, and the status of TF_RegisterOpDefinition",
        op.name
    );
    ensure!(kernel.label.is_empty(), Skip("it runs only for nodes that have its label".into()));
    let samples = inputs::samples(kernel, op);
    let on_cpu = |sample: &Sample| placed(sample, op, CPU).run(library, &config()).ok();
    // Once the plugin is loaded, its kernel may take the place of the library's.
    let built_in = Vec::from_iter(samples.iter().map(on_cpu));
    let is_on_pjrt = plugin.kinds.contains(&Kind::Pjrt) && kernel.device_type != CPU;
    let make_client = is_on_pjrt.then(|| pjrt::client_maker(library)).transpose()?;
    plugin.register(library)?;
    make_client.map(|make| make(&kernel.device_type)).transpose()?;
    let empty = Sample::new(Vec::new(), Vec::new(), Vec::new());
    let devices = Session::open(library, &empty.origin(), None)?.device_types()?;
    ensure!(
        devices.contains(&kernel.device_type),
        Skip(format!("there is no {} device", kernel.device_type))
    );

    let (mut compared, mut alone, mut refusal, mut warnings) = (0, 0, None, Vec::new());
    for (sample, built_in) in samples.iter().zip(built_in) {
        let reference = built_in.or_else(|| (kernel.device_type != CPU).then(|| on_cpu(sample))?);
        let feeds = Vec::from_iter(sample.feeds.iter().map(|(_, fed)| fed.describe())).join(", ");
        let sample = placed(sample, op, &kernel.device_type);
        let outcome = during(&format!("the kernel, given {feeds}"), || {
            try_sample(subject, op, &sample, reference.as_deref())
        });
        match outcome {
            Ok(()) if reference.is_some() => compared += 1,
            Ok(()) => alone += 1,
            Err(error) if Code::behind(&error).is_some_and(|code| REFUSALS.contains(&code)) => {
                let complaint = format!("it refuses {feeds}, which the CPU's takes: {error:#}");
                warnings.extend(reference.map(|_| complaint));
                refusal = Some(error);
            }
            Err(error) => return Err(error.context(format!("given {feeds}"))),
        }
    }
    Ok(match (compared, alone, refusal) {
        (0, 0, refusal) if warnings.is_empty() => {
            let advice = "no made-up input suits it; try it with --cases";
            Finding::skipped(advice).with_details(refusal.map(|error| format!("{error:#}")))
        }
        (0, ..) => Finding::from_warnings(
            warnings,
            format!("it runs on {alone} inputs, with nothing to compare"),
        ),
        _ => {
            Finding::from_warnings(warnings, format!("it agrees with the CPU on {compared} inputs"))
        }
    })
}

fn try_sample(
    subject: Subject,
    op: &OpDef,
    sample: &Sample,
    reference: Option<&[Array]>,
) -> Result<()> {
    let session = Session::open(subject.library, &sample.origin(), Some(&config()))?;
    let call = session.prepare(&sample.feeds, &sample.fetches)?;
    let (first, second) = (call.run()?, call.run().context("the second run fails")?);
    for (index, (name, got)) in sample.fetches.iter().zip(&first).enumerate() {
        let promised = Spec { shape: session.shape(name)?, ..Spec::of_tensor(name) };
        ensure!(
            check_shape(&got.shape, &promised).is_ok(),
            "the result is {}, but the shape function says {}",
            got.describe(),
            promised.describe()
        );
        let differs = |other: &Array| {
            subject.args.tolerance.difference(got, other).filter(|_| !op.is_stateful)
        };
        if let Some(difference) = reference.and_then(|arrays| differs(&arrays[index])) {
            bail!("'{name}' differs from the CPU's, {}", difference.between("plugin", "CPU"));
        }
        if let Some(difference) = differs(&second[index]) {
            let change = difference.between("first", "second");
            bail!(
                "'{name}' changes from one run to the next, {change}; does it write to an input?"
            );
        }
    }
    Ok(())
}

/// With the nodes of `op` on the device, and all others on the CPU.
fn placed(sample: &Sample, op: &OpDef, device_type: &str) -> Sample {
    let mut sample = sample.clone();
    for node in &mut sample.graph.node {
        node.device = format!("/device:{}:0", if node.op == op.name { device_type } else { CPU });
    }
    sample
}

/// No rewrite may take the op away, and no other device may stand in.
fn config() -> ConfigProto {
    let mut config = ConfigProto::default();
    config
        .graph_options
        .get_or_insert_default()
        .rewrite_options
        .get_or_insert_default()
        .disable_meta_optimizer = true;
    config
}
