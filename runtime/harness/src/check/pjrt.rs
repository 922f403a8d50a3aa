//! The suite for PJRT plugins: a client, its devices, and buffers.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use anyhow::{Result, bail, ensure};

use super::Subject;
use super::report::Finding;
use super::runner::{Runner, Skip};
use super::samples::made_up;
use super::step::during;
use super::table::Table;
use crate::array::{Array, DType};
use crate::client::{Handle, Library, bytes_at};

const API: &str = "struct_size 3 version PJRT_Error_Destroy PJRT_Error_Message PJRT_Error_GetCode \
    PJRT_Plugin_Initialize 1 PJRT_Event_Destroy 2 PJRT_Event_Await 1 PJRT_Client_Create \
    PJRT_Client_Destroy 4 PJRT_Client_AddressableDevices 5 PJRT_Client_BufferFromHostBuffer 35 \
    PJRT_Buffer_Destroy PJRT_Buffer_ElementType PJRT_Buffer_Dimensions 9 PJRT_Buffer_ToHostBuffer";

/// `PJRT_Buffer_Type_F32` and `_S32`.
const BUFFER_TYPES: [(DType, usize); 2] = [(DType::FLOAT32, 11), (DType::INT32, 4)];

pub fn check(runner: &mut Runner, subject: Subject) -> bool {
    let Some::<Option<String>>(device_type) =
        runner.learn("registration", || check_registration(subject))
    else {
        return false;
    };
    if !runner.require("client", || check_client(subject)) {
        return false;
    }
    runner.check("buffers", || check_buffers(subject));
    runner.require("loading", || check_loading(subject, device_type.as_deref()))
}

/// Learns the device type, which a plugin for other frameworks does not have.
fn check_registration(subject: Subject) -> Result<(Finding, Option<String>)> {
    let (api, device_type) = Api::open(subject)?;
    let version = api.0.get("version");
    let (major, minor) = (version as i32, (version >> 32) as i32);
    ensure!(major == 0, "PJRT_Api has major version {major}, but the library has 0");
    let alone = "it has no TFNPD_InitPlugin, so TensorFlow's loader passes it over";
    let warnings = Vec::from_iter(device_type.is_none().then(|| alone.to_owned()));
    Ok((Finding::from_warnings(warnings, format!("PJRT {major}.{minor}")), device_type))
}

fn check_client(subject: Subject) -> Result<Finding> {
    let (api, _) = Api::open(subject)?;
    let (client, devices) = api.client()?;
    api.call("PJRT_Client_Destroy", "struct_size 1 client", &[("client", client)])?;
    Ok(Finding::passed(format!("{} addressable devices", devices.len())))
}

fn check_buffers(subject: Subject) -> Result<Finding> {
    let (api, _) = Api::open(subject)?;
    let (client, devices) = api.client()?;
    let shapes: [&[usize]; 4] = [&[], &[7], &[3, 0], &[33, 2, 5]];
    for (device, (dtype, buffer_type)) in
        devices.iter().flat_map(|it| BUFFER_TYPES.map(|kind| (*it, kind)))
    {
        for shape in shapes {
            api.round_trip(client, device, buffer_type, &made_up(dtype, shape, "buffer"))?;
        }
    }
    Ok(Finding::passed(""))
}

fn check_loading(
    Subject { library, plugin, .. }: Subject,
    device_type: Option<&str>,
) -> Result<Finding> {
    let create = client_maker(library)?;
    let device_type = device_type.ok_or_else(|| Skip("the plugin names no device type".into()))?;
    plugin.register(library)?;
    create(device_type).map(|()| Finding::passed("the library makes a client"))
}

/// A function that has the library make a client for a device type, whose devices appear only then.
pub fn client_maker(library: &Library) -> Result<impl Fn(&str) -> Result<()>> {
    type Create = unsafe extern "C" fn(*const c_char, Handle, *const u8, c_int);
    let name = "TF_CreateAndSetPjRtCApiClient";
    // SAFETY: the signature is that of the header.
    let create: Create =
        unsafe { library.function(name) }.map_err(|lack| Skip(lack.to_string()))?;
    Ok(move |device_type: &str| {
        let device_type = CString::new(device_type)?;
        // SAFETY: the string outlives the call, and there are no options.
        let call = |status| unsafe { create(device_type.as_ptr(), status, ptr::null(), 0) };
        during(name, || library.checked(call))
    })
}

struct Api(Table);

impl Api {
    fn open(Subject { library, plugin, .. }: Subject) -> Result<(Self, Option<String>)> {
        let (entry_points, mut device_type) = (plugin.entry_points()?, None);
        // SAFETY: the signatures and the layouts are those of the headers.
        let table = unsafe {
            if entry_points.has("TFNPD_InitPlugin") {
                let fields = "struct_size ext device_type compilation_device_name priority";
                let params = Table::new("TFNPD_PluginParams", fields);
                call!(library => entry_points, "TFNPD_InitPlugin", (params.address) -> usize)?;
                device_type = Some(params.text("device_type")?);
            }
            entry_points.require("GetPjrtApi")?;
            let address = call!(entry_points, "GetPjrtApi", () -> usize)?;
            ensure!(address != 0, "GetPjrtApi returns null");
            let size = *(address as *const usize);
            ensure!(size > 0, "PJRT_Api.struct_size is 0; set it to PJRT_Api_STRUCT_SIZE");
            Table::at("PJRT_Api", API, address, size)
        };
        let functions = Vec::from_iter(API.split_whitespace().filter(|it| it.starts_with("PJRT_")));
        table.require(&functions.join(" "))?;
        let api = Self(table);
        api.call("PJRT_Plugin_Initialize", "struct_size 1", &[])?;
        Ok((api, device_type))
    }

