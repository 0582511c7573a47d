#include "preload/record/arguments.h"

#include <algorithm>
#include <cstring>

#include "base/late_load.h"
#include "preload/record/host_thread.h"

namespace gpuguard::preload {
namespace {

// Both vendors' lists are pairs of a key and a value, and end at any other key.
std::string_view BufferIn(const Address* list) {
  const char* data = nullptr;
  const uint32_t* size = nullptr;  // Of a size_t, or of the int that some programs give HIP.
  for (int pairs = 0; pairs < 2; ++pairs, list += 2) {
    if (list[0] == kBufferPointerKey) {
      data = reinterpret_cast<const char*>(list[1]);
    } else if (list[0] == kBufferSizeKey) {
      size = reinterpret_cast<const uint32_t*>(list[1]);
    } else {
      break;
    }
  }
  if (data == nullptr || size == nullptr) return {};
  // Older HIP never follows that pointer, and so lets a program give the size in its place.
  const auto number = reinterpret_cast<Address>(size);
  return {data, number <= UINT16_MAX ? number : *size};
}

bool Copy(const Call& call, const Layout& layout, std::string& bytes) {
  if (call.arguments == 0) {
    if (call.extra == 0) return false;
    bytes = BufferIn(reinterpret_cast<const Address*>(call.extra)).substr(0, layout.bytes);
    return !bytes.empty();
  }
  if (bytes.size() != layout.bytes) bytes.resize(layout.bytes);
  char* const buffer = bytes.data();
  const auto* argument = reinterpret_cast<const char* const*>(call.arguments);
  size_t end = 0;
  for (const log::Parameter& parameter : layout.parameters) {
    if (*argument == nullptr) return false;
    // What an earlier launch left in a gap could pass for half of a pointer.
    if (parameter.offset > end) std::memset(buffer + end, 0, parameter.offset - end);
    end = std::max<size_t>(end, parameter.offset + parameter.size);
    char* const to = buffer + parameter.offset;
    // A size that the compiler knows needs no call.
    if (parameter.size == sizeof(uint64_t)) {
      std::memcpy(to, *argument++, sizeof(uint64_t));
    } else if (parameter.size == sizeof(uint32_t)) {
      std::memcpy(to, *argument++, sizeof(uint32_t));
    } else {
      std::memcpy(to, *argument++, parameter.size);
    }
  }
  return true;
}

bool ReadArguments(const Call& call, ThreadState& thread) {
  const Layout* layout = thread.layout;
  const bool read = layout != nullptr && layout->bytes != 0 && layout->stored >= log::kFirstRef &&
                    Copy(call, *layout, thread.arguments.bytes);
  thread.arguments.layout = read ? layout->stored : log::kNone;
  if (!read) thread.arguments.bytes.clear();
  return read;
}

// A program may pass a null handle.
uint64_t KeyOf(Address handle) { return handle | uint64_t{1} << 63; }

// The cache keeps the kernel alive for the length of the call.
void Adopt(const KernelHandle& known, ThreadState& thread) {
  thread.kernel = known.kernel.get();
  thread.layout = known.layout;
  thread.event.kernel = known.name;
}

[[gnu::noinline]] void LookUp(KernelTable& table, Address handle, ThreadState& thread) {
  if (const uint64_t now = table.generation(); now != thread.kernel_generation) {
    thread.kernel_generation = now;
    thread.kernels.Clear();
  }
  Adopt(thread.kernels.Add(KeyOf(handle), table.Find(handle)), thread);
}

// Selectors need the name before the launch, where it can be had then.
[[gnu::noinline]] void AskName(Session& session, const Call& call, ThreadState& thread,
                               bool accepted) {
  const NoCancellation no_cancellation;
  const std::string name = call.gpu->KernelName(call, accepted);
  if (name.empty() && !accepted) return;
  const KernelHandle named = session.kernels.Add(call.address, name);
  Adopt(thread.kernels.Add(KeyOf(call.address), {named.kernel, named.name}), thread);
}

}  // namespace

[[gnu::flatten]] void RecallKernel(Session& session, const Call& call, ThreadState& thread) {
  if (!call.has_kernel) {
    thread.kernel = nullptr;
    thread.layout = nullptr;
  } else if (const KernelHandle* known = thread.kernels.Find(KeyOf(call.address));
             known != nullptr && known->layout != nullptr &&
             session.kernels.generation() == thread.kernel_generation) {
    Adopt(*known, thread);
  } else {
    LookUp(session.kernels, call.address, thread);
    if (thread.kernel == nullptr && late_library != nullptr) AskName(session, call, thread, false);
  }
  ReadArguments(call, thread);
}

bool LearnKernel(Session& session, const Call& call, ThreadState& thread, bool accepted) {
  if (!call.has_kernel || thread.layout != nullptr) return false;
  if (thread.kernel == nullptr) {
    if (!accepted) return false;
    AskName(session, call, thread, true);
  }
  auto parameters = call.gpu->Parameters(call, thread.kernel->mangled, accepted);
  if (!parameters && !accepted) return false;
  thread.layout = session.kernels.SetLayout(
      call.address, std::move(parameters).value_or(std::vector<log::Parameter>()));
  // They may be the node's own old arguments, which the call has just freed.
  if (accepted && call.edit == GraphEdit::kSetNode && call.out == nullptr) return false;
  return ReadArguments(call, thread);
}

}  // namespace gpuguard::preload
