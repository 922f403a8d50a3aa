//! Whether one type can stand where another stood.

use super::Comparison;
use crate::abi::types::{Type, scalar_size};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    Same,
    /// Source may notice, and built code cannot.
    Interchangeable,
    Different,
}

impl Comparison<'_> {
    /// For the type of a function or a variable that the library exports.
    pub(super) fn declared(&self, old: &Type, new: &Type) -> Likeness {
        let (Type::Function(before, old_result), Type::Function(after, new_result)) = (old, new)
        else {
            // A variable that becomes const moves to memory that callers cannot write to.
            let is_locked = !matches!(old, Type::Const(_)) && matches!(new, Type::Const(_));
            return if is_locked { Likeness::Different } else { self.likeness(old, new) };
        };
        if before.len() != after.len() {
            return Likeness::Different;
        }
        let only_reads =
            |ty: &Type| matches!(ty, Type::Pointer(it) if matches!(**it, Type::Const(_)));
        let parameter = |(old, new): (&Type, &Type)| match only_reads(old) && !only_reads(new) {
            true => Likeness::Different,
            false => self.likeness(old, new),
        };
        let result = self.likeness(old_result, new_result);
        before.iter().zip(after).map(parameter).fold(result, Likeness::max)
    }

    pub(super) fn likeness(&self, old: &Type, new: &Type) -> Likeness {
        if old == new {
            return Likeness::Same;
        }
        let is_interchangeable = match (old.unqualified(), new.unqualified()) {
            (old, new) if old == new => true,
            (Type::Pointer(old), Type::Pointer(new)) => {
                let both = [old, new].map(|target| target.name());
                let is_byte = |name: &Option<&str>| matches!(name, Some("char" | "i8" | "u8"));
                let is_code = [old, new].iter().any(|it| matches!(***it, Type::Function(..)));
                !is_code && (both.contains(&Some("void")) || both.iter().all(is_byte))
                    || self.likeness(old, new) != Likeness::Different
            }
            (Type::Array(before, old), Type::Array(after, new)) => {
                before == after && self.likeness(old, new) != Likeness::Different
            }
            (Type::Named(before), Type::Named(after)) => {
                // An enum and an integer of its size. Two enums give the numbers other meanings.
                let (was, is) = (self.old.enums.get(before), self.new.enums.get(after));
                let size = self.integer_size(was.unwrap_or(old));
                was.is_some() != is.is_some()
                    && size.is_some()
                    && size == self.integer_size(is.unwrap_or(new))
            }
            // Both sides implement callbacks, so even `const` binds them.
            _ => false,
        };
        if is_interchangeable { Likeness::Interchangeable } else { Likeness::Different }
    }

    pub(super) fn integer_size(&self, ty: &Type) -> Option<u64> {
        ty.name().filter(|name| name.starts_with(['i', 'u'])).and_then(scalar_size)
    }
}
