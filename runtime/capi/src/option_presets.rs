//! The ready-made session and run options of c_api_experimental.h.

use std::ffi::{c_uchar, c_uint};
use std::ptr;

use runnel::internal;
use runnel::internal::proto::{
    ConfigProto, GpuOptions, GraphOptions, OptimizerOptions, RunOptions,
};

use crate::boundary::guard;
use crate::messages::new_buffer;
use crate::{TF_Buffer, TF_SessionOptions};

const JIT_OFF: i32 = -1;
const JIT_ON: i32 = 1;
const FULL_TRACE: i32 = 3;

#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateConfig(
    xla: c_uchar,
    gpu_growth: c_uchar,
    cpus: c_uint,
) -> *mut TF_Buffer {
    let global_jit_level = jit_level(xla);
    let optimizer_options = OptimizerOptions { global_jit_level, ..Default::default() }.into();
    let config = ConfigProto {
        device_count: [("CPU".into(), cpus.cast_signed())].into(),
        inter_op_parallelism_threads: 1,
        gpu_options: GpuOptions { allow_growth: gpu_growth != 0, ..Default::default() }.into(),
        graph_options: GraphOptions { optimizer_options, ..Default::default() }.into(),
        ..Default::default()
    };
    guard(None, ptr::null_mut(), || new_buffer(&config))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateRunOptions(full_trace: c_uchar) -> *mut TF_Buffer {
    let trace_level = if full_trace == 0 { 0 } else { FULL_TRACE };
    guard(None, ptr::null_mut(), || new_buffer(&RunOptions { trace_level, ..Default::default() }))
}

/// There is no XLA here. The JIT level controls the fusion of elementwise ops instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_EnableXLACompilation(options: *mut TF_SessionOptions, enable: c_uchar) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(options) = unsafe { options.as_mut() } {
        internal::set_jit_level(&mut options.config, jit_level(enable));
    }
}

fn jit_level(enable: c_uchar) -> i32 {
    if enable == 0 { JIT_OFF } else { JIT_ON }
}
