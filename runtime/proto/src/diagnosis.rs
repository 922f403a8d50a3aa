//! What to tell someone whose file or folder is not the model that they take it for.
//!
//! The library and the `runnel` command share these words. Nothing here touches a file.

use std::path::Path;

/// How much of a file's start [`identify`] looks at.
pub const HEAD_SIZE: usize = 1024;

const RE_EXPORT: &str =
    "load it with keras.models.load_model(), and write a SavedModel with model.export(FOLDER)";

/// Says what a file is and what to do, if it begins like something that is mistaken for a model.
/// The words continue a sentence such as "this is ...".
pub fn identify(head: &[u8]) -> Option<String> {
    let head = &head[..head.len().min(HEAD_SIZE)];
    let has = |name: &str| head.windows(name.len()).any(|window| window == name.as_bytes());
    Some(match head {
        _ if is_lfs_pointer(head) => LFS_POINTER.into(),
        [b'P', b'K', 3, 4, ..] if has("metadata.json") || has("config.json") => {
            format!("a Keras model (.keras), which holds no graph; {RE_EXPORT}")
        }
        [b'P', b'K', 3, 4, ..] if has("data.pkl") => {
            "a PyTorch model; only TensorFlow's SavedModels and graphs can be run".into()
        }
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, 8, ..] => {
            "a compressed archive; unpack it, and give the model that is inside".into()
        }
        _ if head.starts_with(b"\x89HDF\r\n\x1a\n") => {
            format!("a Keras model or its weights in HDF5 (.h5), which holds no graph; {RE_EXPORT}")
        }
        [_, _, 0, 0, b'T', b'F', b'L', b'3', ..] => {
            "a TensorFlow Lite model (.tflite); run it with LiteRT, or give the SavedModel that it \
             was converted from"
                .into()
        }
        // Both begin with a version as field 1, where a GraphDef has its nodes.
        [0x08, 1, 0x12, ..] => "a saved_model.pb, not a GraphDef; load the folder that holds it as a SavedModel".into(),
        [0x08, 3..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => {
            "an ONNX model; run it with ONNX Runtime, or convert it to a SavedModel, as onnx2tf does".into()
        }
        [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, ..] => "text in UTF-16; save it as UTF-8".into(),
        _ => return None,
    })
}

/// What [`identify`] says when [`is_lfs_pointer`].
pub const LFS_POINTER: &str = "a Git LFS pointer, not the file that it stands for; run `git lfs install && git lfs pull` in its repository";

pub fn is_lfs_pointer(head: &[u8]) -> bool {
    head.starts_with(b"version https://git-lfs.")
}

/// Why the file at `path`, which begins with `head`, cannot be loaded as a SavedModel.
pub fn file_for_folder(path: &Path, head: &[u8]) -> String {
    let shown = path.display();
    if path.file_stem().is_some_and(|stem| stem == "saved_model") && !is_lfs_pointer(head) {
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        return format!(
            "{shown} is one file of a SavedModel; give its folder, {}",
            folder.display()
        );
    }
    let what = identify(head).unwrap_or_else(|| {
        "a file, but a SavedModel is a folder; if it is a frozen graph, import it as a GraphDef"
            .into()
    });
    format!("{shown} is {what}")
}

/// Why `folder`, which has `entries` and no `saved_model.pb`, cannot be loaded.
/// `is_model` tells whether a folder has that file.
pub fn folder_without_model(
    folder: &Path,
    entries: &[String],
    is_model: impl Fn(&Path) -> bool,
) -> String {
    let models = || entries.iter().filter(|name| is_model(&folder.join(name)));
    let newest = models().filter_map(|name| Some((name.parse::<u64>().ok()?, name))).max();
    let ending =
        |ends: &[&str]| entries.iter().find(|name| ends.iter().any(|end| name.ends_with(end)));
    let advice = if let Some((_, name)) = newest {
        format!(
            "it holds numbered versions, so give one, such as the newest: {}",
            folder.join(name).display()
        )
    } else if let Some(name) = models().min() {
        format!("give the folder that does, such as {}", folder.join(name).display())
    } else if let Some(name) = ending(&[".keras", ".h5", ".hdf5"]) {
        format!("{name} is a Keras model or its weights; {RE_EXPORT}")
    } else if ending(&["variables.index"]).is_some() {
        "it is the variables/ folder of a SavedModel, so give the folder above it".into()
    } else if let Some(name) = ending(&[".pb", ".pbtxt", ".tflite", ".onnx"]) {
        format!("if {name} is the model, give that file, and load it as a GraphDef if it is one")
    } else if ending(&[".index", ".meta"]).is_some() {
        "it holds a training checkpoint, so restore that in Python and export a SavedModel".into()
    } else {
        "give the folder that holds that file".into()
    };
    format!("{} has no saved_model.pb: {advice}", folder.display())
}

/// For a model that has a saver, but no checkpoint.
pub fn missing_variables(folder: &Path) -> String {
    format!(
        "{} has no variables/variables.index, so its variables have no values; copy the model \
         again with its variables/ folder",
        folder.display()
    )
}
