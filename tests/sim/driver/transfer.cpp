#include "tests/sim/driver/transfer.h"

#include <cstring>

#include "tests/sim/driver/array.h"
#include "tests/sim/driver/capture.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/memory.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

enum class Place { kPageable, kPinned, kDevice };

// Mappings of virtual memory can adjoin; other blocks stand alone.
bool IsAllocated(uintptr_t address, size_t size) {
  for (auto block = FindBlock(address); block; block = FindBlock(address)) {
    if (block->Holds(address, size)) return true;
    if (block->kind != MemoryKind::kMapped) break;
    size -= block->base + block->size - address;
    address = block->base + block->size;
  }
  return false;
}

bool Faults(const std::string& kind, size_t bytes) {
  if (!FaultsBySize(bytes)) return false;
  TellTruth((kind + " bytes=" + std::to_string(bytes)).c_str());
  return true;
}

size_t Span(const Region& region, const Copy& copy) {
  return (copy.depth - 1) * region.slice + (copy.height - 1) * region.pitch + copy.width;
}

Place Locate(const Region& region, const Copy& copy) {
  Require(region.address != 0 && (copy.height == 1 || region.pitch >= copy.width));
  const auto block = FindBlock(region.address);
  if (!block && !region.needs_gpu) return Place::kPageable;
  Require(block && IsAllocated(region.address, Span(region, copy)));
  const bool managed = block->kind == MemoryKind::kManaged;
  return block->on_host() || (managed && !region.needs_gpu) ? Place::kPinned : Place::kDevice;
}

void Move(const Copy& copy) {
  for (size_t z = 0; z < copy.depth; ++z) {
    for (size_t y = 0; y < copy.height; ++y) {
      const auto row = [&](const Region& region) {
        return reinterpret_cast<char*>(region.address + z * region.slice + y * region.pitch);
      };
      std::memmove(row(copy.to), row(copy.from), copy.width);
    }
  }
}

// The caller may reuse pageable memory as soon as the call returns.
std::shared_ptr<char[]> Stage(Copy& copy) {
  std::shared_ptr<char[]> buffer(new char[copy.width * copy.height * copy.depth]);
  Copy staging = copy;
  staging.to = {reinterpret_cast<uintptr_t>(buffer.get()), false, copy.width,
                copy.width * copy.height};
  Move(staging);
  copy.from = staging.to;
  return buffer;
}

Region RegionOf(CUmemorytype type, const void* host, CUdeviceptr device, CUarray array,
                size_t pitch, size_t rows) {
  if (type == CU_MEMORYTYPE_ARRAY) return ArrayRegion(array);
  const uintptr_t address = type == CU_MEMORYTYPE_HOST ? reinterpret_cast<uintptr_t>(host) : device;
  return {address, type == CU_MEMORYTYPE_DEVICE, pitch, pitch * rows};
}

template <class Parameters>
Copy PlaneCopy(const Parameters& p, size_t to_rows, size_t from_rows) {
  Copy copy{RegionOf(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, p.dstPitch, to_rows),
            RegionOf(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, p.srcPitch, from_rows),
            p.WidthInBytes, p.Height};
  copy.to.address += p.dstY * copy.to.pitch + p.dstXInBytes;
  copy.from.address += p.srcY * copy.from.pitch + p.srcXInBytes;
  return copy;
}

// What the node of a captured copy tells of itself.
CUDA_MEMCPY3D Describe(const Copy& copy, Place to, Place from) {
  const auto type = [](Place place) {
    return place == Place::kDevice ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  };
  const auto rows = [](const Region& region) {
    return region.pitch != 0 ? region.slice / region.pitch : 0;
  };
  CUDA_MEMCPY3D node{};
  node.srcMemoryType = type(from);
  node.srcHost = reinterpret_cast<void*>(node.srcDevice = copy.from.address);
  node.srcPitch = copy.from.pitch;
  node.srcHeight = rows(copy.from);
  node.dstMemoryType = type(to);
  node.dstHost = reinterpret_cast<void*>(node.dstDevice = copy.to.address);
  node.dstPitch = copy.to.pitch;
  node.dstHeight = rows(copy.to);
  node.WidthInBytes = copy.width;
  node.Height = copy.height;
  node.Depth = copy.depth;
  return node;
}

}  // namespace

Copy CopyOf(const CUDA_MEMCPY2D& copy) { return PlaneCopy(copy, 0, 0); }

