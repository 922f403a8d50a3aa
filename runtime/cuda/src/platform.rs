//! What the process has of CUDA: the libraries and the GPUs. Nothing is loaded until it is asked for.

use std::io::{self, Write};
use std::sync::{LazyLock, OnceLock};

use runnel_core::Result;

use crate::api::blas::Blas;
use crate::api::driver::{Driver, Properties};
use crate::api::nvrtc::Compiler;
use crate::api::search::{Finding, Places};
use crate::card::Card;

/// The major versions of CUDA that we can use, the better first.
const VERSIONS: [i32; 2] = [13, 12];

pub(crate) struct Platform {
    pub places: Places,
    /// For the driver, NVRTC and cuBLASLt.
    pub findings: [Finding; 3],
    pub driver: Option<Driver>,
    pub compiler: Option<Compiler>,
    pub blas: Option<Blas>,
    /// Why the driver shows no GPU, if there is a driver.
    pub failure: Option<String>,
    pub gpus: Vec<Properties>,
    cards: Vec<OnceLock<Card>>,
}

impl Platform {
    pub fn get() -> &'static Self {
        static PLATFORM: LazyLock<Platform> = LazyLock::new(Platform::discover);
        &PLATFORM
    }

    fn discover() -> Self {
        let places = Places::from_environment();
        for warning in &places.warnings {
            // There is nowhere else to say it.
            _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let (driver, of_driver) =
            places.open("driver", vec!["libcuda.so.1".into()], |_| Driver::of_loaded_library());
        let names = |stem| {
            // A driver runs the libraries of older versions of CUDA, and not of newer ones.
            let newest = driver.map_or(i32::MAX, |driver| driver.version / 1000);
            let usable = VERSIONS.iter().filter(|&&version| version <= newest);
            usable.map(|version| format!("{stem}.so.{version}")).collect()
        };
        let (compiler, of_compiler) = places.open("NVRTC", names("libnvrtc"), Compiler::of);
        let (gpus, failure) = match driver.map(Driver::gpus).transpose() {
            Ok(gpus) => (gpus.unwrap_or_default(), None),
            Err(error) => (vec![], Some(error.message().to_owned())),
        };
        // It is half a gigabyte, which a machine with no GPU need not load.
        let (blas, of_blas) = match gpus.is_empty() {
            true => (None, places.locate("cuBLASLt", names("libcublasLt"))),
            false => places.open("cuBLASLt", names("libcublasLt"), Blas::of),
        };
        let (cards, findings) =
            (gpus.iter().map(|_| OnceLock::new()).collect(), [of_driver, of_compiler, of_blas]);
        Self { places, findings, driver, compiler, blas, failure, gpus, cards }
    }

    /// Why the GPU with this number cannot be used, if it cannot.
    pub fn obstacle(&self, number: usize) -> Option<&'static str> {
        match (&self.compiler, &self.blas) {
            (None, _) => Some("NVRTC was not found"),
            (_, None) => Some("cuBLASLt was not found"),
            (Some(compiler), _) => match compiler.target(self.gpus[number].capability) {
                None => Some("it is too old for this NVRTC"),
                Some(_) => None,
            },
        }
    }

    /// Opens the GPU with this number, unless there is an [obstacle](Self::obstacle).
    pub fn card(&'static self, number: usize) -> Result<Option<&'static Card>> {
        let (Some(compiler), Some(blas)) = (&self.compiler, &self.blas) else { return Ok(None) };
        let (properties, opened) = (&self.gpus[number], &self.cards[number]);
        let Some(target) = compiler.target(properties.capability) else { return Ok(None) };
        if let Some(card) = opened.get() {
            return Ok(Some(card));
        }
        let card = Card::open(properties, compiler, target, blas)?;
        Ok(Some(opened.get_or_init(|| card)))
    }
}
