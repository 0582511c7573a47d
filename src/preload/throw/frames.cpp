#include "preload/throw/frames.h"

#include <unwind.h>

namespace gpuguard::unwind {
namespace {

struct Walk {
  uintptr_t caller;
  std::vector<Frame> frames;
  size_t count = 0;
};

_Unwind_Reason_Code AddFrame(_Unwind_Context* context, void* data) {
  Walk& walk = *static_cast<Walk*>(data);
  int interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  if (walk.count == 0 && address != walk.caller) return _URC_NO_REASON;
  if (address == 0 || interrupted != 0) return _URC_END_OF_STACK;
  Frame& frame = walk.frames[walk.count++];
  frame.address = address;
  frame.stack = _Unwind_GetCFA(context);
  for (size_t i = 0; i < frame.saved.size(); ++i) {
    frame.saved[i] = _Unwind_GetGR(context, kCalleeSaved[i].dwarf_number);
  }
  return walk.count < walk.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

std::vector<Frame> CaptureFrames(uintptr_t caller, size_t most) {
  Walk walk{caller, std::vector<Frame>(most)};
  _Unwind_Backtrace(AddFrame, &walk);
  walk.frames.resize(walk.count);
  return std::move(walk.frames);
}

}  // namespace gpuguard::unwind
