#include "hooks/describer.h"

#include "guard/engine.h"

namespace gpuguard::hooks {
namespace {

uint64_t Volume(const Extent& extent) { return extent.width * extent.height * extent.depth; }

uint32_t Blocks(uint32_t threads, uint32_t block) {
  return block == 0 ? 0 : static_cast<uint32_t>((uint64_t{threads} + block - 1) / block);
}

}  // namespace

Describer& Describer::OnDevice(int device) {
  call_.device = device;
  return *this;
}

Describer& Describer::InContext(Address context) {
  call_.has_context = context != 0;
  return Of(context);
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

Describer& Describer::LaunchesUnseen() {
  guard::NoteBlindSpot(call_.api->vendor, true,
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

// A copy to the host has finished when it returns. One from the host has waited for its stream, but
// may itself still be on its way; and NVIDIA lists those of up to 64 KiB as asynchronous.
Describer& Describer::Blocking(int direction) {
  if (direction == kDeviceToHost && call_.bytes != 0) call_.blocks = guard::Blocks::kEverything;
  if (direction == kHostToDevice && call_.bytes > 65536) call_.blocks = guard::Blocks::kEarlierWork;
  return Heads(direction);
}

Describer& Describer::Edits(guard::GraphEdit edit, Address graph, Address node) {
  call_.edit = edit;
  call_.graph = graph;
  call_.node = node;
  return Of(graph);
}

Describer& Describer::Instantiates(Address* out, Address graph) {
  return Edits(guard::GraphEdit::kInstantiate, 0).From(graph).Into(out);
}

Describer& Describer::Updates(Address exec, Address graph, Address* blamed) {
  call_.blamed_nodes[0] = blamed;
  return Edits(guard::GraphEdit::kUpdate, exec).From(graph);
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

Describer& Describer::Records(Address event, Address second) {
  call_.side_events = {event, second};
  return *this;
}

Describer& Describer::Named(const char* name) {
  call_.name = name;
  return *this;
}

}  // namespace gpuguard::hooks
