#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tests/sim/twin/abi.h"

namespace gpuguard::sim {

struct Outcome {
  Fault fault = Fault::kNone;
  uintptr_t address = 0;   // Of the bad access.
  bool requested = false;  // By --fault, rather than by what the kernel did.
  bool was_read = false;
  std::string message = {};  // Of a failed assert.
};

struct Launch {
  int device = 0;
  Extent grid;  // In blocks.
  Extent block;
  std::vector<std::byte> arguments;  // Laid out as Kernel::parameters() says.
};

struct Parameter {
  size_t offset = 0;
  size_t size = 0;
};

struct Twin;

// One of ours, which runs as its twin, or a foreign one, which does nothing.
class Kernel {
 public:
  // Takes the mangled name. May load twins, so call it with no lock held. A twin brings a layout of
  // its own.
  explicit Kernel(std::string name, std::vector<Parameter> layout = {});

  const std::string& name() const { return name_; }
  bool has_twin() const { return entry_ != nullptr; }
  bool matches_fault() const { return matches_fault_; }

  std::span<const Parameter> parameters() const { return parameters_; }
  size_t argument_bytes() const;
  std::vector<std::byte> Pack(void* const* arguments) const;

  // Runs the whole grid on this thread. Gives up, with no fault, soon after `stop` is set.
  Outcome Run(const Launch& launch, const std::atomic<bool>& stop) const;

 private:
  std::string name_;
  std::atomic<uint64_t>* runs_;  // Of all kernels with this name.
  bool matches_fault_ = false;
  bool matches_hang_ = false;
  const Twin* twin_ = nullptr;
  const TwinEntry* entry_ = nullptr;
  std::vector<Parameter> parameters_;
};

}  // namespace gpuguard::sim
