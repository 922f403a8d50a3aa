//! Sizes and offsets, as gcc and clang lay types out on x86-64 Linux.

use super::parser::Scope;
use super::specifiers::Attributes;
use crate::abi::interface::{Field, Record};
use crate::abi::types::{Type, scalar_size};

/// Keeps sums of sizes in bits far from overflow.
pub(super) const MAX_SIZE: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) size: u64,
    pub(super) align: u64,
}

pub(super) struct Member {
    /// `None` for an anonymous struct or union, and for a bit-field that only pads.
    pub(super) name: Option<String>,
    pub(super) ty: Type,
    pub(super) width: Option<u64>,
    pub(super) attributes: Attributes,
}

/// What, besides its members, decides a record's layout.
pub(super) struct Rules {
    pub(super) is_union: bool,
    pub(super) attributes: Attributes,
    /// From `#pragma pack`.
    pub(super) pack: Option<u64>,
}

impl Scope {
    pub(super) fn layout(&self, ty: &Type) -> Option<Layout> {
        match ty {
            Type::Const(inner) => self.layout(inner),
            Type::Pointer(_) => Some(Layout { size: 8, align: 8 }),
            Type::Function(..) => None,
            Type::Array(length, element) => {
                let length: u64 = if length.is_empty() { 0 } else { length.parse().ok()? };
                let Layout { size, align } = self.layout(element)?;
                Some(Layout { size: size.checked_mul(length).filter(|&it| it < MAX_SIZE)?, align })
            }
            Type::Named(name) => match self.interface.records.get(name) {
                Some(record) => Some(Layout { size: record.size?, align: record.align? }),
                None => {
                    let name = self.interface.enums.get(name).unwrap_or(ty).name()?;
                    let (part, parts) =
                        name.strip_prefix("complex ").map_or((name, 1), |it| (it, 2));
                    scalar_size(part).map(|align| Layout { size: align * parts, align })
                }
            },
        }
    }

    pub(super) fn lay_out(&self, members: Vec<Member>, rules: &Rules) -> Record {
        let mut fields = Vec::new();
        // In bits, and unknown from the first member of unknown size on.
        let mut end = Some(0_u64);
        let mut align = rules.attributes.align.unwrap_or(1);
        for member in members {
            let layout = self.layout(&member.ty);
            let free = if rules.is_union { Some(0) } else { end };
            let placed = free.zip(layout).map(|(free, layout)| place(&member, layout, free, rules));
            let start = placed.map(|(start, _)| start);
            align = align.max(placed.map_or(1, |(_, align)| align));
            let stop = start.zip(layout).map(|(at, it)| at + member.width.unwrap_or(it.size * 8));
            end = end.zip(stop).map(|(end, stop)| end.max(stop)).filter(|end| end / 8 < MAX_SIZE);

            let Member { name, ty, width, .. } = member;
            let offset = start.map(|bits| bits / 8);
            if let Some(name) = name {
                let bit = start.filter(|_| width.is_some()).map(|bits| bits % 8);
                let size = layout.map(|it| it.size);
                fields.push(Field { name, ty, offset, size, bit, width });
            } else if let Some(inner) = ty.name().and_then(|it| self.interface.records.get(it)) {
                fields.extend(inner.fields.iter().map(|field| Field {
                    offset: offset.zip(field.offset).map(|(outer, inner)| outer + inner),
                    ..field.clone()
                }));
            }
        }
        Record {
            size: end.map(|bits| bits.div_ceil(8).next_multiple_of(align)),
            align: end.map(|_| align),
            rules: end.is_none().then(|| rules.describe()),
            fields,
        }
    }
}

/// The member's first bit, at `free` or after it, and the alignment that it gives its record.
fn place(member: &Member, layout: Layout, free: u64, rules: &Rules) -> (u64, u64) {
    // For a bit-field, gcc lets `#pragma pack` overrule the attribute.
    let is_packed = (rules.attributes.is_packed || member.attributes.is_packed)
        && (member.width.is_none() || rules.pack.is_none());
    let limited = |align: u64| align.min(rules.pack.unwrap_or(align));
    let asked = member.attributes.align;
    let align = limited(asked.unwrap_or(1).max(if is_packed { 1 } else { layout.align }));
    let unit = layout.align * 8;
    let start = match member.width {
        None => free.next_multiple_of(align * 8),
        Some(0) => free.next_multiple_of(unit),
        Some(width) => {
            let free = asked.map_or(free, |asked| free.next_multiple_of(limited(asked) * 8));
            let may_straddle = is_packed || rules.pack.is_some();
            let straddles = free % unit + width > layout.size * 8;
            if straddles && !may_straddle { free.next_multiple_of(unit) } else { free }
        }
    };
    let only_pads = member.width.is_some() && member.name.is_none();
    (start, if only_pads { 1 } else { align })
}

impl Rules {
    fn describe(&self) -> String {
        let words = [
            Some(if self.is_union { "union" } else { "struct" }.to_owned()),
            self.attributes.is_packed.then(|| "packed".to_owned()),
            self.attributes.align.map(|align| format!("aligned({align})")),
            self.pack.map(|pack| format!("pack({pack})")),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}
