#include "tests/sim/model/kernel_driver.h"

#include <cstdarg>
#include <cstring>
#include <mutex>
#include <vector>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim {
namespace {

constexpr uint32_t kFaultingSm = 124;

std::mutex states_mutex;

std::vector<ErrorState>& States() {
  static auto& states = *new std::vector<ErrorState>;
  return states;
}

// By offset, so that the product's structs are held against something.
class Reply {
 public:
  explicit Reply(void* bytes) : bytes_(static_cast<char*>(bytes)) {}

  template <class Value>
  void Put(size_t offset, Value value) const {
    std::memcpy(bytes_ + offset, &value, sizeof value);
  }
  uint32_t Word(size_t offset) const {
    uint32_t value = 0;
    std::memcpy(&value, bytes_ + offset, sizeof value);
    return value;
  }

 private:
  char* bytes_;
};

void ReadSmErrors(const ErrorState& state, Reply reply) {
  reply.Put(4812, uint8_t{state.page.has_value()});
  const uint32_t index = kFaultingSm - reply.Word(4820);
  if (index >= reply.Word(4)) return;
  const size_t row = 8 + index * size_t{48};
  reply.Put(row + 4, state.warp_error);
  reply.Put(row + 24, state.warp_address);
  reply.Put(row + 32, state.pc);
}

void ReadMmuFaults(const ErrorState& state, Reply reply) {
  reply.Put(0, state.page.value_or(0));
  reply.Put(12, state.access);
  reply.Put(64, uint32_t{state.page.has_value()});
}

}  // namespace

uint32_t RecordErrorState(const ErrorState& state) {
  const std::lock_guard lock(states_mutex);
  States().push_back(state);
  return States().size() - 1;
}

int KernelDriverIoctl(int /*device*/, unsigned long request, ...) {  // NOLINT(google-runtime-int)
  va_list arguments;
  va_start(arguments, request);
  const RmControl& control = *va_arg(arguments, RmControl*);
  va_end(arguments);
  const std::lock_guard lock(states_mutex);
  if (request != kRmControl || control.object >= States().size()) Fail("a bad ioctl");
  const ErrorState& state = States()[control.object];
  if (control.command == kReadSmErrors && control.size == kSmErrorsBytes) {
    ReadSmErrors(state, Reply(control.parameters));
  } else if (control.command == kReadMmuFaults && control.size == kMmuFaultsBytes) {
    ReadMmuFaults(state, Reply(control.parameters));
  } else {
    Fail("control %x with %u bytes is not implemented", control.command, control.size);
  }
  return 0;
}

}  // namespace gpuguard::sim
