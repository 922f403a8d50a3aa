//! The names and documentation with which binding generators present ops.

use std::collections::HashMap;
use std::ffi::c_char;
use std::ptr;

use runnel::Result;
use runnel::internal::core::{error, invalid};
use runnel::internal::proto::api_def::{Arg, Attr, Endpoint};
use runnel::internal::proto::op_def::{ArgDef, AttrDef};
use runnel::internal::proto::{ApiDef, ApiDefs, OpDef, OpList, text};

use crate::boundary::{delete, guard, new_handle, required, sized_text};
use crate::messages::{decode, decode_buffer, new_buffer};
use crate::{TF_Buffer, TF_Status};

const VISIBLE: i32 = 1;

pub struct TF_ApiDefMap {
    defs: HashMap<String, ApiDef>,
    /// The first lookup rewrites the documentation for the new names, which are then final.
    is_final: bool,
}

impl TF_ApiDefMap {
    fn put(&mut self, text: &str) -> Result<()> {
        if self.is_final {
            return Err(error!(FailedPrecondition, "call TF_ApiDefMapPut before TF_ApiDefMapGet"));
        }
        let bytes = text::to_binary(&quote_long_strings(text), "ApiDefs");
        let bytes = bytes.map_err(|why| invalid!("the text is not a valid ApiDefs: {why}"))?;
        for new in decode::<ApiDefs>(&bytes, "text")?.op {
            if let Some(def) = self.defs.get_mut(&new.graph_op_name) {
                merge(def, new).map_err(|error| error.context(&def.graph_op_name))?;
            }
        }
        Ok(())
    }

    fn get(&mut self, name: &str) -> Option<&ApiDef> {
        if !std::mem::replace(&mut self.is_final, true) {
            self.defs.values_mut().for_each(rename_in_docs);
        }
        self.defs.get(name)
    }
}

fn initial(op: &OpDef) -> ApiDef {
    let arg = |arg: &ArgDef| Arg {
        name: arg.name.clone(),
        rename_to: arg.name.clone(),
        description: arg.description.clone(),
        ..Default::default()
    };
    let attr = |attr: &AttrDef| Attr {
        name: attr.name.clone(),
        rename_to: attr.name.clone(),
        default_value: attr.default_value.clone(),
        description: attr.description.clone(),
        ..Default::default()
    };
    ApiDef {
        graph_op_name: op.name.clone(),
        visibility: VISIBLE,
        endpoint: vec![Endpoint { name: op.name.clone(), ..Default::default() }],
        in_arg: op.input_arg.iter().map(arg).collect(),
        out_arg: op.output_arg.iter().map(arg).collect(),
        attr: op.attr.iter().map(attr).collect(),
        summary: op.summary.clone(),
        description: op.description.clone(),
        arg_order: op.input_arg.iter().map(|arg| arg.name.clone()).collect(),
        ..Default::default()
    }
}

/// Takes `new` if it was given.
fn update<T: Default + PartialEq>(old: &mut T, new: T) {
    if new != T::default() {
        *old = new;
    }
}

