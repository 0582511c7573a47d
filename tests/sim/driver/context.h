#pragma once

#include <map>
#include <set>
#include <vector>

#include "tests/sim/driver/call.h"
#include "tests/sim/model/queue.h"

// Never freed, since other threads may still have it current.
struct CUctx_st {
  static constexpr char kNoun[] = "context";

  // A green context is a part of the primary one, and fails with it.
  CUctx_st& whole() { return parent != nullptr ? *parent : *this; }

  CUctx_st* parent = nullptr;
  std::vector<CUctx_st*> greens;
  // What all its later work waits for.
  std::vector<gpuguard::sim::Point> barriers;

  int device = 0;
  bool primary = false;
  int users = 0;
  unsigned flags = 0;
  size_t stack_limit = 1024;
  uint64_t id = gpuguard::sim::NextId();
  std::shared_ptr<gpuguard::sim::Engine> engine = std::make_shared<gpuguard::sim::Engine>();
  // The engine's error, once a wait or query has shown it to the host.
  CUresult reported = CUDA_SUCCESS;

  std::set<CUstream> streams;
  CUstream legacy_stream = nullptr;
  std::map<uint64_t, CUstream> thread_streams;
  // The last work of destroyed streams, blocking ones under `true`.
  std::multimap<bool, gpuguard::sim::Point> orphans;
  // Blocks that go when the context does.
  std::set<uintptr_t> blocks;
};

namespace gpuguard::sim {

using Context = CUctx_st;

int CheckDevice(CUdevice device);
Context& Primary(CUdevice device);
Context& CurrentContext();
// Null means the current one.
Context& GetContext(CUcontext handle);

void RepeatReportedFault();
// Ends the call with the context's fault, if one has happened.
void ReportFault(Context& context);

// That of its green contexts too.
std::vector<Point> AllWork(const Context& context);
// Blocks, then reports any fault.
void Wait(Context& context, const std::vector<Point>& points);
CUresult Poll(Context& context, const std::vector<Point>& points);
void Synchronize(Context& context);

}  // namespace gpuguard::sim
