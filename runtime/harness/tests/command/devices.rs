use std::process::Command;

use crate::{RUNNEL, Scratch, library, report, run, stdout};

#[test]
fn devices_names_the_three_libraries() {
    let libraries = report(&["devices"])["libraries"].clone();
    let names = [0, 1, 2].map(|index| libraries[index]["name"].clone());
    assert_eq!(names, ["driver", "NVRTC", "cuBLASLt"]);
}

#[test]
fn devices_tells_of_a_file_that_it_passed_over() {
    let scratch = Scratch::new();
    let path = scratch.write("libcuda.so.1", "not a library");
    let mut command = Command::new(RUNNEL);
    command.arg("--lib").arg(library()).env("TF_CUDA_PATHS", scratch.path(""));
    let text = stdout(run(&mut command, &["devices"]));
    assert!(text.starts_with("/device:CPU:0\n"), "{text}");
    assert!(text.contains(&format!("passed over {path}: ")), "{text}");
}
