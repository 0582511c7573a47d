#include "tests/sim/model/kernel.h"

#include <cxxabi.h>
#include <fnmatch.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "tests/sim/model/breaks.h"
#include "tests/sim/model/diagnostics.h"
#include "tests/sim/model/executor.h"
#include "tests/sim/model/options.h"
#include "tests/sim/model/twins.h"

namespace gpuguard::sim {
namespace {

constexpr std::chrono::microseconds kForeignKernelTime{20};

std::string Demangle(const std::string& name) {
  // Left to itself, the demangler would read a C kernel named "f" as the type float.
  if (!name.starts_with("_Z")) return name;
  char* text = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  std::string result = text != nullptr ? text : name;
  std::free(text);
  return result;
}

bool Matches(const std::string& glob, const std::string& name, const std::string& readable) {
  const auto fits = [&](const std::string& form) {
    return fnmatch(glob.c_str(), form.c_str(), 0) == 0;
  };
  return !glob.empty() &&
         (fits(name) || fits(readable) || fits(readable.substr(0, readable.rfind('('))));
}

std::atomic<uint64_t>& RunsOf(const std::string& name) {
  static std::mutex mutex;
  static auto& runs = *new std::map<std::string, std::atomic<uint64_t>>;
  const std::lock_guard lock(mutex);
  return runs[name];
}

std::string Describe(const std::string& name, uint64_t run, const Launch& launch) {
  using std::to_string;
  return name + " run=" + to_string(run) + " device=" + to_string(launch.device) +
         " grid=" + to_string(launch.grid.x) + "," + to_string(launch.grid.y) + "," +
         to_string(launch.grid.z);
}

void WipePins(int device) {
  for (const Block& block : BlocksOf(device)) {
    if (block.kind != MemoryKind::kRegistered) continue;
    std::memset(reinterpret_cast<void*>(block.base), 0, block.size);
  }
}

}  // namespace

Kernel::Kernel(std::string name, std::vector<Parameter> layout)
    : name_(std::move(name)), runs_(&RunsOf(name_)), parameters_(std::move(layout)) {
  const std::string readable = Demangle(name_);
  matches_fault_ = Matches(GetOptions().fault, name_, readable);
  matches_hang_ = Matches(GetOptions().hang, name_, readable);
  // Compilers mangle static kernels and anonymous namespaces in ways of their own.
  for (const Twin* twin : LoadTwins(name_)) {
    for (const TwinEntry* entry = twin->table->entries; entry->name != nullptr; ++entry) {
      if (Demangle(entry->name) != readable) continue;
      twin_ = twin;
      entry_ = entry;
      parameters_.clear();
      for (const TwinParameter* type = entry->parameters; type->size != 0; ++type) {
        const size_t offset = (argument_bytes() + type->alignment - 1) & -type->alignment;
        parameters_.push_back({offset, type->size});
      }
      return;
    }
  }
}

size_t Kernel::argument_bytes() const {
  return parameters_.empty() ? 0 : parameters_.back().offset + parameters_.back().size;
}

std::vector<std::byte> Kernel::Pack(void* const* arguments) const {
  std::vector<std::byte> packed(argument_bytes());
  for (const Parameter& parameter : parameters_) {
    std::memcpy(&packed[parameter.offset], *arguments++, parameter.size);
  }
  return packed;
}

Outcome Kernel::Run(const Launch& launch, const std::atomic<bool>& stop) const {
  const uint64_t run = ++*runs_;
  Outcome outcome;
  if (matches_fault_ || FaultsBySize(launch.grid.x)) {
    outcome = {.fault = Fault::kIllegalAddress, .requested = true};
  } else if (matches_hang_) {
    while (!stop) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  } else if (has_twin()) {
    outcome = Execute(*twin_, *entry_, parameters_, launch, stop);
  } else if (!GetOptions().instant && !GetOptions().pace) {
    std::this_thread::sleep_for(kForeignKernelTime);
  }
  if (outcome.fault != Fault::kNone) TellTruth(Describe(name_, run, launch).c_str());
  if (outcome.fault != Fault::kNone && Broken(Break::kWipedPins)) WipePins(launch.device);
  return Broken(Break::kSilentFaults) ? Outcome{} : outcome;
}

}  // namespace gpuguard::sim
