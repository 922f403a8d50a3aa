// NVRTC, which here compiles a kernel for the host, with g++, into a shared object.

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "emulator.h"

namespace fs = std::filesystem;

struct _nvrtcProgram {
  std::string source, log, image;
};

namespace {

constexpr int ARCHITECTURES[] = {75, 80, 86, 90};

// Each access to memory calls blocks.cc, and so does each misaligned one, overflow or wild index.
const char* const COMPILE =
    "g++ -std=c++17 -Og -fPIC -fno-exceptions -fno-strict-aliasing -pipe -shared -nostdlib "
    "-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 "
    "--param asan-stack=0 --param asan-globals=0 "
    "-fsanitize=alignment,bounds-strict,signed-integer-overflow,integer-divide-by-zero "
    "-fno-sanitize-recover=undefined,bounds-strict "
    "-include '" EMULATOR_FOLDER "/dialect.h' -x c++ kernel.cu -x none '" EMULATOR_FOLDER
    "/libcuda.so.1' -o kernel.so 2>log";

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Machine code exists only for the listed architectures, but PTX serves any later one.
bool is_valid(const std::string& option) {
  for (int architecture : ARCHITECTURES) {
    for (const char* form : {"--gpu-architecture=sm_", "--gpu-architecture=compute_"}) {
      if (option == form + std::to_string(architecture)) return true;
    }
  }
  return option == "--std=c++17" || option == "--generate-line-info";
}

// Lets a test break a kernel on purpose, to show that the break is noticed.
std::string spoiled(std::string source) {
  const char *from = std::getenv("EMULATED_NVRTC_REPLACES"), *to = std::getenv("EMULATED_NVRTC_WITH");
  const size_t at = from && to ? source.rfind(from) : source.npos;
  return at == source.npos ? source : source.replace(at, std::strlen(from), to);
}

nvrtcResult size_of(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult copy(const std::string& bytes, char* to) {
  std::memcpy(to, bytes.c_str(), bytes.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

// No real NVRTC has this minor version, so none will take the emulator's objects from a cache.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 12, *minor = 999;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(ARCHITECTURES);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::memcpy(architectures, ARCHITECTURES, sizeof ARCHITECTURES);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source, "", ""};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  for (int index = 0; index < count; ++index) {
    if (!is_valid(options[index])) return NVRTC_ERROR_INVALID_OPTION;
  }
  const std::string source = spoiled(program->source);
  const size_t name = source.rfind("KERNEL(") + std::strlen("KERNEL");
  std::string folder = fs::temp_directory_path() / "emulated-nvrtc-XXXXXX";
  if (!mkdtemp(folder.data())) return NVRTC_ERROR_COMPILATION;
  std::ofstream(folder + "/kernel.cu")
      << source << "\nEMULATE" << source.substr(name, source.find(')', name) + 1 - name) << '\n';

  const int status = std::system(("cd '" + folder + "' && " + COMPILE).c_str());
  const std::string object = read(folder + "/kernel.so");
  const uint64_t size = object.size();
  program->image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + object;
  program->log = read(folder + "/log");
  fs::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return size_of(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return copy(program->image, image); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return size_of(program->image, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return copy(program->image, image); }
}
