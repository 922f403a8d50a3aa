//! The tri-states with which a plugin turns built-in passes off.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::{ptr, slice};

use runnel::Result;
use runnel::internal::exec::Switch;

use crate::plugins::abi::provided;

const OFF: c_int = 1;
const ON: c_int = 2;

/// In the header's order: for each field, the pass that it is about and the value that stops it.
const FIELDS: [Option<(Switch, c_int)>; 19] = [
    Some((Switch::Pruning, ON)), // disable_model_pruning
    None,                        // implementation_selector
    Some((Switch::Inlining, OFF)),
    Some((Switch::CommonSubexpressions, OFF)),
    Some((Switch::Arithmetic, OFF)),
    None, // debug_stripper
    Some((Switch::Folding, OFF)),
    None, // shape_optimization
    None, // auto_mixed_precision
    None, // auto_mixed_precision_onednn_bfloat16
    None, // auto_mixed_precision_mkl
    None, // pin_to_host_optimization
    None, // layout_optimizer
    Some((Switch::Remapping, OFF)),
    Some((Switch::Branches, OFF)),
    Some((Switch::Dependencies, OFF)),
    None, // auto_parallel
    None, // memory_optimization
    Some((Switch::ScopedAllocator, OFF)),
];

/// The header of 2021 lacks this field and no other, and only its size tells it apart.
const ADDED_AFTER_2021: usize = 9;

#[repr(C)]
pub(super) struct TP_OptimizerConfigs {
    struct_size: usize,
    ext: *mut c_void,
    states: [c_int; FIELDS.len()],
}

impl TP_OptimizerConfigs {
    const HEADER: usize = offset_of!(Self, states);

    pub(super) const DEFAULT: Self = Self {
        struct_size: Self::HEADER + FIELDS.len() * size_of::<c_int>(),
        ext: ptr::null_mut(),
        states: [0; _],
    };

    /// # Safety
    /// `configs` has as many bytes as its `struct_size` says, or as this struct.
    pub(super) unsafe fn disabled_passes(configs: *const Self) -> Result<Vec<Switch>> {
        // SAFETY: the size comes first, and no more is read than it allows.
        let states = unsafe {
            let size = Some((*configs).struct_size).filter(|&size| size > 0);
            let size = provided(size, "TP_OptimizerConfigs.struct_size")?;
            let count = size.saturating_sub(Self::HEADER) / size_of::<c_int>();
            let first = configs.wrapping_byte_add(Self::HEADER).cast::<c_int>();
            slice::from_raw_parts(first, count.min(FIELDS.len()))
        };
        let mut fields = FIELDS.to_vec();
        if states.len() == FIELDS.len() - 1 {
            fields.remove(ADDED_AFTER_2021);
        }
        let stopped = |(field, &state): (Option<_>, _)| {
            field.and_then(|(switch, stops)| (state == stops).then_some(switch))
        };
        Ok(fields.into_iter().zip(states).filter_map(stopped).collect())
    }
}
