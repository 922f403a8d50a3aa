//! Reading a graph or a SavedModel from the bytes of its file, in binary or in text.

use std::collections::BTreeSet;

use crate::diagnosis::identify;
use crate::{Bytes, DecodeError, GraphDef, Message, MetaGraphDef, SavedModel, decode, text};

/// The names that a SavedModel's file may have, in order of preference.
pub const SAVED_MODEL_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

/// The signatures that TensorFlow adds for its own use begin with this.
pub const INTERNAL_SIGNATURE_PREFIX: &str = "__saved_model_";

/// Returns the graph and its binary form, or says what the bytes are instead.
pub fn read_graph(bytes: Bytes) -> Result<(GraphDef, Bytes), String> {
    read(bytes, "GraphDef")
}

pub enum SavedModelError {
    Unreadable(String),
    NoSuchTags(String),
}

/// Returns the graph whose set of tags is `tags`, and its binary form.
pub fn read_meta_graph(
    bytes: Bytes,
    tags: &[&str],
) -> Result<(MetaGraphDef, Bytes), SavedModelError> {
    // Its first byte opens a node, where a SavedModel has a number.
    if bytes.starts_with(&[0x0a]) && decode::<GraphDef>(bytes.clone()).is_ok() {
        let what =
            "this is a frozen graph, not a SavedModel; rename it, and import it as a GraphDef";
        return Err(SavedModelError::NoSuchTags(what.into()));
    }
    let (model, _) =
        read::<SavedModel>(bytes.clone(), "SavedModel").map_err(SavedModelError::Unreadable)?;
    let wanted = BTreeSet::from_iter(tags.iter().copied());
    let mut offered = Vec::new();
    for encoded in model.meta_graphs {
        let meta_graph: MetaGraphDef = match decode(encoded.clone()) {
            Ok(meta_graph) => meta_graph,
            Err(cause) => {
                return Err(SavedModelError::Unreadable(invalid("SavedModel", cause)));
            }
        };
        let tags = &meta_graph.meta_info_def.tags;
        if BTreeSet::from_iter(tags.iter().map(String::as_str)) == wanted {
            return Ok((meta_graph, encoded));
        }
        offered.push(tags.clone());
    }
    Err(SavedModelError::NoSuchTags(if offered.is_empty() {
        "the file holds no graph; copy or export the model again".into()
    } else {
        format!(
            "no graph has the tags {tags:?}; load it with one of the sets that were saved: {offered:?}"
        )
    }))
}

fn read<M: Message>(bytes: Bytes, name: &str) -> Result<(M, Bytes), String> {
    // This comes first, since other formats can decode by chance, as fields that we do not know.
    let is_itself = name == "SavedModel" && bytes.starts_with(&[0x08, 1]);
    if let Some(what) = identify(&bytes).filter(|_| !is_itself) {
        return Err(format!("this is {what}"));
    }
    let cause = match decode(bytes.clone()) {
        Ok(message) => return Ok((message, bytes)),
        Err(cause) => cause,
    };
    let Some(text) = as_text(&bytes) else { return Err(invalid(name, cause)) };
    let not_text = |cause| format!("this is not a binary {name}, nor a valid one in text: {cause}");
    let binary = Bytes::from(text::to_binary(text, name).map_err(not_text)?);
    if binary.is_empty() {
        return Err(not_text("it has no fields".into()));
    }
    Ok((decode(binary.clone()).map_err(|cause| not_text(cause.to_string()))?, binary))
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let is_text = !bytes.iter().take(64).any(is_binary);
    str::from_utf8(bytes).ok().filter(|_| is_text)
}

fn invalid(name: &str, cause: DecodeError) -> String {
    format!("this is not a valid {name}, or it is cut short ({cause}); copy or export it again")
}
