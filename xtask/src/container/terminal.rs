//! The user's terminal, while it is joined to a command in the container.

use std::io::{self, IsTerminal, Read};

use tokio::sync::mpsc::Sender;

/// Passes every key, Ctrl-C too, straight to the command. Dropping it restores the terminal.
pub(super) struct RawMode(libc::termios);

impl RawMode {
    /// `None` when any stream is redirected, since a terminal would merge and alter them.
    pub(super) fn enter() -> Option<Self> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal())
        {
            return None;
        }
        // SAFETY: all zeros is a valid `termios`, and each call gets a pointer to a live one.
        unsafe {
            let mut saved: libc::termios = std::mem::zeroed();
            if libc::tcgetattr(libc::STDIN_FILENO, &mut saved) != 0 {
                return None;
            }
            let mut raw = saved;
            libc::cfmakeraw(&mut raw);
            (libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &raw) == 0).then(|| Self(saved))
        }
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // SAFETY: the pointer is to the settings that `tcgetattr` filled in.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.0) };
    }
}

/// Rows and columns.
pub(super) fn size() -> Option<(u16, u16)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`.
    let known = unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) } == 0;
    known.then_some((size.ws_row, size.ws_col))
}

/// Blocks until stdin ends, so it needs a thread of its own.
pub(super) fn forward_stdin(sender: &Sender<Vec<u8>>) {
    let mut buffer = vec![0; 32 * 1024];
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
        if sender.blocking_send(buffer[..length].to_vec()).is_err() {
            return;
        }
    }
}
