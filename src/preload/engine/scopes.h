#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/selector.h"

namespace gpuguard::preload {

class LivePolicy;
struct Session;

// The labels and the blocks of sync or markers that the program has open. They can begin before
// the first GPU call, and so before there is a log. Each has a number, by which any thread can end
// it, in any order; 0 stands for one that was refused. Thread-safe.
class Scopes {
 public:
  enum class Mode { kSync, kMarkers };

  // Passes on all that is open, and every later change.
  void Attach(Session& session, LivePolicy& live);

  uint64_t BeginLabel(uint32_t thread, std::string_view text);
  // Replaces the step within the thread's innermost label, and ends with that.
  void SetStep(uint32_t thread, std::string_view text);
  uint64_t BeginBlock(Mode mode, std::string_view selector);
  void End(uint64_t scope);
  void EndThread(uint32_t thread);

 private:
  struct Level {
    uint64_t scope = 0;  // 0 for the outermost, which has only a step.
    std::string label;
    std::string step;
  };
  struct Block {
    Mode mode;
    Selector selector;
  };

  std::vector<Level>& LevelsOf(uint32_t thread);
  void PassOnLabel(uint32_t thread);
  void PassOnBlocks();
  void Warn(const std::string& text);

  std::mutex mutex_;  // Taken before the live policy's and the session's.
  Session* session_ = nullptr;
  LivePolicy* live_ = nullptr;
  std::map<uint32_t, std::vector<Level>> levels_;
  std::map<uint64_t, uint32_t> label_threads_;
  std::map<uint64_t, Block> blocks_;
  std::vector<std::string> warnings_;
};

}  // namespace gpuguard::preload
