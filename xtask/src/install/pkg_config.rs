//! The library's pkg-config file.

use std::path::Path;

use super::tree::{Content, Entry};

pub(super) struct PkgConfig<'a> {
    pub(super) name: &'a str,
    pub(super) description: &'a str,
    pub(super) version: &'a str,
    /// As in `-lNAME`.
    pub(super) library: &'a str,
}

impl PkgConfig<'_> {
    pub(super) fn entry(&self) -> Entry {
        let PkgConfig { name, version, library, .. } = self;
        let description = as_value(self.description);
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
}

/// `text` on one line, with nothing that starts a comment, a variable or a continuation.
fn as_value(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches('\\').replace('#', "\\#").replace("${", "$ {")
}
