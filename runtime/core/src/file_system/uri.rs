//! Paths of the form `scheme://host/path`, which `Path`'s own methods would take apart wrongly.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path without a scheme has an empty one, and no host.
pub struct Uri<'a> {
    pub scheme: &'a str,
    pub host: &'a [u8],
    pub path: &'a [u8],
}

impl<'a> Uri<'a> {
    pub fn parse(uri: &'a Path) -> Self {
        let bytes = uri.as_os_str().as_bytes();
        let is_in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b".+-".contains(byte);
        let (scheme, rest) = bytes.split_at(bytes.iter().take_while(is_in_scheme).count());
        match (str::from_utf8(scheme), rest.strip_prefix(b"://")) {
            (Ok(scheme), Some(rest)) if scheme.starts_with(char::is_alphabetic) => {
                let host_size = rest.iter().take_while(|&&byte| byte != b'/').count();
                let (host, path) = rest.split_at(host_size);
                Self { scheme, host, path }
            }
            _ => Self { scheme: "", host: b"", path: bytes },
        }
    }

    /// The folder that holds `uri`. A root has none, and neither has a bare name.
    pub fn parent(uri: &Path) -> Option<&Path> {
        let (bytes, path) = (uri.as_os_str().as_bytes(), Uri::parse(uri).path);
        let last_letter = path.iter().rposition(|&byte| byte != b'/')?;
        let slash = path[..last_letter].iter().rposition(|&byte| byte == b'/')?;
        Some(Path::new(OsStr::from_bytes(&bytes[..bytes.len() - path.len() + slash.max(1)])))
    }

    /// The path with `.`, `..` and spare slashes resolved, without asking any filesystem.
    pub fn clean_path(&self) -> Vec<u8> {
        let is_absolute = self.path.starts_with(b"/");
        let mut names: Vec<&[u8]> = Vec::new();
        for name in self.path.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." if is_absolute || names.last().is_some_and(|last| *last != b"..") => {
                    names.pop();
                }
                _ => names.push(name),
            }
        }
        match (is_absolute, names.join(&b'/')) {
            (true, joined) => [b"/", &joined[..]].concat(),
            (false, joined) if joined.is_empty() && self.scheme.is_empty() => b".".into(),
            (false, joined) if joined.is_empty() => b"/".into(),
            (false, joined) => joined,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, scheme: &str, clean: &str, parent: Option<&str>) {
        let uri = Uri::parse(Path::new(text));
        assert_eq!((uri.scheme, &uri.clean_path()[..]), (scheme, clean.as_bytes()));
        assert_eq!(Uri::parent(Path::new(text)).and_then(Path::to_str), parent);
    }

    #[test]
    fn schemes_and_hosts_stay_whole() {
        check("mem://bucket/x/..//log", "mem", "/log", Some("mem://bucket/x/../"));
        check("mem://bucket/a/", "mem", "/a", Some("mem://bucket/"));
        check("mem:///../a", "mem", "/a", Some("mem:///.."));
        check("mem://bucket", "mem", "/", None);
        check("mem:///", "mem", "/", None);
        check("/a", "", "/a", Some("/"));
        check("../a/./b", "", "../a/b", Some("../a/."));
        check("dir/x://y", "", "dir/x:/y", Some("dir/x:/"));
        check("a", "", "a", None);
        check("", "", ".", None);
    }
}
