//! The devices of a session or an eager context, to which plugins may add at any time.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use runnel_core::{Device, Registry, Result};
use runnel_proto::ConfigProto;

/// A list that only grows, so that an index stays valid. Clones share it.
#[derive(Clone)]
pub struct Devices(Arc<Shared>);

struct Shared {
    first: Snapshot,
    registry: Arc<Registry>,
    config: ConfigProto,
}

/// The list as it was with some of the factories. Readers may still hold it when it is outgrown.
struct Snapshot {
    devices: Vec<Arc<dyn Device>>,
    factories: usize,
    next: OnceLock<Box<Self>>,
}

impl Devices {
    /// `cpus`, followed by the devices of the registry's factories.
    pub fn new(
        cpus: Vec<Arc<dyn Device>>,
        registry: Arc<Registry>,
        config: &ConfigProto,
    ) -> Result<Self> {
        let devices = Self::starting_with(cpus, registry, config.clone());
        devices.refresh()?;
        Ok(devices)
    }

    fn starting_with(
        devices: Vec<Arc<dyn Device>>,
        registry: Arc<Registry>,
        config: ConfigProto,
    ) -> Self {
        let first = Snapshot { devices, factories: 0, next: OnceLock::new() };
        Self(Arc::new(Shared { first, registry, config }))
    }

    /// What the devices were chosen by.
    pub fn config(&self) -> &ConfigProto {
        &self.0.config
    }

    /// Adds the devices of the factories that have been registered since the last call.
    pub fn refresh(&self) -> Result<()> {
        let Shared { registry, config, .. } = &*self.0;
        let factories = registry.device_factories();
        loop {
            let Snapshot { devices, factories: seen, next } = self.latest();
            let Some(factory) = factories.get(*seen) else { return Ok(()) };
            let mut devices = devices.clone();
            for device in factory(config)? {
                let limit = config.device_count.get(device.device_type());
                let is_wanted = limit.is_none_or(|&limit| (device.ordinal() as i64) < limit.into());
                if is_wanted && devices.iter().all(|known| known.name() != device.name()) {
                    devices.push(device);
                }
            }
            let grown = Snapshot { devices, factories: seen + 1, next: OnceLock::new() };
            next.get_or_init(|| Box::new(grown));
        }
    }

    #[inline]
    fn latest(&self) -> &Snapshot {
        let mut snapshot = &self.0.first;
        while let Some(next) = snapshot.next.get() {
            snapshot = next;
        }
        snapshot
    }
}

/// A list that never grows.
impl From<Vec<Arc<dyn Device>>> for Devices {
    fn from(devices: Vec<Arc<dyn Device>>) -> Self {
        Self::starting_with(devices, Arc::default(), ConfigProto::default())
    }
}

impl Deref for Devices {
    type Target = [Arc<dyn Device>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.latest().devices
    }
}
