//! Every kernel under NVIDIA's own compiler, which needs no GPU.
//!
//! Without NVRTC these are ignored. The `cuda-check` job includes them anyway, and so fails.

use std::path::Path;
use std::{env, fs};

use libtest_mimic::{Failed, Trial};
use runnel_cuda::{Compiler, Target, compiler, every_source};

const TARGETS: [Target; 2] = [Target::Cubin(80), Target::Cubin(90)];

pub fn trials() -> Vec<Trial> {
    let listed = every_source().into_iter().enumerate();
    let mut sources =
        Vec::from_iter(listed.map(|(index, it)| (format!("{}-{index}", it.name()), it.text())));
    sources.extend(generated());
    let mut trials = vec![
        Trial::test("nvrtc::a_broken_kernel_is_refused", a_broken_kernel_is_refused),
        Trial::test("nvrtc::portable_code_is_text", portable_code_is_text),
    ];
    for (name, text) in sources {
        trials.push(Trial::test(format!("nvrtc::{name}"), move || {
            for target in TARGETS {
                let image =
                    nvrtc()?.compile(&name, &text, target).map_err(|it| it.message().to_owned())?;
                assert!(image.starts_with(b"\x7fELF"));
            }
            Ok(())
        }));
    }
    trials.into_iter().map(|trial| trial.with_ignored_flag(compiler().is_none())).collect()
}

/// The elementwise kernels that earlier runs left in the cache that `RUNNEL_CUDA_CACHE` names.
fn generated() -> Vec<(String, String)> {
    let entries = env::var_os("RUNNEL_CUDA_CACHE").and_then(|folder| fs::read_dir(folder).ok());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let source = |path: &Path| {
        let name =
            path.file_name()?.to_str()?.strip_suffix(".cu").filter(|it| it.starts_with("map-"))?;
        Some((name.to_owned(), fs::read_to_string(path).unwrap()))
    };
    paths.filter_map(|path| source(&path)).collect()
}

fn nvrtc() -> Result<&'static Compiler, Failed> {
    compiler().ok_or("NVRTC was not found; scripts/bootstrap.sh installs it".into())
}

fn softmax() -> String {
    every_source().iter().find(|source| source.name() == "softmax").unwrap().text()
}

fn a_broken_kernel_is_refused() -> Result<(), Failed> {
    let broken = softmax().replace("args.is_logarithm ?", "args.is_logarithmic ?");
    let error = nvrtc()?.compile("softmax", &broken, TARGETS[0]).unwrap_err();
    assert!(
        error.message().contains("softmax.cu(") && error.message().contains("is_logarithmic"),
        "{error}"
    );
    Ok(())
}

fn portable_code_is_text() -> Result<(), Failed> {
    let image = nvrtc()?.compile("softmax", &softmax(), Target::Ptx(80))?;
    assert!(
        String::from_utf8(image)?
            .strip_suffix('\0')
            .is_some_and(|ptx| ptx.contains(".entry softmax("))
    );
    Ok(())
}
