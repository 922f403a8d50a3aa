//! A plugin's structs, read by the names of their fields so that findings can name them too.
//!
//! Every field that matters here is one word wide. Smaller ones share a word, under one name.

use std::ffi::c_char;

use anyhow::{Result, bail, ensure};

use super::runner::Skip;
use crate::client::{Code, text};

const WORD: usize = size_of::<usize>();

/// Far more than any struct needs, so that a plugin with a newer header damages nothing.
const ROOM_IN_WORDS: usize = 128;

/// Calls one of a table's functions, whose type is taken from the arguments and from `-> R`.
/// Evaluates to a `Result`. With a library in front, a status is passed last and checked.
macro_rules! call {
    ($table:expr, $name:expr, ($($argument:expr),*) $(-> $result:ty)?) => {
        $table.function($name).map(|address| {
            let function: unsafe extern "C" fn($(call!(@any $argument)),*) $(-> $result)? =
                *(&raw const address).cast();
            $crate::check::step::during($name, || function($($argument),*))
        })
    };
    ($library:expr => $table:expr, $name:expr, ($($argument:expr),*) $(-> $result:ty)?) => {
        $library
            .checked(|status| call!($table, $name, ($($argument,)* status) $(-> $result)?))
            .map_err(|error| $crate::check::table::blame($name, error))
            .and_then(|called| called)
    };
    (@any $argument:expr) => { _ };
}

/// Says which function set a status, and to what.
pub fn blame(function: &str, error: anyhow::Error) -> anyhow::Error {
    let code = Code::behind(&error).unwrap_or(Code::INTERNAL);
    error.context(format!("{function} gave {code}"))
}

#[derive(Clone, Copy)]
pub struct Table {
    name: &'static str,
    /// Separated by spaces. A number stands for that many fields of no interest.
    fields: &'static str,
    pub address: usize,
    /// How many bytes may be read.
    room: usize,
}

impl Table {
    /// Zeroed, but for `struct_size`. It lasts as long as the process, as plugins may expect.
    pub fn new(name: &'static str, fields: &'static str) -> Self {
        let address = vec![0_usize; ROOM_IN_WORDS].leak().as_mut_ptr().expose_provenance();
        let table = Self { name, fields, address, room: ROOM_IN_WORDS * WORD };
        if table.is_sized() {
            table.set("struct_size", table.full_size());
        }
        table
    }

    /// # Safety
    /// There are `size` bytes at `address` for as long as the process lasts.
    pub unsafe fn at(
        name: &'static str,
        fields: &'static str,
        address: usize,
        size: usize,
    ) -> Self {
        Self { name, fields, address, room: size }
    }

    pub fn size_of(fields: &str) -> usize {
        fields.split_whitespace().map(width).sum()
    }

    pub fn full_size(&self) -> usize {
        Self::size_of(self.fields)
    }

    fn is_sized(&self) -> bool {
        self.fields.starts_with("struct_size")
    }

    fn offset(&self, field: &str) -> usize {
        let offset = self.fields.split_whitespace().take_while(|&it| it != field).map(width).sum();
        assert!(offset < self.full_size(), "{} has no field {field}", self.name);
        offset
    }

    fn word(&self, offset: usize) -> usize {
        // SAFETY: the word is inside the room.
        let read = || unsafe { ((self.address + offset) as *const usize).read_volatile() };
        if offset + WORD <= self.room { read() } else { 0 }
    }

    pub fn place(&self, field: &str) -> *mut usize {
        (self.address + self.offset(field)) as _
    }

    pub fn set(&self, field: &str, value: usize) -> &Self {
        assert!(self.offset(field) < self.room);
        // SAFETY: the word is inside the room.
        unsafe { self.place(field).write(value) };
        self
    }

    /// A field that starts past `struct_size` reads as zero.
    pub fn get(&self, field: &str) -> usize {
        let offset = self.offset(field);
        let is_cut_off = self.is_sized() && offset > 0 && offset >= self.word(0);
        if is_cut_off { 0 } else { self.word(offset) }
    }

    pub fn has(&self, field: &str) -> bool {
        self.get(field) != 0
    }

    /// A check that needs a function which the plugin leaves out is skipped.
    pub fn function(&self, name: &str) -> Result<usize> {
        ensure!(self.has(name), Skip(format!("the plugin has no {name}")));
        Ok(self.get(name))
    }

    /// # Safety
    /// The field is null or a string.
    pub unsafe fn text(&self, field: &str) -> Result<String> {
        self.require(field)?;
        // SAFETY: the caller vouches for the string.
        Ok(unsafe { text(self.get(field) as *const c_char) })
    }

    /// Each of `fields`, which are separated by spaces, must be set.
    pub fn require(&self, fields: &str) -> Result<()> {
        let name = self.name;
        let missing = Vec::from_iter(fields.split_whitespace().filter(|field| !self.has(field)));
        if let Some(field) = missing.iter().find(|field| self.word(self.offset(field)) != 0) {
            let (size, full) = (self.word(0), self.full_size());
            bail!("{name}.struct_size is {size}, which leaves out {field}; it should be {full}");
        }
        ensure!(missing.is_empty(), "{name} lacks {}, which must be set", missing.join(", "));
        Ok(())
    }

    /// `struct_size` must be set. Returns a warning unless it is one of `known`.
    pub fn check_size(&self, known: &[usize]) -> Result<Option<String>> {
        let (name, size, wanted) = (self.name, self.word(0), known[0]);
        ensure!(size > 0, "{name}.struct_size is 0; it should be {wanted}");
        let full = self.full_size().max(wanted.next_multiple_of(WORD));
        ensure!(
            (full..self.room).step_by(WORD).all(|offset| self.word(offset) == 0),
            "the plugin writes past the {wanted} bytes of {name}; it must keep within the \
             struct_size that it is given"
        );
        let is_known = known.contains(&size) || size == full;
        Ok((!is_known)
            .then(|| format!("{name}.struct_size is {size}, but the header says {wanted}")))
    }
}

fn width(field: &str) -> usize {
    field.parse().unwrap_or(1) * WORD
}