fn merge(def: &mut ApiDef, new: ApiDef) -> Result<()> {
    let unknown = |name: &str| error!(FailedPrecondition, "the op has nothing named '{name}'");
    update(&mut def.visibility, new.visibility);
    update(&mut def.endpoint, new.endpoint);
    for (args, new_args) in [(&mut def.in_arg, new.in_arg), (&mut def.out_arg, new.out_arg)] {
        for new in new_args {
            let arg = args.iter_mut().find(|arg| arg.name == new.name);
            let arg = arg.ok_or_else(|| unknown(&new.name))?;
            update(&mut arg.rename_to, new.rename_to);
            update(&mut arg.description, new.description);
        }
    }
    let is_permutation = new.arg_order.len() == def.arg_order.len()
        && def.arg_order.iter().all(|name| new.arg_order.contains(name));
    if !new.arg_order.is_empty() && !is_permutation {
        return Err(error!(FailedPrecondition, "arg_order must list each of {:?}", def.arg_order));
    }
    update(&mut def.arg_order, new.arg_order);
    for new in new.attr {
        let attr = def.attr.iter_mut().find(|attr| attr.name == new.name);
        let attr = attr.ok_or_else(|| unknown(&new.name))?;
        update(&mut attr.rename_to, new.rename_to);
        update(&mut attr.description, new.description);
        if new.default_value.is_set() {
            attr.default_value = new.default_value;
        }
    }
    update(&mut def.summary, new.summary);
    update(&mut def.description, new.description);
    if !new.description_prefix.is_empty() {
        def.description = format!("{}\n{}", new.description_prefix, def.description);
    }
    if !new.description_suffix.is_empty() {
        def.description = format!("{}\n{}", def.description, new.description_suffix);
    }
    Ok(())
}

/// Documentation puts names in backquotes.
fn rename_in_docs(def: &mut ApiDef) {
    let first = def.endpoint.first().map(|endpoint| (&def.graph_op_name, &endpoint.name));
    let args = def.in_arg.iter().chain(&def.out_arg).map(|arg| (&arg.name, &arg.rename_to));
    let pairs =
        first.into_iter().chain(args).chain(def.attr.iter().map(|it| (&it.name, &it.rename_to)));
    let renames: Vec<_> = pairs
        .filter(|(old, new)| old != new)
        .map(|(old, new)| (format!("`{old}`"), format!("`{new}`")))
        .collect();

    let args = def.in_arg.iter_mut().chain(&mut def.out_arg).map(|arg| &mut arg.description);
    let attrs = def.attr.iter_mut().map(|attr| &mut attr.description);
    for text in args.chain(attrs).chain([&mut def.summary, &mut def.description]) {
        for (old, new) in &renames {
            *text = text.replace(old, new);
        }
    }
}

/// Rewrites each `field: <<END`, whose value is the lines before `END`, as a quoted string.
fn quote_long_strings(text: &str) -> String {
    let (mut plain, mut lines) = (String::new(), text.split('\n'));
    while let Some(line) = lines.next() {
        let opening = line.split_once(':');
        let opening =
            opening.and_then(|(field, rest)| Some((field, rest.trim_start().strip_prefix("<<")?)));
        let Some((field, end)) = opening else {
            plain.extend([line, "\n"]);
            continue;
        };
        let (mut value, mut after) = (Vec::new(), "");
        for line in lines.by_ref() {
            if let Some(rest) = line.strip_prefix(end) {
                after = rest;
                break;
            }
            value.push(line);
        }
        plain += &format!("{field}: \"{}\"{after}\n", value.join("\n").as_bytes().escape_ascii());
    }
    plain
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewApiDefMap(
    op_list: *mut TF_Buffer,
    status: *mut TF_Status,
) -> *mut TF_ApiDefMap {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            let ops = decode_buffer::<OpList>(op_list, "op_list")?.op;
            let defs = ops.iter().map(|op| (op.name.clone(), initial(op))).collect();
            Ok(new_handle(TF_ApiDefMap { defs, is_final: false }))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteApiDefMap(map: *mut TF_ApiDefMap) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(map) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapPut(
    map: *mut TF_ApiDefMap,
    text: *const c_char,
    len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (map, text, status) =
        unsafe { (map.as_mut(), sized_text(text, len, "text"), status.as_mut()) };
    guard(status, (), || required(map, "map")?.put(text?));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapGet(
    map: *mut TF_ApiDefMap,
    name: *const c_char,
    len: usize,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for non-null pointers.
    let (map, name, status) =
        unsafe { (map.as_mut(), sized_text(name, len, "name"), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        required(map, "map")?.get(name?).map_or(Ok(ptr::null_mut()), new_buffer)
    })
}
