// Stream capture, and the calls that it forbids. A forbidden call fails and spoils the capture.
#pragma once

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

struct Capture {
  uint64_t id = NextId();
  uint64_t thread = ThisThread();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUgraph graph = nullptr;
  bool owns_graph = true;
  std::vector<CUstream> streams;  // The origin first. Empty once the capture has ended.
  bool spoiled = false;
};

// With a null `graph`, the capture makes its own.
void BeginCapture(Stream& stream, CUstreamCaptureMode mode, CUgraph graph);
CUgraph EndCapture(Stream& stream);
void AbandonCapture(Stream& stream);
CUstreamCaptureStatus CaptureStatus(const Stream& stream);
bool IsBeingCaptured(CUgraph graph);

void CaptureOperation(Stream& stream, Operation operation);
// Makes `stream` wait for these nodes of `capture`, joining it if need be.
void JoinCapture(Stream& stream, const std::shared_ptr<Capture>& capture,
                 const std::vector<CUgraphNode>& nodes);

[[noreturn]] void Spoil(Capture& capture, CUresult code);
void CheckStreamUse(const Stream& stream);
void ForbidDuringCapture(const Stream& stream);
void ForbidDuringCapture(const Context& context);
// For the "potentially unsafe" calls, which the capture modes govern.
void CheckUnsafeCall();

}  // namespace gpuguard::sim
