//! Splits the supervisor's stream into step boundaries and masked output, in bounded memory.

use memchr::{memchr, memmem, memrchr};

use crate::secrets::Secrets;

/// A line longer than this is passed on in pieces.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepEvent<'a> {
    Began,
    /// Whole lines, except at the end of a step and within a very long line.
    Output(&'a [u8]),
    Ended(i32),
}

pub(super) struct Decoder<'a> {
    token: &'a str,
    secrets: &'a Secrets,
    pending: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(token: &'a str, secrets: &'a Secrets) -> Self {
        Self { token, secrets, pending: Vec::new() }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], listener: &mut dyn FnMut(StepEvent)) {
        if bytes.is_empty() {
            return;
        }
        self.pending.extend_from_slice(bytes);
        while let Some(start) = memmem::find(&self.pending, self.token.as_bytes()) {
            self.pass_on(start, listener);
            let Some(end) = memchr(b'\n', &self.pending) else { return };
            let words = String::from_utf8_lossy(&self.pending[self.token.len()..end]);
            let event = match words.strip_prefix(" end ").map(str::parse) {
                Some(Ok(status)) => StepEvent::Ended(status),
                _ if words == " begin" => StepEvent::Began,
                // A step such as `ps` printed the supervisor's arguments.
                _ => {
                    self.pass_on(end + 1, listener);
                    continue;
                }
            };
            self.pending.drain(..=end);
            listener(event);
        }
        if let Some(last) = memrchr(b'\n', &self.pending) {
            self.pass_on(last + 1, listener);
        }
        // What is held back may be the start of the token or of a secret.
        let held = self.secrets.longest().max(self.token.len());
        if self.pending.len() > LONGEST_LINE + held {
            let cut = self.pending.len() - held;
            let spans = self.secrets.spans(&self.pending);
            let straddling = spans.iter().find(|&&(start, end)| start < cut && cut < end);
            self.pass_on(straddling.map_or(cut, |&(_, end)| end), listener);
        }
    }

    pub(super) fn finish(mut self, listener: &mut dyn FnMut(StepEvent)) {
        self.pass_on(self.pending.len(), listener);
    }

    fn pass_on(&mut self, length: usize, listener: &mut dyn FnMut(StepEvent)) {
        if length > 0 {
            listener(StepEvent::Output(&self.secrets.mask_bytes(&self.pending[..length])));
            self.pending.drain(..length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(stream: &str, piece: usize) -> String {
        let secret = [("A_TOKEN".to_owned(), "hunter22".to_owned())];
        let mut secrets = Secrets::none();
        secrets.add(secret.into_iter());
        let mut seen = Vec::new();
        let mut listener = |event: StepEvent| match event {
            StepEvent::Began => seen.extend(b"<"),
            StepEvent::Output(bytes) => seen.extend(bytes),
            StepEvent::Ended(status) => seen.extend(format!(">{status}").bytes()),
        };
        let mut decoder = Decoder::new("@@tok@@", &secrets);
        for bytes in stream.as_bytes().chunks(piece) {
            decoder.feed(bytes, &mut listener);
        }
        decoder.finish(&mut listener);
        String::from_utf8(seen).unwrap()
    }

    #[test]
    fn the_result_does_not_depend_on_how_the_stream_is_cut() {
        let stream = "@@tok@@ begin\né hunter22\nps: @@tok@@ x\nno newline@@tok@@ end 3\nlate";
        for piece in 1..stream.len() {
            assert_eq!(decode(stream, piece), "<é ***\nps: @@tok@@ x\nno newline>3late");
        }
    }

    #[test]
    fn a_secret_in_an_endless_line_is_masked() {
        let stream = "hunter22-".repeat(40_000) + "@@tok@@ end 0\n";
        for piece in [1000, 4093, 65_537] {
            assert!(decode(&stream, piece) == "***-".repeat(40_000) + ">0");
        }
    }
}
