//! The files that CMake's `find_package` looks for.

use std::path::Path;

use super::tree::{Content, Entry};

/// `real_file` is the library's name in `lib/`.
pub(super) fn entries(name: &str, version: &str, real_file: &str) -> [Entry; 2] {
    let numbers = version.split(['-', '+']).next().unwrap_or(version);
    // Before 1.0.0, each minor version is a series of its own.
    let series_length = if numbers.starts_with("0.") { 2 } else { 1 };
    let series = numbers.split('.').take(series_length).collect::<Vec<_>>().join(".");
    let config = format!(
        r#"get_filename_component(_prefix "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET {name}::{name})
  add_library({name}::{name} SHARED IMPORTED)
  set_target_properties({name}::{name} PROPERTIES IMPORTED_LOCATION "${{_prefix}}/lib/{real_file}")
  if(EXISTS "${{_prefix}}/include")
    set_target_properties({name}::{name} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${{_prefix}}/include")
  endif()
endif()
unset(_prefix)
"#
    );
    let compatibility = format!(
        r#"set(PACKAGE_VERSION "{numbers}")
if(PACKAGE_FIND_VERSION VERSION_GREATER_EQUAL "{series}" AND PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"#
    );
    // In lower case, the files are found however `find_package` spells the name.
    let lower = name.to_lowercase();
    [("config", config), ("config-version", compatibility)].map(|(kind, text)| Entry {
        path: Path::new("lib/cmake").join(&lower).join(format!("{lower}-{kind}.cmake")),
        content: Content::Text(text),
    })
}
