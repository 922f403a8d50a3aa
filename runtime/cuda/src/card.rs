//! One physical GPU, and the kernels that have been loaded onto it. Virtual GPUs share it.

use std::collections::HashMap;
use std::sync::Mutex;

use runnel_core::Result;

use crate::api::blas::{Blas, Handle};
use crate::api::driver::{Context, Function, Properties};
use crate::api::nvrtc::{Compiler, Target};
use crate::cache::Cache;
use crate::lock;
use crate::source::Source;

pub(crate) struct Card {
    pub properties: &'static Properties,
    pub context: Context,
    pub blas: Handle,
    compiler: &'static Compiler,
    target: Target,
    cache: Option<Cache>,
    functions: Mutex<HashMap<Source, Function>>,
}

impl Card {
    pub fn open(
        properties: &'static Properties,
        compiler: &'static Compiler,
        target: Target,
        blas: &'static Blas,
    ) -> Result<Self> {
        let context = properties.primary_context()?;
        let blas = blas.handle(&context.enter()?)?;
        let (cache, functions) = (Cache::from_environment(), Mutex::default());
        Ok(Self { properties, context, blas, compiler, target, cache, functions })
    }

    pub fn has_tf32(&self) -> bool {
        let (Target::Cubin(capability) | Target::Ptx(capability)) = self.target;
        capability >= 80
    }

    /// The kernel, which is compiled and loaded when it is first needed.
    pub fn function(&self, source: &Source) -> Result<Function> {
        if let Some(&function) = lock(&self.functions).get(source) {
            return Ok(function);
        }
        // No lock is held, so that threads whose kernels are loaded carry on meanwhile.
        let image = self.image(source)?;
        // SAFETY: the image comes from NVRTC, or from the cache, which verifies it.
        let function = unsafe { self.context.enter()?.load(&image, source.name()) }?;
        Ok(*lock(&self.functions).entry(source.clone()).or_insert(function))
    }

    fn image(&self, source: &Source) -> Result<Vec<u8>> {
        let ([major, minor], options) = (self.compiler.version, self.target.options().join(" "));
        // With this line, the text holds all that the image depends on.
        let text = format!("// NVRTC {major}.{minor} {options}\n{}", source.text());
        if let Some(image) = self.cache.as_ref().and_then(|cache| cache.read(source.name(), &text))
        {
            return Ok(image);
        }
        let image = self.compiler.compile(source.name(), &text, self.target)?;
        if let Some(cache) = &self.cache {
            // A folder that cannot be written costs only time.
            _ = cache.write(source.name(), &text, &image);
        }
        Ok(image)
    }
}