    /// Every function takes one struct, which is returned with the results in it.
    fn call(
        &self,
        name: &'static str,
        fields: &'static str,
        values: &[(&str, usize)],
    ) -> Result<Table> {
        let arguments = Table::new(name, fields);
        values.iter().for_each(|&(field, value)| _ = arguments.set(field, value));
        // SAFETY: the callers give each function the fields that the header lists for it.
        unsafe {
            let error = call!(self.0, name, (arguments.address) -> usize)?;
            if error != 0 {
                let about = Table::new("PJRT_Error_Message", "struct_size 1 error message size");
                call!(self.0, "PJRT_Error_Message", (about.set("error", error).address))?;
                let message = bytes_at(about.get("message") as _, about.get("size"));
                bail!("{name} fails: {}", String::from_utf8_lossy(message));
            }
        }
        Ok(arguments)
    }

    fn wait(&self, event: usize) -> Result<()> {
        for name in ["PJRT_Event_Await", "PJRT_Event_Destroy"].into_iter().filter(|_| event != 0) {
            self.call(name, "struct_size 1 event", &[("event", event)])?;
        }
        Ok(())
    }

    /// A new client, and its devices.
    fn client(&self) -> Result<(usize, Vec<usize>)> {
        let created = self.call("PJRT_Client_Create", "struct_size 7 client 2", &[])?;
        created.require("client")?;
        let client = created.get("client");
        let fields = "struct_size 1 client devices count";
        let listed = self.call("PJRT_Client_AddressableDevices", fields, &[("client", client)])?;
        let devices = words(listed.get("devices"), listed.get("count"));
        ensure!(!devices.is_empty(), "PJRT_Client_AddressableDevices lists no device");
        Ok((client, devices))
    }

    fn round_trip(
        &self,
        client: usize,
        device: usize,
        buffer_type: usize,
        array: &Array,
    ) -> Result<()> {
        let (what, mut lent) = (array.describe(), array.bytes.clone());
        let fields = "struct_size 1 client data type dims rank 3 device 2 done buffer";
        let values = [
            ("client", client),
            ("data", lent.as_mut_ptr().expose_provenance()),
            ("type", buffer_type),
            ("dims", array.shape.as_ptr().expose_provenance()),
            ("rank", array.shape.len()),
            ("device", device),
        ];
        let made = self.call("PJRT_Client_BufferFromHostBuffer", fields, &values)?;
        made.require("buffer")?;
        self.wait(made.get("done"))?;
        // The host's bytes were lent only for the call.
        lent.fill(0xa5);
        std::hint::black_box(&lent);

        let buffer = [("buffer", made.get("buffer"))];
        let shape =
            self.call("PJRT_Buffer_Dimensions", "struct_size 1 buffer dims rank", &buffer)?;
        let shape = words(shape.get("dims"), shape.get("rank"));
        ensure!(shape == array.shape, "PJRT_Buffer_Dimensions gives {shape:?} for {what}");
        let kind =
            self.call("PJRT_Buffer_ElementType", "struct_size 1 buffer type", &buffer)?.get("type");
        ensure!(
            kind == buffer_type,
            "PJRT_Buffer_ElementType gives {kind} for {what}, not {buffer_type}"
        );

        let row_major = Vec::from_iter((0..shape.len()).rev());
        let layout = Table::new("PJRT_Buffer_MemoryLayout", "struct_size 1 tiled 1 order rank 4");
        layout.set("tiled", Table::size_of("7")).set("rank", shape.len());
        layout.set("order", row_major.as_ptr().expose_provenance());
        let mut back = vec![0_u8; array.bytes.len()];
        let (to, size) = (back.as_mut_ptr().expose_provenance(), back.len());
        let values = [buffer[0], ("layout", layout.address), ("to", to), ("size", size)];
        let fields = "struct_size 1 buffer layout to size event";
        let copy = self.call("PJRT_Buffer_ToHostBuffer", fields, &values)?;
        self.wait(copy.get("event"))?;
        ensure!(
            back == array.bytes,
            "{what} changes between PJRT_Client_BufferFromHostBuffer and PJRT_Buffer_ToHostBuffer"
        );
        self.call("PJRT_Buffer_Destroy", "struct_size 1 buffer", &buffer).map(drop)
    }
}

/// An array that the plugin has just pointed to.
fn words(address: usize, count: usize) -> Vec<usize> {
    // SAFETY: the plugin vouches for the array; if it is wrong, the crash is the finding.
    let bytes = unsafe { bytes_at(address as _, count.saturating_mul(size_of::<usize>())) };
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect()
}
