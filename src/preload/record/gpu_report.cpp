#include "preload/record/gpu_report.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <span>

#include "base/text.h"

namespace gpuguard::preload {
namespace {

// A value that only its first writer sets, and that can be read once that writer has finished.
template <class Value>
class Once {
 public:
  bool Set(const Value& value) {
    if (taken_.exchange(true)) return false;
    value_ = value;
    ready_ = true;
    return true;
  }
  const Value* Get() const { return ready_ ? &value_ : nullptr; }

 private:
  std::atomic<bool> taken_ = false;
  std::atomic<bool> ready_ = false;
  Value value_{};
};

// The driver may print a line in pieces.
class AssertLine {
 public:
  // `print` fills the room that it is given, and returns how much it had to say.
  template <class Print>
  void Add(Print print) {
    if (found_ || busy_.exchange(true)) return;
    if (!found_) {
      const std::span<char> room = std::span(text_).subspan(size_);
      size_ += std::min(print(room), room.size() - 1);
      TakeLines();
    }
    busy_ = false;
  }
  std::string_view Get() const { return found_ ? std::string_view(text_.data(), size_) : ""; }

 private:
  void TakeLines() {
    std::string_view rest(text_.data(), size_);
    // A line that fills the buffer is cut there.
    for (bool full = size_ + 1 == text_.size(); full || Contains(rest, "\n"); full = false) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      if (Contains(line, ": block: [") && Contains(line, "] Assertion `")) {
        MoveToFront(line);
        found_ = true;
        return;
      }
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    }
    MoveToFront(rest);
  }
  void MoveToFront(std::string_view part) {
    std::char_traits<char>::move(text_.data(), part.data(), part.size());
    size_ = part.size();
  }

  std::atomic<bool> busy_ = false;
  std::atomic<bool> found_ = false;
  size_t size_ = 0;
  std::array<char, 8192> text_{};
};

struct FaultingPage {
  uint64_t address;
  log::Access access;
};

// One for each instruction. The last is only a sign that there were more.
constinit std::array<Once<WarpError>, 33> warp_errors;
constinit Once<FaultingPage> faulting_page;
constinit AssertLine assert_line;
constinit std::array<std::atomic<uint32_t>, 64> stack_limits{};
constinit std::atomic<std::optional<KernelCode> (*)(uint64_t)> find_kernel = nullptr;

// A kernel is named only if it holds every instruction that faulted.
void StoreWarpError(log::GpuReport& report, log::HeapWriter& heap) {
  const WarpError* first = warp_errors.front().Get();
  if (first == nullptr) return;
  report.warp_error = first->status;
  report.pc = first->pc;
  report.warp_address = first->address;
  const auto find = find_kernel.load();
  if (find == nullptr || warp_errors.back().Get() != nullptr) return;
  const std::optional<KernelCode> kernel = find(first->pc);
  const auto is_elsewhere = [&](const Once<WarpError>& other) {
    return other.Get() != nullptr && other.Get()->pc - kernel->entry >= kernel->bytes;
  };
  if (!kernel || std::ranges::any_of(warp_errors, is_elsewhere)) return;
  report.kernel = heap.AddText(kernel->name);
  report.kernel_offset = first->pc - kernel->entry;
  report.static_shared_bytes = kernel->static_shared_bytes;
}

}  // namespace

void NoteWarpError(const WarpError& error) noexcept {
  for (Once<WarpError>& slot : warp_errors) {
    const WarpError* known = slot.Get();
    if (known != nullptr ? known->pc == error.pc : slot.Set(error)) return;
  }
}

void NoteFaultingPage(uint64_t page, log::Access access) noexcept {
  faulting_page.Set({page, access});
}

bool KnowsFaultingPage() noexcept { return faulting_page.Get() != nullptr; }

void NoteDriverOutput(const char* format, va_list arguments) noexcept {
  const int saved_errno = errno;
  assert_line.Add([&](std::span<char> room) -> size_t {
    return std::max(0, std::vsnprintf(room.data(), room.size(), format, arguments));
  });
  errno = saved_errno;
}

void NoteStackLimit(int device, uint64_t bytes) noexcept {
  if (device >= 0 && device < std::ssize(stack_limits)) stack_limits[device] = bytes;
}

void SetKernelFinder(std::optional<KernelCode> (*find)(uint64_t pc)) noexcept {
  find_kernel = find;
}

void StoreGpuReport(log::Writer& writer) {
  log::Fault& fault = writer.header().fault;
  log::GpuReport& report = writer.header().gpu_report;
  if (fault.reporter.vendor != Vendor::kCuda) return;
  if (const std::string_view line = assert_line.Get(); !line.empty()) {
    report.assertion = writer.heap().AddText(line);
  }
  // The instruction and the address may be those of another client.
  if ((fault.blind & log::kMps) != 0) return;
  StoreWarpError(report, writer.heap());
  if (const int device = fault.reporter.device; device >= 0 && device < std::ssize(stack_limits)) {
    report.stack_limit = stack_limits[device];
  }
  if (const FaultingPage* page = faulting_page.Get()) {
    fault.alarm.address = page->address;
    fault.alarm.flags |= log::kHasAddress;
    report.access = page->access;
  }
}

}  // namespace gpuguard::preload
