#include "tests/sim/hsa/runtime_kernels.h"

#include <algorithm>
#include <cstring>

#include "tests/sim/hsa/box.h"
#include "tests/sim/hsa/faults.h"
#include "tests/sim/hsa/pinning.h"
#include "tests/sim/hsa/signals.h"
#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim::hsa {
namespace {

constexpr std::string_view kPrefix = "__amd_rocclr_";

struct Call {
  const LoadedKernel& kernel;
  int device;
  const std::byte* arguments;
  const std::atomic<bool>& stop;

  // A pointer, a number, or one element of a ulong4.
  uint64_t Argument(size_t index, size_t element = 0) const {
    const Parameter& parameter = kernel.parameters.at(index);
    uint64_t value = 0;
    std::memcpy(&value, arguments + parameter.offset + element * sizeof value,
                std::min(parameter.size, sizeof value));
    return value;
  }
};

// Some kernels take one pointer for each width of element, doubling, of which only one is set.
struct Elements {
  uintptr_t address;
  size_t width;
};

Elements ChooseElements(const Call& call, size_t choices, size_t narrowest) {
  size_t index = choices - 1;
  while (index > 0 && call.Argument(index) == 0) --index;
  return {ToHostAddress(call.Argument(index)), narrowest << index};
}

bool Copy(const Call& call, size_t from_offset, size_t to_offset, size_t bytes) {
  return CopyBox({.address = call.Argument(1) + to_offset, .device = call.device},
                 {.address = call.Argument(0) + from_offset, .device = call.device}, {bytes});
}

// (from, to, from offset, to offset, count, remainder): a remainder of 8 means that the count is of
// bytes. Otherwise it is of words, and the last word has `remainder` bytes.
bool CopyBuffer5(const Call& call) {
  const uint64_t count = call.Argument(4);
  const uint64_t remainder = call.Argument(5);
  const size_t bytes = remainder == 8 || count == 0 ? count : (count - 1) * 4 + remainder;
  return Copy(call, call.Argument(2), call.Argument(3), bytes);
}

// (from, to, bytes, and how to share the work out)
bool CopyBuffer6(const Call& call) { return Copy(call, 0, 0, call.Argument(2)); }

// (from, to, from offset, to offset, count, width), all in elements.
bool CopyBufferAligned(const Call& call) {
  const size_t width = call.Argument(5) == 16 ? 16 : 4;
  return Copy(call, call.Argument(2) * width, call.Argument(3) * width, call.Argument(4) * width);
}

// (from, to, {row pitch, slice pitch, offset} of each, {width, rows, slices}), all in elements.
bool CopyRectangle(const Call& call, size_t width) {
  const auto surface = [&](size_t end) {
    return Surface{call.Argument(end) + call.Argument(2 + end, 2) * width,
                   call.Argument(2 + end, 0) * width, call.Argument(2 + end, 1) * width,
                   call.device};
  };
  return CopyBox(surface(1), surface(0),
                 {call.Argument(4, 0) * width, call.Argument(4, 1), call.Argument(4, 2)});
}

bool CopyBufferRect(const Call& call) { return CopyRectangle(call, 1); }

bool CopyBufferRectAligned(const Call& call) {
  return CopyRectangle(call, call.Argument(4, 3) == 16 ? 16 : 4);
}

bool Fill(const Call& call, uintptr_t address, size_t bytes, uintptr_t pattern,
          size_t pattern_bytes) {
  if (!CheckAccess(call.device, address, bytes)) return false;
  auto* out = reinterpret_cast<std::byte*>(address);
  size_t done = std::min(bytes, pattern_bytes);
  std::memcpy(out, reinterpret_cast<const void*>(ToHostAddress(pattern)), done);
  for (; done != 0 && done < bytes; done *= 2) {
    std::memcpy(out + done, out, std::min(done, bytes - done));
  }
  return true;
}

// (four choices of buffer, pattern, its length, offset, repeats)
bool FillBufferAligned5(const Call& call) {
  const auto [address, width] = ChooseElements(call, 4, 1);
  const size_t pattern_bytes = call.Argument(5) * width;
  return Fill(call, address + call.Argument(6) * width, call.Argument(7) * pattern_bytes,
              call.Argument(4), pattern_bytes);
}

// (buffer, pattern, its length, width of an element, end, and how to share the work out)
bool FillBufferAligned6(const Call& call) {
  return Fill(call, ToHostAddress(call.Argument(0)), call.Argument(4) - call.Argument(0),
              call.Argument(1), call.Argument(2) * call.Argument(3));
}

// (four choices of buffer, pattern, its length, offset, width, rows, pitch), all in elements.
bool FillBufferAligned2D(const Call& call) {
  const auto [address, width] = ChooseElements(call, 4, 1);
  for (uint64_t row = 0; row < call.Argument(8); ++row) {
    if (!Fill(call, address + (call.Argument(6) + row * call.Argument(9)) * width,
              call.Argument(7) * width, call.Argument(4), call.Argument(5) * width)) {
      return false;
    }
  }
  return true;
}

// (two choices of word, value)
bool StreamWrite(const Call& call) {
  const auto [address, width] = ChooseElements(call, 2, 4);
  if (!CheckAccess(call.device, address, width)) return false;
  if (width == 4) {
    std::atomic_ref(*reinterpret_cast<uint32_t*>(address)) = call.Argument(2);
  } else {
    std::atomic_ref(*reinterpret_cast<uint64_t*>(address)) = call.Argument(2);
  }
  WakeWaiters();
  return true;
}

// (two choices of word, value, one of the hipStreamWaitValue flags, mask)
bool StreamWait(const Call& call) {
  const Elements word = ChooseElements(call, 2, 4);
  if (!CheckAccess(call.device, word.address, word.width)) return false;
  const uint64_t bits = word.width == 4 ? UINT32_MAX : UINT64_MAX;
  const uint64_t value = call.Argument(2) & bits;
  const uint64_t mask = call.Argument(4) & bits;
  WaitUntil([&] {
    const uint64_t seen = word.width == 4
                              ? std::atomic_ref(*reinterpret_cast<uint32_t*>(word.address)).load()
                              : std::atomic_ref(*reinterpret_cast<uint64_t*>(word.address)).load();
    const bool by_flag[] = {(seen & mask) >= value, (seen & mask) == value,
                            (seen & mask & value) != 0, (~(seen | value) & mask) != 0};
    return call.stop || call.Argument(3) >= std::size(by_flag) || by_flag[call.Argument(3)];
  });
  return true;
}

// The number of parameters tells the forms of HIP 5 and HIP 6 apart.
constexpr struct {
  std::string_view name;
  size_t parameters;
  bool (*run)(const Call&);
} kRuntimeKernels[] = {
    {"copyBuffer", 6, CopyBuffer5},
    {"copyBuffer", 7, CopyBuffer6},
    {"copyBufferAligned", 6, CopyBufferAligned},
    {"copyBufferRect", 5, CopyBufferRect},
    {"copyBufferRectAligned", 5, CopyBufferRectAligned},
    {"fillBufferAligned", 8, FillBufferAligned5},
    {"fillBufferAligned", 6, FillBufferAligned6},
    {"fillBufferAligned2D", 10, FillBufferAligned2D},
    {"streamOpsWrite", 4, StreamWrite},
    {"streamOpsWrite", 3, StreamWrite},
    {"streamOpsWait", 5, StreamWait},
    // Twins have no device heap to prepare.
    {"initHeap", 4, [](const Call&) { return true; }},
};

}  // namespace

bool IsRuntimeKernel(std::string_view name) { return name.starts_with(kPrefix); }

bool RunRuntimeKernel(const LoadedKernel& kernel, int device, const std::byte* arguments,
                      const std::atomic<bool>& stop) {
  const std::string_view name = std::string_view(kernel.name).substr(kPrefix.size());
  for (const auto& known : kRuntimeKernels) {
    if (known.name == name && known.parameters == kernel.parameters.size()) {
      return known.run({kernel, device, arguments, stop});
    }
  }
  Fail("%s with %zu parameters is not implemented", kernel.name.c_str(), kernel.parameters.size());
}

}  // namespace gpuguard::sim::hsa
