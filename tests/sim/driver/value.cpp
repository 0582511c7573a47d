#include "tests/sim/driver/value.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "tests/sim/driver/call.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/memory.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

struct Step {
  bool waits;
  size_t size;
  uintptr_t address;
  uint64_t value;
  unsigned flags;
};

Step Decode(const CUstreamBatchMemOpParams& step) {
  const auto& wait = step.waitValue;
  const auto& write = step.writeValue;
  switch (step.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return {true, 4, wait.address, wait.value, wait.flags};
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return {true, 8, wait.address, wait.value64, wait.flags};
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return {false, 4, write.address, write.value, write.flags};
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return {false, 8, write.address, write.value64, write.flags};
    default:
      Fail("stream memory operation %d is not implemented", step.operation);
  }
}

template <class Word>
bool Satisfied(Word seen, Word wanted, unsigned flags) {
  switch (flags & ~CU_STREAM_WAIT_VALUE_FLUSH) {
    case CU_STREAM_WAIT_VALUE_EQ:
      return seen == wanted;
    case CU_STREAM_WAIT_VALUE_AND:
      return (seen & wanted) != 0;
    case CU_STREAM_WAIT_VALUE_NOR:
      return static_cast<Word>(~(seen | wanted)) != 0;
    default:
      return static_cast<std::make_signed_t<Word>>(seen - wanted) >= 0;
  }
}

template <class Word>
int Run(const Step& step, int device, const Engine& engine) {
  const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(step.address));
  while (!engine.halted) {
    if (!Reachable(device, step.address).Holds(step.address, step.size)) {
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (Broken(Break::kSlowWrites)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (!step.waits && !Broken(Break::kLostWrites)) word = step.value;
    if (!step.waits || Satisfied<Word>(word, step.value, step.flags)) break;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return 0;
}

}  // namespace

Operation ValueOperation(std::span<const CUstreamBatchMemOpParams> steps, int device) {
  std::vector<Step> decoded;
  for (const CUstreamBatchMemOpParams& raw : steps) {
    const Step& step = decoded.emplace_back(Decode(raw));
    Require(step.waits || !GetOptions().no_stream_writes, CUDA_ERROR_NOT_SUPPORTED);
    const auto block = FindBlock(step.address);
    Require(block && block->kind != MemoryKind::kManaged && step.address % step.size == 0);
  }
  const bool only_writes = std::ranges::none_of(decoded, &Step::waits);
  const auto work = [decoded = std::move(decoded), device](const Engine& engine) {
    for (const Step& step : decoded) {
      const auto run = step.size == 4 ? Run<uint32_t> : Run<uint64_t>;
      if (const int error = run(step, device, engine); error != 0) return error;
    }
    return 0;
  };
  return {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .work = work, .only_writes = only_writes};
}

}  // namespace gpuguard::sim
