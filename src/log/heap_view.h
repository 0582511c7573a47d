#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/frames.h"
#include "log/heap_records.h"

namespace gpuguard::log {

struct NativeFrame {
  std::optional<Module> module;  // Empty for generated code.
  uint64_t offset = 0;
};

template <class Frame>
struct Stack {
  std::vector<Frame> frames;  // Innermost first.
  bool truncated = false;
};

// Which of this machine's files the paths in a log may lead to.
enum class Reach {
  kNoFiles,
  kBinaries,  // They give names only if they are the builds that the log describes.
  kSources,   // Their lines are quoted, so this is not for a log that a stranger may have made.
};

class HeapSource {
 public:
  // The record's body; empty if there is none of that number and kind.
  virtual std::string Find(Ref ref, RecordKind kind) const = 0;

 protected:
  ~HeapSource() = default;
};

// Follows references into a heap. One that leads nowhere gives an empty answer.
class HeapView {
 public:
  HeapView() = default;
  explicit HeapView(std::shared_ptr<const HeapSource> source) : source_(std::move(source)) {}

  Reach reach() const { return reach_; }
  void set_reach(Reach reach) { reach_ = reach; }

  std::string Bytes(Ref ref, RecordKind kind = RecordKind::kText) const;
  // The same, but a question mark for what was reclaimed, or is lost to damage.
  std::string Text(Ref ref) const;
  Stack<NativeFrame> Native(Ref ref) const;
  // These two take a Site's `python`. A plain stack gives an origin with nothing else in it.
  Stack<PythonFrame> Python(Ref ref) const;
  OriginRecord Origin(Ref ref) const;
  // The newest thousand, oldest first.
  std::vector<std::string> Notices(Ref newest) const;

 private:
  template <class Record>
  std::optional<Record> At(Ref ref) const;
  template <class Record, class Frame, class Convert>
  Stack<Frame> Walk(Ref ref, Convert convert) const;

  std::shared_ptr<const HeapSource> source_;
  Reach reach_ = Reach::kSources;
};

}  // namespace gpuguard::log
