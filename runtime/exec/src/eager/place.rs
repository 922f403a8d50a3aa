//! The names of devices: those that handles carry, and those that callers ask for.

use std::ffi::{CStr, CString};
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};
use std::{fmt, ptr};

use runnel_core::{CPU, Device, Result, ensure, invalid};

use super::lock;

/// A device's full name. Each is made once and kept, so that a handle needs no context.
#[derive(Clone, Copy)]
pub struct Place(&'static Names);

struct Names {
    full: DeviceRequest,
    device_type: CString,
}

impl Place {
    /// The job, replica and task of every real device.
    pub const LOCAL_TASK: &str = "/job:localhost/replica:0/task:0";

    /// Where host memory is.
    #[inline]
    pub fn host() -> Self {
        static HOST: LazyLock<Place> = LazyLock::new(|| Place::local(CPU, 0));
        *HOST
    }

    pub fn of(device: &dyn Device) -> Self {
        Self::local(device.device_type(), device.ordinal())
    }

    /// `name` must have every part.
    pub fn named(name: &str) -> Result<Self> {
        let request = DeviceRequest::parse(name)?;
        let Parts { job, replica, task, device_type, ordinal } = &request.parts;
        ensure!(
            job.is_some() && device_type.is_some() && replica.and(*task).and(*ordinal).is_some(),
            "'{name}' is not a full device name, like {}",
            Self::host()
        );
        Ok(Self::intern(request))
    }

    fn local(device_type: &str, ordinal: usize) -> Self {
        Self::intern(DeviceRequest::new(Parts {
            job: Some("localhost".into()),
            replica: Some(0),
            task: Some(0),
            device_type: Some(device_type.into()),
            ordinal: Some(ordinal),
        }))
    }

    fn intern(full: DeviceRequest) -> Self {
        static KNOWN: Mutex<Vec<Place>> = Mutex::new(Vec::new());
        let mut known = lock(&KNOWN);
        known.iter().copied().find(|place| place.0.full == full).unwrap_or_else(|| {
            let device_type = full.parts.device_type.clone().unwrap_or_default();
            let device_type = CString::new(device_type).unwrap_or_default();
            let place = Self(Box::leak(Box::new(Names { full, device_type })));
            known.push(place);
            place
        })
    }

    pub fn name(self) -> &'static CStr {
        self.0.full.name()
    }

    pub fn device_type(self) -> &'static CStr {
        &self.0.device_type
    }

    pub fn ordinal(self) -> usize {
        self.0.full.parts.ordinal.unwrap_or(0)
    }

    /// The request that only this device meets.
    pub fn request(self) -> &'static DeviceRequest {
        &self.0.full
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Hash for Place {
    fn hash<H: Hasher>(&self, state: &mut H) {
        ptr::hash(self.0, state);
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.full.fmt(f)
    }
}

/// A device's name, of which any part may be left out.
#[derive(Clone, PartialEq, Hash)]
pub struct DeviceRequest {
    parts: Parts,
    /// In the spelling that TensorFlow gives back.
    name: CString,
}

#[derive(Clone, Default, PartialEq, Hash)]
struct Parts {
    job: Option<String>,
    replica: Option<usize>,
    task: Option<usize>,
    device_type: Option<String>,
    ordinal: Option<usize>,
}

impl DeviceRequest {
    /// Reads `/job:x/replica:0/task:0/device:GPU:0`, the older `/gpu:0`, and `GPU:0`.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = Parts::parse(text).ok_or_else(|| {
            invalid!("'{text}' is not a device name, like 'CPU:0' or '/device:GPU:1'")
        })?;
        Ok(Self::new(parts))
    }

    fn new(parts: Parts) -> Self {
        let Parts { job, replica, task, device_type, ordinal } = &parts;
        let ordinal = ordinal.map_or("*".into(), |ordinal| ordinal.to_string());
        let spelled = [
            job.as_ref().map(|job| format!("/job:{job}")),
            replica.map(|replica| format!("/replica:{replica}")),
            task.map(|task| format!("/task:{task}")),
            device_type.as_ref().map(|device_type| format!("/device:{device_type}:{ordinal}")),
        ];
        let name = CString::new(String::from_iter(spelled.into_iter().flatten()));
        Self { parts, name: name.unwrap_or_default() }
    }

    pub fn name(&self) -> &CStr {
        &self.name
    }

    pub fn admits(&self, place: Place) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, actual: &Option<T>) -> bool {
            wanted.is_none() || wanted == actual
        }
        let (wanted, actual) = (&self.parts, &place.0.full.parts);
        fits(&wanted.job, &actual.job)
            && fits(&wanted.replica, &actual.replica)
            && fits(&wanted.task, &actual.task)
            && fits(&wanted.device_type, &actual.device_type)
            && fits(&wanted.ordinal, &actual.ordinal)
    }
}

impl Parts {
    fn parse(text: &str) -> Option<Self> {
        let number =
            |text: &str| if text == "*" { Some(None) } else { text.parse().ok().map(Some) };
        let word = |text: &str| {
            let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic())
                && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            if text == "*" { Some(None) } else { is_word.then(|| Some(text.to_owned())) }
        };
        let mut parts = Self::default();
        for part in text.split('/').filter(|part| !part.is_empty()) {
            let (device_type, ordinal) = match part.split_once(':')? {
                ("job", job) => {
                    parts.job = word(job)?;
                    continue;
                }
                (key @ ("replica" | "task"), value) => {
                    *if key == "task" { &mut parts.task } else { &mut parts.replica } =
                        number(value)?;
                    continue;
                }
                ("device", device) => device.split_once(':').unwrap_or((device, "*")),
                ("cpu", ordinal) => (CPU, ordinal),
                ("gpu", ordinal) => ("GPU", ordinal),
                local if !text.starts_with('/') || matches!(local.0, CPU | "GPU") => local,
                _ => return None,
            };
            (parts.device_type, parts.ordinal) = (word(device_type)?, number(ordinal)?);
        }
        Some(parts)
    }
}

impl fmt::Display for DeviceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name.to_string_lossy())
    }
}
