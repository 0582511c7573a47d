#include "hooks/describer.h"

#include <algorithm>

#include "base/text.h"
#include "hooks/cuda/gpu.h"
#include "preload/engine/engine.h"
#include "preload/record/blind_spots.h"

namespace gpuguard::hooks {
namespace {

uint64_t Volume(const Extent& extent) { return extent.width * extent.height * extent.depth; }

uint32_t Blocks(uint32_t threads, uint32_t block) {
  return block == 0 ? 0 : static_cast<uint32_t>((uint64_t{threads} + block - 1) / block);
}

}  // namespace

Describer& Describer::RunsOnHost(Address function, Address data) {
  call_.callback = function;
  call_.callback_data = data;
  return *this;
}

Describer& Describer::CallsBack(Address function, Address data) {
  call_.callback_gets_status = true;
  return RunsOnHost(function, data);
}

Describer& Describer::OnDevice(int device) {
  call_.device = device;
  return *this;
}

Describer& Describer::InContext(Address context) {
  call_.context = context;
  return Of(context);
}

Describer& Describer::CreatesContext(Address* out, NewContext kind, int device) {
  call_.new_context = kind;
  return Into(out).OnDevice(device);
}

Describer& Describer::SharesContextWith(const ContextParams* params) {
  if (params != nullptr && params->graphics != 0) preload::NoteUnseenWork(log::kGraphicsContext);
  return *this;
}

Describer& Describer::From(Address source) {
  call_.source = source;
  return *this;
}

Describer& Describer::Shares(Address block) {
  call_.shares = true;
  return Of(block);
}

Describer& Describer::TellsSize(size_t* total, size_t* free) {
  call_.out_total = total;
  call_.out_free = free;
  return *this;
}

Describer& Describer::AllocatesRows(Address* out, const size_t* pitch, size_t width, size_t rows) {
  call_.out_pitch = pitch;
  call_.rows = rows;
  return Allocates(log::Memory::kDevice, out, width * rows);
}

Describer& Describer::Allocates3D(PitchedPtr* out, Extent extent) {
  if (out == nullptr) return Allocates(log::Memory::kDevice, nullptr, Volume(extent));
  return AllocatesRows(&out->pointer, &out->pitch, extent.width, extent.height * extent.depth);
}

Describer& Describer::At(const AllocationProperties* properties) {
  if (properties == nullptr) return *this;
  const auto [type, id] = properties->location;
  call_.on_host =
      type == kLocationHost || type == kLocationHostNode || type == kLocationNearestHostNode;
  return type == kLocationDevice ? OnDevice(id) : *this;
}

Describer& Describer::LaunchesThreads(Address kernel, Dim3 threads, Dim3 block, uint64_t shared,
                                      Address stream) {
  const Dim3 grid{Blocks(threads.x, block.x), Blocks(threads.y, block.y),
                  Blocks(threads.z, block.z)};
  return Launches(kernel, grid, block, shared, stream);
}

void Describer::With(std::span<const LaunchAttribute> attributes) {
  for (const LaunchAttribute& attribute : attributes) {
    if (attribute.id == kAttributeProgrammatic) {
      int allowed = 0;
      std::memcpy(&allowed, &attribute.event, sizeof allowed);
      if (allowed != 0) call_.overlap |= log::kProgrammatic;
    } else if (attribute.id == kAttributeProgrammaticEvent ||
               attribute.id == kAttributeCompletionEvent) {
      auto* const unused = std::ranges::find(call_.side_events, Address{0});
      if (unused != call_.side_events.end()) {
        *unused = attribute.event;
      } else {
        call_.more_side_events = true;
      }
    }
  }
}

Describer& Describer::InOrder(unsigned flags) {
  if ((flags & kAnyOrderLaunch) != 0) call_.overlap |= log::kAnyOrder;
  return *this;
}

Describer& Describer::Links(const char* file) {
  if (file != nullptr && Contains(file, "cudadevrt")) {
    preload::NoteUnseenWork(log::kDynamicParallelism);
  }
  return *this;
}

Describer& Describer::SetsDump(int attribute, Address value) {
  if (attribute == kDumpOnException && *reinterpret_cast<const bool*>(value)) {
    preload::NoteUnseenWork(log::kDumpArmed);
  }
  return *this;
}

Describer& Describer::SetsLimit(int limit) {
  if (limit == kLimitStackSize) AfterStackLimitSet();
  if (limit == kLimitDeviceSyncDepth || limit == kLimitDeviceLaunches) {
    preload::NoteUnseenWork(log::kDynamicParallelism);
  }
  return *this;
}

Describer& Describer::LaunchesUnseen() {
  preload::NoteUnseenWork(log::kUnfollowedLaunch);
  preload::NoteBlindSpot(call_.api->vendor, true,
                         "the program launches kernels in a way that is not followed: a deprecated "
                         "or multi-device call, or a graphics command list");
  return *this;
}

Describer& Describer::Copies(Address to, Address from, uint64_t bytes) {
  return Of(to, bytes).From(from);
}

Describer& Describer::Copies(const Copy2DParams* params) {
  return params != nullptr ? Of(0, params->width * params->height) : *this;
}

Describer& Describer::Copies(const Copy3DParams* params) {
  // With an array, the width is in elements of a size that we do not know.
  if (params == nullptr || params->from.array != 0 || params->to.array != 0) return *this;
  return Copies(params->to.linear.pointer, params->from.linear.pointer, Volume(params->extent));
}

Describer& Describer::Copies(const DriverCopy3DParams* params) {
  return params != nullptr ? Of(0, Volume(params->extent)) : *this;
}

Describer& Describer::Heads(int direction) {
  call_.to_gpu = direction == kHostToDevice || direction == kDeviceToDevice;
  call_.from_gpu = direction == kDeviceToHost || direction == kDeviceToDevice;
  return *this;
}

Describer& Describer::Blocking(int direction) {
  call_.may_block = call_.bytes != 0 && (direction == kDeviceToHost || direction == kHostToDevice ||
                                         direction == kByPointers);
  return Heads(direction);
}

Describer& Describer::BlockingToSymbol(int direction) {
  return Blocking(direction == kByPointers ? kHostToDevice : direction);
}

Describer& Describer::Edits(GraphEdit edit, Address graph, Address node) {
  call_.edit = edit;
  call_.graph = graph;
  call_.node = node;
  return Of(graph);
}

Describer& Describer::Instantiates(Address* out, Address graph, uint64_t flags) {
  call_.for_device = (flags & kInstantiateForDevice) != 0;
  return Edits(GraphEdit::kInstantiate, 0).From(graph).Into(out);
}

Describer& Describer::Updates(Address exec, Address graph, Address* blamed) {
  call_.blamed_nodes[0] = blamed;
  return Edits(GraphEdit::kUpdate, exec).From(graph);
}

Describer& Describer::Updates(Address exec, Address graph, UpdateResult* result) {
  if (result != nullptr) call_.blamed_nodes[1] = &result->from_node;
  return Updates(exec, graph, result != nullptr ? &result->node : nullptr);
}

Describer& Describer::AllocatesInGraph(const AllocationNode* node) {
  if (node == nullptr) return *this;
  call_.node_allocates = &node->block;
  call_.bytes = node->bytes;
  return node->location.type == kLocationDevice ? OnDevice(node->location.id) : *this;
}

Describer& Describer::FreesInGraph(Address block) {
  call_.node_frees = block;
  return *this;
}

Describer& Describer::SetsPeerAccess(bool granted, int peer) {
  call_.grants = granted;
  call_.peer = peer;
  return *this;
}

Describer& Describer::CreatesStream(Address* out, unsigned flags) {
  call_.new_stream = (flags & kStreamNonBlocking) != 0 ? log::StreamType::kNonBlocking
                                                       : log::StreamType::kBlocking;
  return Into(out);
}

Describer& Describer::CreatesForeignStream(Address* out) {
  call_.new_stream = log::StreamType::kUnknown;
  return Into(out);
}

Describer& Describer::CreatesEvent(Address* out, unsigned flags) {
  call_.shared_event = (flags & kEventInterprocess) != 0;
  return Into(out);
}

Describer& Describer::Records(Address event, Address second) {
  call_.side_events = {event, second};
  return *this;
}

Describer& Describer::Named(const char* name) {
  call_.name = name;
  return *this;
}

}  // namespace gpuguard::hooks
