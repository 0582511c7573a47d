#include "hooks/cuda/kernel_code.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>

#include "base/forks.h"
#include "base/readable.h"

namespace gpuguard::hooks {
namespace {

// The start of a CUfunction, as far as it is known.
struct FunctionRecord {
  uint64_t kind;
  uint64_t identity;  // A pointer into its module, which differs for each kernel.
  std::array<uint64_t, 5> unknown;
  uint32_t code_bytes;
  std::array<uint32_t, 9> unknown_too;
  Address memory;  // A MemoryRecord.
  uint64_t entry;
};

// The GPU memory that holds its code.
struct MemoryRecord {
  std::array<uint64_t, 12> unknown;
  uint64_t address;
  std::array<uint64_t, 14> unknown_too;
  uint64_t address_again;
  uint64_t bytes;
};

static_assert(offsetof(FunctionRecord, code_bytes) == 0x38 &&
              offsetof(FunctionRecord, entry) == 0x68);
static_assert(offsetof(MemoryRecord, address) == 0x60 && offsetof(MemoryRecord, bytes) == 0xe0);

// The handle may have been freed, and the layout is no promise; so this must not be able to fault.
template <class Record>
std::optional<Record> Peek(Address address) {
  Record record{};
  return CopyIfReadable(&record, address, sizeof record) ? std::optional(record) : std::nullopt;
}

bool IsBorneOut(const FunctionRecord& function) {
  const auto memory = Peek<MemoryRecord>(function.memory);
  return memory && memory->address == memory->address_again && memory->address <= function.entry &&
         function.entry - memory->address + function.code_bytes <= memory->bytes;
}

struct Functions {
  struct Known {
    uint64_t kind;
    uint64_t identity;
    Address module;
    int device;
    preload::KernelCode kernel;
  };

  std::mutex mutex;
  std::unordered_map<Address, Known> by_handle;
};

// Its users hold a ForkDelay.
Functions& AllFunctions() {
  static auto& functions = *new Functions;
  return functions;
}

template <class Test>
void ForgetIf(Test is_gone) {
  const ForkDelay delay;
  Functions& functions = AllFunctions();
  const std::lock_guard lock(functions.mutex);
  std::erase_if(functions.by_handle, [&](const auto& entry) { return is_gone(entry.second); });
}

}  // namespace

void NoteFunction(Address function, Address module, int device, preload::KernelCode kernel) {
  const auto record = Peek<FunctionRecord>(function);
  if (!record) return;
  const ForkDelay delay;
  Functions& functions = AllFunctions();
  const std::lock_guard lock(functions.mutex);
  functions.by_handle[function] = {record->kind, record->identity, module, device,
                                   std::move(kernel)};
}

void ForgetFunctionsOf(Address module) {
  ForgetIf([module](const auto& known) { return known.module == module || known.module == 0; });
}

void ForgetFunctionsOn(int device) {
  ForgetIf([device](const auto& known) {
    return known.device == device || std::min(known.device, device) < 0;
  });
}

std::optional<preload::KernelCode> KernelAt(uint64_t pc) {
  const ForkDelay delay;
  Functions& functions = AllFunctions();
  const std::lock_guard lock(functions.mutex);
  std::optional<preload::KernelCode> found;
  for (const auto& [handle, known] : functions.by_handle) {
    const auto record = Peek<FunctionRecord>(handle);
    if (!record || record->kind != known.kind || record->identity != known.identity ||
        pc - record->entry >= record->code_bytes || !IsBorneOut(*record)) {
      continue;
    }
    if (found && found->name != known.kernel.name) return std::nullopt;
    found = known.kernel;
    found->entry = record->entry;
    found->bytes = record->code_bytes;
  }
  return found;
}

}  // namespace gpuguard::hooks
