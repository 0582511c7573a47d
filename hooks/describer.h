#pragma once

#include <cstring>
#include <span>

#include "hooks/abi.h"
#include "hooks/array_size.h"
#include "model/call.h"

namespace gpuguard::hooks {

// The words in which a row of a table says what its arguments mean. A null struct is left for the
// vendor to refuse.
class Describer {
 public:
  explicit Describer(Call& call) : call_(call) {}

  Describer& On(Address stream);
  // The second is given the stream's status too.
  Describer& RunsOnHost(Address function, Address data);
  Describer& CallsBack(Address function, Address data);
  Describer& OnDevice(int device);
  // The context that the call is about, in place of the current one. Before Of.
  Describer& InContext(Address context);
  Describer& CreatesContext(Address* out, NewContext kind, int device = -1);
  Describer& SharesContextWith(const ContextParams* params);
  // The block, event, graph or module that the call is about.
  Describer& Of(Address address, uint64_t bytes = 0);
  Describer& From(Address source);
  // Where the call puts the new pointer or handle.
  Describer& Into(Address* out);

  Describer& Allocates(log::Memory memory, Address* out, uint64_t bytes = 0);
  Describer& AllocatesRows(Address* out, const size_t* pitch, size_t width, size_t rows);
  Describer& Allocates3D(PitchedPtr* out, Extent extent);
  Describer& At(const AllocationProperties* properties);
  Describer& Holds(log::Memory memory);
  Describer& Shares(Address block);
  Describer& TellsSize(size_t* total, size_t* free = nullptr);
  template <class Properties>
  Describer& TellsSizeIn(Properties* properties) {
    return properties != nullptr ? TellsSize(&properties->total) : *this;
  }

  Describer& Launches(Address kernel, Dim3 grid, Dim3 block, uint64_t shared, Address stream);
  // For HIP's launches that count threads where the others count blocks.
  Describer& LaunchesThreads(Address kernel, Dim3 threads, Dim3 block, uint64_t shared,
                             Address stream);
  template <class Config>
  Describer& Launches(Address kernel, const Config* config) {
    if (config == nullptr) return Of(kernel);
    if (config->attribute_count != 0 && config->attributes != nullptr) {
      With({config->attributes, config->attribute_count});
    }
    return Launches(kernel, config->grid, config->block, config->shared, config->stream);
  }
  // With the flags of HIP's extended launches.
  Describer& InOrder(unsigned flags);
  Describer& Passes(Address arguments, Address extra = 0);
  // For a launch whose streams are not followed.
  Describer& LaunchesUnseen();
  // These two look for signs that kernels launch kernels.
  Describer& Links(const char* file);
  Describer& SetsLimit(int limit);
  Describer& SetsDump(int attribute, Address value);

  Describer& Copies(Address to, Address from, uint64_t bytes);
  Describer& Copies(const Copy2DParams* params);
  Describer& Copies(const Copy3DParams* params);
  Describer& Copies(const DriverCopy3DParams* params);
  Describer& Heads(int direction);
  // For a copy that is not asynchronous by name; after Copies. The pointers have the last word.
  Describer& Blocking(int direction);
  // A symbol's address is one in the host, so the pointer does not tell where such a copy goes.
  Describer& BlockingToSymbol(int direction);

  // `graph` is the one that changes, or 0.
  Describer& Edits(GraphEdit edit, Address graph, Address node = 0);
  Describer& Instantiates(Address* out, Address graph, uint64_t flags = 0);
  template <class Params>
  Describer& InstantiatesWith(Address* out, Address graph, const Params* params) {
    return Instantiates(out, graph, params != nullptr ? params->flags : 0);
  }
  Describer& Updates(Address exec, Address graph, Address* blamed);
  Describer& Updates(Address exec, Address graph, UpdateResult* result);
  template <class KernelNode>
  Describer& Runs(const KernelNode* node) {
    if (node == nullptr) return *this;
    Address kernel = node->kernel;
    if constexpr (requires { node->function; }) {
      if (node->function != 0) kernel = node->function;
    }
    return Kernel(kernel, node->grid, node->block, node->shared)
        .Passes(node->arguments, node->extra);
  }
  template <class AnyNode>
  Describer& Does(const AnyNode* node) {
    if (node != nullptr && node->type == kChildNode) {
      std::memcpy(&call_.source, &node->kernel, sizeof call_.source);
    }
    if (node != nullptr && node->type == kEventRecordNode) {
      std::memcpy(call_.side_events.data(), &node->kernel, sizeof(Address));
    }
    if (node != nullptr && node->type == kAllocNode) {
      return AllocatesInGraph(reinterpret_cast<const AllocationNode*>(&node->kernel));
    }
    if (node != nullptr && node->type == kFreeNode) {
      std::memcpy(&call_.node_frees, &node->kernel, sizeof call_.node_frees);
    }
    return node != nullptr && node->type == kKernelNode ? Runs(&node->kernel) : *this;
  }
  // Both come after Edits.
  Describer& AllocatesInGraph(const AllocationNode* node);
  Describer& FreesInGraph(Address block);
  // The peer is a device, or else the context that is given to Of.
  Describer& SetsPeerAccess(bool granted, int peer = -1);

  Describer& CreatesStream(Address* out, unsigned flags);
  Describer& CreatesForeignStream(Address* out);
  Describer& CreatesEvent(Address* out, unsigned flags);
  Describer& Records(Address event, Address second = 0);
  Describer& Named(const char* name);

 private:
  Describer& Kernel(Address kernel, Dim3 grid, Dim3 block, uint64_t shared);
  void With(std::span<const LaunchAttribute> attributes);

  Call& call_;
};

// Those of launches and allocations are inline, for speed.

inline Describer& Describer::On(Address stream) {
  call_.has_stream = true;
  call_.stream = stream;
  return *this;
}

inline Describer& Describer::Of(Address address, uint64_t bytes) {
  call_.address = address;
  call_.bytes = bytes;
  return *this;
}

inline Describer& Describer::Into(Address* out) {
  call_.out = out;
  return *this;
}

inline Describer& Describer::Holds(log::Memory memory) {
  call_.memory = memory;
  return *this;
}

inline Describer& Describer::Allocates(log::Memory memory, Address* out, uint64_t bytes) {
  return Of(0, bytes).Into(out).Holds(memory);
}

inline Describer& Describer::Kernel(Address kernel, Dim3 grid, Dim3 block, uint64_t shared) {
  call_.has_kernel = true;
  // Not field by field: the compiler would pair the fields across registers, by way of the stack.
  std::memcpy(call_.grid.data(), &grid, sizeof grid);
  std::memcpy(call_.block.data(), &block, sizeof block);
  return Of(kernel, shared);
}

inline Describer& Describer::Launches(Address kernel, Dim3 grid, Dim3 block, uint64_t shared,
                                      Address stream) {
  return Kernel(kernel, grid, block, shared).On(stream);
}

inline Describer& Describer::Passes(Address arguments, Address extra) {
  call_.arguments = arguments;
  call_.extra = extra;
  return *this;
}

}  // namespace gpuguard::hooks