Copy CopyOf(const CUDA_MEMCPY3D& copy) {
  Copy result = PlaneCopy(copy, copy.dstHeight, copy.srcHeight);
  result.to.address += copy.dstZ * result.to.slice;
  result.from.address += copy.srcZ * result.from.slice;
  result.depth = copy.Depth;
  return result;
}

Operation CopyOperation(const Copy& copy, std::shared_ptr<char[]> buffer) {
  Require(copy.width > 0 && copy.height > 0 && copy.depth > 0);
  const Place to = Locate(copy.to, copy);
  const Place from = Locate(copy.from, copy);
  const auto work = [copy, buffer = std::move(buffer), to, from](const Engine&) -> int {
    // The memory may have been freed since, above all before a graph is launched.
    if ((to != Place::kPageable && !IsAllocated(copy.to.address, Span(copy.to, copy))) ||
        (from != Place::kPageable && !IsAllocated(copy.from.address, Span(copy.from, copy)))) {
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (Faults("copy", copy.width)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    Move(copy);
    return 0;
  };
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY,
          .work = work,
          .copy = std::make_shared<CUDA_MEMCPY3D>(Describe(copy, to, from))};
}

Operation CopyOperation(const CUDA_MEMCPY3D& copy) {
  Operation operation = CopyOperation(CopyOf(copy));
  operation.copy = std::make_shared<CUDA_MEMCPY3D>(copy);
  return operation;
}

void SubmitCopy(CUstream handle, Mode mode, Copy copy) {
  Stream& stream = UseStream(handle);
  if (copy.width == 0 || copy.height == 0 || copy.depth == 0) return;
  const Place to = Locate(copy.to, copy);
  const Place from = Locate(copy.from, copy);
  if (mode == Mode::kSync) ForbidDuringCapture(stream);

  const bool on_host = to != Place::kDevice && from != Place::kDevice;
  const bool staged = from == Place::kPageable && !on_host && !stream.capture;
  if (to == Place::kDevice && Broken(Break::kEarlyCopies)) mode = Mode::kAsync;
  if (staged && mode == Mode::kSync) Wait(stream.context, Predecessors(stream));
  const std::shared_ptr<char[]> buffer = staged ? Stage(copy) : nullptr;

  Submit(stream, CopyOperation(copy, buffer));

  const bool blocks =
      on_host || (mode == Mode::kSync && (to != Place::kDevice || from == Place::kPinned));
  if (blocks && !stream.capture) Wait(stream.context, {stream.queue.Tail()});
}

Operation SetOperation(const CUDA_MEMSET_NODE_PARAMS& set) {
  const size_t unit = set.elementSize;
  Require((unit == 1 || unit == 2 || unit == 4) && set.dst % unit == 0);
  Require(set.width > 0 && set.height > 0 && (set.height == 1 || set.pitch >= set.width * unit));
  const size_t span = (set.height - 1) * set.pitch + set.width * unit;
  Require(IsAllocated(set.dst, span));
  const auto work = [set, unit, span](const Engine&) -> int {
    if (!IsAllocated(set.dst, span) || Faults("set", span)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t y = 0; y < set.height && !Broken(Break::kLostSets); ++y) {
      const uintptr_t row = set.dst + y * set.pitch;
      if (unit == 1)
        std::memset(reinterpret_cast<void*>(row), static_cast<int>(set.value), set.width);
      if (unit == 2) std::fill_n(reinterpret_cast<uint16_t*>(row), set.width, set.value);
      if (unit == 4) std::fill_n(reinterpret_cast<uint32_t*>(row), set.width, set.value);
    }
    return 0;
  };
  const Block block = FindBlock(set.dst).value_or(Block{});
  return {.type = CU_GRAPH_NODE_TYPE_MEMSET,
          .work = work,
          .set = std::make_shared<SetCall>(SetCall{set, block.device, block.on_host()})};
}

void SubmitSet(CUstream handle, Mode mode, const CUDA_MEMSET_NODE_PARAMS& set) {
  Stream& stream = UseStream(handle);
  if (set.width == 0 || set.height == 0) return;
  if (mode == Mode::kSync) ForbidDuringCapture(stream);
  Submit(stream, SetOperation(set));
  const auto block = FindBlock(set.dst);
  if (mode == Mode::kSync && block && block->on_host()) Wait(stream.context, {stream.queue.Tail()});
}

}  // namespace gpuguard::sim
