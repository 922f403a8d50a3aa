//! The library's pkg-config file.

use std::path::Path;

use super::tree::{Content, Entry};

/// `library` is as in `-lNAME`.
pub(super) fn entry(name: &str, description: &str, version: &str, library: &str) -> Entry {
    let description = as_value(description);
    // `pcfiledir` lets the prefix move, and pkg-config escapes any spaces in it.
    let text = format!(
        "prefix=${{pcfiledir}}/../..\n\
         libdir=${{prefix}}/lib\n\
         includedir=${{prefix}}/include\n\
         \n\
         Name: {name}\n\
         Description: {description}\n\
         Version: {version}\n\
         Libs: -L${{libdir}} -l{library}\n\
         Cflags: -I${{includedir}}\n"
    );
    let path = Path::new("lib/pkgconfig").join(format!("{name}.pc"));
    Entry { path, content: Content::Text(text) }
}

/// `text` on one line, with nothing that starts a comment, a variable or a continuation.
fn as_value(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches('\\').replace('#', "\\#").replace("${", "$ {")
}
