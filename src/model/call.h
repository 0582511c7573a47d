#pragma once

#include <array>
#include <cstdint>

#include "log/format.h"

namespace gpuguard {

namespace preload {
class Gpu;
}

// Any pointer or handle of a vendor's. The engine never follows one.
using Address = uintptr_t;

// Both vendors spell the default streams so; 0 is one or the other, depending on the function.
inline constexpr Address kLegacyStream = 1;
inline constexpr Address kPerThreadStream = 2;
// In a launch's `extra`.
inline constexpr Address kBufferPointerKey = 1;
inline constexpr Address kBufferSizeKey = 2;

enum class Layer : uint8_t { kRuntime, kDriver };

struct Context {
  Address handle = 0;  // 0 if the thread has none yet.
  int device = -1;
};

// One hooked function. It holds no pointer, which the loader would relocate in every process.
struct Api {
  Op op;
  Vendor vendor;
  Layer layer;
  bool per_thread;  // Stream 0 is the calling thread's own.
  char name[100];
};

// What the handle stands for that a call gives out.
enum class NewContext : uint8_t {
  kNone,
  kSeparate,  // A context beside the device's primary one.
  kGreen,     // A part of the primary one.
  kAlias,     // The call's `context`, or without one the primary one of its `device`.
};

// What a call does to a graph. `address` is the kernel of a kernel node, `source` the graph that is
// read, and `out` the new node, graph or executable graph.
enum class GraphEdit : uint8_t {
  kNone,
  kSetNode,  // Makes or changes `node`, in `graph`.
  kClone,
  kDestroy,
  kInstantiate,
  kUpdate,  // This and the rest are of the executable graph in `graph`.
  kSetExecNode,
  kDestroyExec,
};

// One call, in terms that fit every vendor. It is plain data: the host's exceptions cross the
// frame that holds it, so that frame can have no cleanup.
struct Call {
  const Api* api = nullptr;
  preload::Gpu* gpu = nullptr;
  void* real = nullptr;
  int (*get_last_error)() = nullptr;  // Of a static runtime, which exports nothing.
  uintptr_t caller = 0;               // The return address.
  uintptr_t frame = 0;                // The hook's place on the stack.
  uintptr_t base = 0;                 // Its caller's stack pointer.
  bool beneath_runtime = false;

  bool has_stream = false;
  bool has_kernel = false;  // It is `address`.
  bool to_gpu = false;      // What a copy's direction says of its two sides.
  bool from_gpu = false;
  bool shares = false;     // It lets other processes open the block at `address`.
  bool resizable = false;  // An allocation that the hook can make with another size.
  bool may_block = false;  // A copy that is not asynchronous by name or direction.
  log::Memory memory = log::Memory::kNone;
  log::StreamType new_stream = log::StreamType::kNone;
  uint16_t overlap = 0;  // The log::EventFlag that lets a launch start early.
  int device = -1;       // If the arguments name one.
  Address stream = 0;
  Address address = 0;
  Address source = 0;
  uint64_t bytes = 0;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  const char* name = nullptr;
  // A kernel's arguments: a pointer to each, or the vendor's list that leads to one buffer.
  Address arguments = 0;
  Address extra = 0;
  // What it has the host run, in the stream's order.
  Address callback = 0;
  Address callback_data = 0;
  bool callback_gets_status = false;

  GraphEdit edit = GraphEdit::kNone;
  Address graph = 0;
  Address node = 0;
  std::array<Address*, 2> blamed_nodes{};   // Where a failed update names the nodes at fault.
  const Address* node_allocates = nullptr;  // For a new node of `graph`; read after success.
  Address node_frees = 0;
  bool on_host = false;  // Physical memory that is the host's.
  int peer = -1;         // Or else `address` is its context.
  bool grants = false;
  bool shared_event = false;      // Other processes may record the new event.
  bool for_device = false;        // Kernels may launch the new executable graph.
  bool more_side_events = false;  // Than `side_events` has room for.
  NewContext new_context = NewContext::kNone;
  Address context = 0;  // If the arguments name one, in place of the current one.
  // Events that it records, or has a graph record, on the side.
  std::array<Address, 2> side_events{};

  // Read only after the call has succeeded.
  Address* out = nullptr;
  const size_t* out_pitch = nullptr;
  uint64_t rows = 0;
  size_t* out_free = nullptr;  // Of the device's memory.
  size_t* out_total = nullptr;
};

// Never 0: the default stream is spelled out.
inline Address StreamOf(const Call& call) {
  return call.stream != 0 ? call.stream : call.api->per_thread ? kPerThreadStream : kLegacyStream;
}

}  // namespace gpuguard
