//! What must come after what. A slow callback holds a stream back, so that a missing wait shows.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::copies::pattern;
use super::platform::{Device, address};
use crate::client::Handle;

const DELAY: Duration = Duration::from_millis(5);
const EVENT_COMPLETE: i32 = 3;

/// A callback that is on a stream.
struct Callback {
    delay: Duration,
    /// Its place among all that have run, or 0 if it has not.
    turn: AtomicUsize,
}

impl Callback {
    fn queue(device: &Device, stream: usize, delay: Duration) -> Result<&'static Self> {
        extern "C" fn run(callback: &Callback, _status: Handle) {
            static TURNS: AtomicUsize = AtomicUsize::new(1);
            thread::sleep(callback.delay);
            callback.turn.store(TURNS.fetch_add(1, SeqCst), SeqCst);
        }
        let callback = &*Box::leak(Box::new(Self { delay, turn: AtomicUsize::new(0) }));
        // SAFETY: the signature is that of the header, and the argument lives for ever.
        let is_queued = unsafe {
            call!(device.executor, "host_callback", (device.this, stream, run as *const (), callback) -> u8)?
        };
        ensure!(is_queued != 0, "host_callback returns false");
        Ok(callback)
    }

    fn has_run(&self) -> bool {
        self.turn.load(SeqCst) != 0
    }
}

pub fn check_callbacks(device: &Device) -> Result<()> {
    let stream = device.create("create_stream")?;
    let first = Callback::queue(device, stream, DELAY)?;
    let second = Callback::queue(device, stream, Duration::ZERO)?;
    device.finish(stream)?;
    let unrun = "a function given to host_callback has not run when its stream is said to be done";
    ensure!(first.has_run() && second.has_run(), unrun);
    ensure!(first.turn.load(SeqCst) < second.turn.load(SeqCst), "host callbacks run out of order");

    let last = Callback::queue(device, stream, DELAY)?;
    // SAFETY: the signature is that of the header.
    unsafe { call!(device.library => device.executor, "synchronize_all_activity", (device.this))? };
    ensure!(last.has_run(), "synchronize_all_activity returns while a stream still has work");
    device.release("destroy_stream", stream)
}

pub fn check_events(device: &Device) -> Result<()> {
    let (stream, event) = (device.create("create_stream")?, device.create("create_event")?);
    // SAFETY: the signature is that of the header.
    let status =
        || unsafe { call!(device.executor, "get_event_status", (device.this, event) -> i32) };
    // Libraries use an event again once it is complete.
    for _ in 0..2 {
        let work = Callback::queue(device, stream, DELAY)?;
        device.queue("record_event", stream, event)?;
        ensure!(
            status()? != EVENT_COMPLETE || work.has_run(),
            "get_event_status says SE_EVENT_COMPLETE before the work ahead of the event is done"
        );
        device.ask("block_host_for_event", event)?;
        ensure!(
            work.has_run(),
            "block_host_for_event returns before the work ahead of the event is done"
        );
        let status = status()?;
        ensure!(
            status == EVENT_COMPLETE,
            "get_event_status gives {status} after block_host_for_event, not SE_EVENT_COMPLETE"
        );
    }
    device.release("destroy_event", event)?;
    device.release("destroy_stream", stream)
}

pub fn check_dependencies(device: &Device) -> Result<()> {
    let (writer, reader) = (device.create("create_stream")?, device.create("create_stream")?);
    let (event, old, new) = (device.create("create_event")?, pattern(64, 1), pattern(64, 2));
    for name in ["wait_for_event", "create_stream_dependency"] {
        let (memory, source, seen) =
            (device.upload(&old)?, device.host_copy(&new)?, device.host_copy(&old)?);
        Callback::queue(device, writer, DELAY)?;
        device.copy("htod", Some(writer), memory.address, address(source), new.len())?;
        device.queue("record_event", writer, event)?;
        device.queue(name, reader, if name == "wait_for_event" { event } else { writer })?;
        device.copy(
            "dtoh",
            Some(reader),
            seen.as_mut_ptr().expose_provenance(),
            memory.address,
            new.len(),
        )?;
        [reader, writer].into_iter().try_for_each(|stream| device.finish(stream))?;
        ensure!(*seen == *new, "after {name}, a stream does not see what the other one copied");
    }
    device.release("destroy_event", event)?;
    [reader, writer].into_iter().try_for_each(|stream| device.release("destroy_stream", stream))
}

pub fn check_timers(device: &Device) -> Result<()> {
    let (stream, timer) = (device.create("create_stream")?, device.create("create_timer")?);
    let start = std::time::Instant::now();
    device.queue("start_timer", stream, timer)?;
    device.queue("stop_timer", stream, timer)?;
    device.finish(stream)?;
    // SAFETY: the signature is that of the header.
    let measured =
        Duration::from_nanos(unsafe { call!(device.timer, "nanoseconds", (timer) -> u64)? });
    // A device's clock may be coarse.
    let bound = start.elapsed() + Duration::from_secs(1);
    ensure!(measured <= bound, "nanoseconds gives {measured:?} for a stream with nothing on it");
    device.release("destroy_timer", timer)?;
    device.release("destroy_stream", stream)
}
