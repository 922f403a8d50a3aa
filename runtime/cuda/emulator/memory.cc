// Device memory. Addresses are never used twice, and each allocation has a gap after it, so that
// an access that is out of bounds or comes too late always finds nothing.

#include <sys/mman.h>

#include <cstring>
#include <map>

#include "emulator.h"

namespace emulator {
namespace {

constexpr size_t SPACE = size_t{1} << 38, PAGE = size_t{1} << 16;

void* reserve(size_t bytes, int access) {
  void* start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) std::abort();
  return start;
}

// The allocation that a page belongs to.
struct Owner {
  uintptr_t start, end;
  int device;
};

const uintptr_t base = (uintptr_t(reserve(SPACE + PAGE, PROT_NONE)) + PAGE - 1) / PAGE * PAGE;
Owner* const owners = static_cast<Owner*>(reserve(SPACE / PAGE * sizeof(Owner), PROT_READ | PROT_WRITE));
uintptr_t next = base + PAGE;
std::map<int, size_t> used;

Owner& owner(uintptr_t address) { return owners[(address - base) / PAGE]; }

}  // namespace

size_t total_bytes() { return size_t(setting("EMULATED_GPU_MEGABYTES", 512)) << 20; }
size_t free_bytes(int device) { return total_bytes() - used[device]; }
bool is_device_address(uintptr_t address) { return address - base < SPACE; }

bool is_allocated(uintptr_t address, size_t bytes, int device) {
  if (!is_device_address(address)) return false;
  const Owner& found = owner(address);
  return found.device == device && address >= found.start && address + bytes <= found.end;
}

CUresult allocate(CUdeviceptr* address, size_t bytes, int device) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > free_bytes(device) || !is_device_address(next + bytes + 2 * PAGE)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  // The driver promises 256 bytes of alignment, and no more.
  const Owner created = {next + 256, next + 256 + bytes, device};
  mprotect(reinterpret_cast<void*>(next), created.end - next, PROT_READ | PROT_WRITE);
  // What was never written reads as NaN. Filling all of a large pool would take too long.
  std::memset(reinterpret_cast<void*>(created.start), 0xff, std::min(bytes, size_t{8} << 20));
  for (; next < created.end; next += PAGE) owner(next) = created;
  next += PAGE;
  used[device] += bytes;
  *address = created.start;
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
  if (!is_device_address(address) || owner(address).start != address) {
    complain("cuMemFree got an address that is not an allocation's");
    return CUDA_ERROR_INVALID_VALUE;
  }
  const Owner gone = owner(address);
  const uintptr_t first = address / PAGE * PAGE;
  for (uintptr_t page = first; page < gone.end; page += PAGE) owner(page) = {};
  mmap(reinterpret_cast<void*>(first), gone.end - first, PROT_NONE,
       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  used[gone.device] -= gone.end - gone.start;
  return CUDA_SUCCESS;
}

}  // namespace emulator
