//! Base64, in its web-safe alphabet.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::general_purpose::{self, GeneralPurpose, NO_PAD};
use runnel_core::{ByteString, Op, Result, invalid};

use super::{elementwise, map_strings};

pub(super) const DECODE_BASE64: Op = elementwise("DecodeBase64").cpu(|cx| map_strings(cx, &decode));

/// Padding is either whole or absent.
fn decode(text: &[u8]) -> Result<ByteString> {
    const UNPADDED: GeneralPurpose =
        GeneralPurpose::new(&URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
    let digits = match text {
        [digits @ .., b'=', b'='] | [digits @ .., b'='] if text.len().is_multiple_of(4) => digits,
        _ => text,
    };
    UNPADDED.decode(digits).map_err(|cause| {
        invalid!("this is not web-safe base64, which has '-' and '_' for '+' and '/': {cause}")
    })
}

pub(super) const ENCODE_BASE64: Op =
    elementwise("EncodeBase64").attrs(&["pad: bool = false"]).cpu(|cx| {
        let engine = if cx.attr("pad")? {
            general_purpose::URL_SAFE
        } else {
            general_purpose::URL_SAFE_NO_PAD
        };
        map_strings(cx, &|bytes| Ok(engine.encode(bytes).into_bytes()))
    });
