//! What a session's configuration and the environment ask of the GPUs.

use std::env;
use std::sync::LazyLock;

use runnel_core::{Result, ensure, invalid};
use runnel_proto::ConfigProto;

use crate::GPU;
use crate::pool::Growth;

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    /// `visible_device_list`: the driver's numbers for the GPUs to use, or empty for all.
    visible: Vec<usize>,
    /// How many physical GPUs to use at most.
    count: usize,
    /// For each physical GPU, the bytes of each virtual GPU that it is split into.
    splits: Vec<Vec<usize>>,
    /// The share of a GPU's memory to use, if it is not split.
    pub memory_fraction: Option<f64>,
    pub growth: Growth,
    pub allows_tf32: bool,
}

/// Whether to say on stderr each time that a GPU's kernel hands its work to the CPU's.
pub(crate) static LOGS_FALLBACKS: LazyLock<bool> =
    LazyLock::new(|| flag("RUNNEL_CUDA_LOG_FALLBACKS") == Ok(Some(true)));

/// What `RUNNEL_CUDA` says: always use the GPUs, never, or nothing.
pub(crate) fn switch() -> Result<Option<bool>> {
    flag("RUNNEL_CUDA")
}

fn flag(name: &str) -> Result<Option<bool>> {
    match &*env::var_os(name).unwrap_or_default().to_string_lossy() {
        "" => Ok(None),
        "1" | "true" => Ok(Some(true)),
        "0" | "false" => Ok(Some(false)),
        other => Err(invalid!("{name} must be 1, 0, true or false, not '{other}'")),
    }
}

/// Whether to look for GPUs at all. `allow_growth` does not ask for one: clients set it as a habit.
pub(crate) fn asks_for_gpu(config: &ConfigProto) -> Result<bool> {
    let options = &config.gpu_options;
    let names_devices =
        !options.visible_device_list.is_empty() || !options.experimental.virtual_devices.is_empty();
    Ok(match config.device_count.get(GPU) {
        Some(&count) => count > 0 && switch()?.unwrap_or(true),
        None => switch()?.unwrap_or(names_devices),
    })
}

impl Settings {
    pub fn of(config: &ConfigProto) -> Result<Self> {
        let options = &config.gpu_options;
        let list = &options.visible_device_list;
        let visible: Result<_, _> =
            list.split_terminator(',').map(|it| it.trim().parse()).collect();

        let fraction = options.per_process_gpu_memory_fraction;
        ensure!(
            (0.0..=1.0).contains(&fraction),
            "per_process_gpu_memory_fraction must be from 0 to 1, not {fraction}: Runnel does not \
             use managed memory"
        );
        let split = |megabytes: &[f32]| {
            let are_positive = megabytes.iter().all(|&limit| limit > 0.0);
            ensure!(are_positive, "each memory_limit_mb must be positive: {megabytes:?}");
            Ok(megabytes.iter().map(|&limit| (f64::from(limit) * 1_048_576.0) as usize).collect())
        };
        let splits = options.experimental.virtual_devices.iter();

        let grows =
            flag("TF_FORCE_GPU_ALLOW_GROWTH").ok().flatten().unwrap_or(options.allow_growth);
        let is = |name, value| env::var_os(name).is_some_and(|found| found == value);
        Ok(Self {
            visible: visible
                .map_err(|_| invalid!("visible_device_list must be like '0,2', not '{list}'"))?,
            count: config.device_count.get(GPU).map_or(usize::MAX, |&count| count.max(0) as usize),
            splits: splits.map(|it| split(&it.memory_limit_mb)).collect::<Result<_>>()?,
            memory_fraction: (fraction > 0.0).then_some(fraction),
            growth: match grows {
                _ if is("TF_GPU_ALLOCATOR", "cuda_malloc") => Growth::PerTensor,
                true => Growth::OnDemand,
                false => Growth::AllAtOnce,
            },
            allows_tf32: !is("NVIDIA_TF32_OVERRIDE", "0"),
        })
    }

    /// For each of `/device:GPU:0` and on: the driver's number for it, and its bytes if it is virtual.
    pub fn layout(&self, present: usize) -> Result<Vec<(usize, Option<usize>)>> {
        for (position, number) in self.visible.iter().enumerate() {
            ensure!(
                *number < present,
                "visible_device_list has {number}, but there are {present} GPUs"
            );
            ensure!(
                !self.visible[..position].contains(number),
                "visible_device_list repeats {number}"
            );
        }
        let mut numbers =
            if self.visible.is_empty() { (0..present).collect() } else { self.visible.clone() };
        numbers.truncate(self.count);
        ensure!(
            self.splits.is_empty() || self.splits.len() == numbers.len(),
            "virtual_devices has {} entries, but needs one for each of the {} GPUs in use",
            self.splits.len(),
            numbers.len()
        );
        let mut layout = Vec::new();
        for (position, number) in numbers.into_iter().enumerate() {
            match self.splits.get(position).filter(|limits| !limits.is_empty()) {
                Some(limits) => layout.extend(limits.iter().map(|&limit| (number, Some(limit)))),
                None => layout.push((number, None)),
            }
        }
        Ok(layout)
    }
}
