//! Blocks of files that are slow to read, kept until they are stale or the least recently used.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use runnel_core::{Result, ensure, error, invalid};

/// A block counts for this much at least, so that tiny files cannot pile up for ever.
const MIN_BLOCK_COST: usize = 256;

#[derive(Clone, Copy)]
pub struct CacheLimits {
    pub block_size: usize,
    /// With no room for a block, reads go straight to the file.
    pub max_bytes: usize,
    pub max_age: Duration,
}

impl CacheLimits {
    pub fn from_environment() -> Result<Self> {
        let setting = |name: &str, default: u32| match env::var_os(name) {
            None => Ok(default as usize),
            Some(text) => (text.to_str().and_then(|text| text.parse::<u32>().ok()))
                .map(|number| number as usize)
                .ok_or_else(|| invalid!("{name} is {text:?}; set it to a whole number")),
        };
        let block_size = setting("RUNNEL_FILE_CACHE_BLOCK_KB", 1024)? << 10;
        ensure!(block_size > 0, "RUNNEL_FILE_CACHE_BLOCK_KB must be 1 or more");
        Ok(Self {
            block_size,
            max_bytes: setting("RUNNEL_FILE_CACHE_MB", 64)? << 20,
            max_age: Duration::from_secs(setting("RUNNEL_FILE_CACHE_SECONDS", 10)? as u64),
        })
    }
}

/// A file as it was when it was opened. Other versions of it share none of its blocks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileVersion {
    pub name: String,
    pub size: u64,
    pub modified: i64,
}

/// Reads at an offset and returns the count, which is short only at the end of the file.
type Fetch<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<usize>;

/// Whoever finds it empty fetches the bytes with the lock held, so other readers wait for them.
type Block = Mutex<Option<Arc<Vec<u8>>>>;

struct Slot {
    block: Arc<Block>,
    last_use: u64,
    /// When the bytes arrived, and how many.
    fetched: Option<(Instant, usize)>,
}

#[derive(Default)]
struct Index {
    files: HashMap<FileVersion, BTreeMap<u64, Slot>>,
    by_last_use: BTreeMap<u64, (FileVersion, u64)>,
    uses: u64,
    bytes: usize,
}

pub struct BlockCache {
    limits: CacheLimits,
    index: Mutex<Index>,
}

impl BlockCache {
    pub fn new(limits: CacheLimits) -> Self {
        Self { limits, index: Mutex::default() }
    }

    /// Fills `into`, and fetches the blocks that are missing.
    pub fn read(
        &self,
        file: &FileVersion,
        offset: u64,
        into: &mut [u8],
        fetch: Fetch,
    ) -> Result<()> {
        let wanted = into.len();
        let past_the_end =
            || error!(OutOfRange, "{} ends before {wanted} bytes at {offset}", file.name);
        if offset.checked_add(wanted as u64).is_none_or(|end| end > file.size) {
            return Err(past_the_end());
        }
        if self.limits.max_bytes < self.limits.block_size && wanted > 0 {
            return if fetch(offset, into)? == wanted { Ok(()) } else { Err(past_the_end()) };
        }
        let mut filled = 0;
        while filled < wanted {
            let position = offset + filled as u64;
            let skipped = position % self.limits.block_size as u64;
            let block = self.block(file, position - skipped, fetch)?;
            let bytes = block.get(skipped as usize..).filter(|bytes| !bytes.is_empty());
            let bytes = bytes.ok_or_else(past_the_end)?;
            let count = bytes.len().min(wanted - filled);
            into[filled..][..count].copy_from_slice(&bytes[..count]);
            filled += count;
        }
        Ok(())
    }

    /// Drops the blocks of a file that is being changed.
    pub fn forget(&self, name: &str) {
        let mut index = lock(&self.index);
        let versions = Vec::from_iter(index.files.keys().filter(|it| it.name == name).cloned());
        versions.iter().for_each(|file| index.remove_file(file));
    }

    fn block(&self, file: &FileVersion, start: u64, fetch: Fetch) -> Result<Arc<Vec<u8>>> {
        let block = lock(&self.index).find_or_add(file, start, self.limits.max_age);
        let mut contents = lock(&block);
        if let Some(bytes) = &*contents {
            return Ok(bytes.clone());
        }
        let expected = (file.size - start).min(self.limits.block_size as u64) as usize;
        let mut bytes = vec![0; expected];
        let fetched = fetch(start, &mut bytes);

        let mut index = lock(&self.index);
        let count = fetched.inspect_err(|_| index.remove(file, start))?;
        if count < expected && index.has_bytes_after(file, start) {
            index.remove_file(file);
            return Err(error!(
                FailedPrecondition,
                "{} ends at byte {}, but later bytes were read before; it changed while open",
                file.name,
                start + count as u64
            ));
        }
        bytes.truncate(count);
        index.record(file, start, &block, count);
        index.shrink_to(self.limits.max_bytes);
        Ok(contents.insert(Arc::new(bytes)).clone())
    }
}

impl Index {
    fn slot(&mut self, file: &FileVersion, start: u64) -> Option<&mut Slot> {
        self.files.get_mut(file)?.get_mut(&start)
    }

    fn find_or_add(&mut self, file: &FileVersion, start: u64, max_age: Duration) -> Arc<Block> {
        let fetched = self.slot(file, start).and_then(|slot| slot.fetched);
        if fetched.is_some_and(|(time, _)| time.elapsed() >= max_age) {
            // Old and new blocks of one file might not agree.
            self.remove_file(file);
        }
        self.uses += 1;
        let slot = (self.files.entry(file.clone()).or_default().entry(start))
            .or_insert_with(|| Slot { block: Arc::default(), last_use: 0, fetched: None });
        self.by_last_use.remove(&slot.last_use);
        self.by_last_use.insert(self.uses, (file.clone(), start));
        slot.last_use = self.uses;
        slot.block.clone()
    }

    /// A block that was dropped during its fetch stays out.
    fn record(&mut self, file: &FileVersion, start: u64, block: &Arc<Block>, size: usize) {
        if let Some(slot) = self.slot(file, start).filter(|slot| Arc::ptr_eq(&slot.block, block)) {
            slot.fetched = Some((Instant::now(), size));
            self.bytes += size.max(MIN_BLOCK_COST);
        }
    }

    fn has_bytes_after(&self, file: &FileVersion, start: u64) -> bool {
        let mut later = self.files.get(file).into_iter().flat_map(|it| it.range(start + 1..));
        later.any(|(_, slot)| slot.fetched.is_some_and(|(_, size)| size > 0))
    }

    fn shrink_to(&mut self, max_bytes: usize) {
        while self.bytes > max_bytes
            && let Some((_, (file, start))) = self.by_last_use.pop_first()
        {
            self.remove(&file, start);
        }
    }

    fn remove(&mut self, file: &FileVersion, start: u64) {
        let Some(slots) = self.files.get_mut(file) else { return };
        let removed = slots.remove(&start);
        if slots.is_empty() {
            self.files.remove(file);
        }
        removed.into_iter().for_each(|slot| self.release(&slot));
    }

    fn remove_file(&mut self, file: &FileVersion) {
        self.files.remove(file).unwrap_or_default().values().for_each(|slot| self.release(slot));
    }

    fn release(&mut self, slot: &Slot) {
        self.by_last_use.remove(&slot.last_use);
        self.bytes -= slot.fetched.map_or(0, |(_, size)| size.max(MIN_BLOCK_COST));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
