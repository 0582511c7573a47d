#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/symbols/symbolizer.h"
#include "log/heap_view.h"
#include "log/labels.h"
#include "log/reader.h"

namespace gpuguard::render {

struct NamedFrame {
  symbols::SourceFrame source;
  std::string module;
  uint64_t offset = 0;
  symbols::FileState state = symbols::FileState::kSame;
};

// One frame as it is shown. All text is printable.
struct SiteLine {
  std::string place;  // file:line, or module+offset.
  std::string function;
  std::string source;  // The Python line itself, if its file is as it was.
  bool inferred = false;

  std::string Text() const;
  bool operator==(const SiteLine&) const = default;
};

// As a limit on frames: every one, with none left out.
inline constexpr size_t kWholeStack = SIZE_MAX;
// For --full-stacks: from now on FramesToShow gives kWholeStack.
void ShowWholeStacks();
size_t FramesToShow(size_t usually);

// All that the naming of a site depends on, for caches.
using SiteKey = std::tuple<log::Site, bool, log::Ref>;
inline SiteKey KeyOf(log::Site site, uint16_t flags, log::Ref kernel) {
  return {site, (flags & log::kPythonInferred) != 0, kernel};
}

// Turns the stacks of one log into names, and picks the frames that a user cares about.
class SiteNamer {
 public:
  // Source files that were modified after `loaded_ns` are not quoted.
  SiteNamer(symbols::Symbolizer& symbolizer, log::HeapView heap, uint64_t loaded_ns)
      : symbolizer_(symbolizer), heap_(std::move(heap)), loaded_ns_(loaded_ns) {}
  // Knows the log's labels too. Throws ReadError.
  SiteNamer(symbols::Symbolizer& symbolizer, const log::Snapshot& log)
      : symbolizer_(symbolizer), heap_(log.heap), loaded_ns_(log.header.loaded_ns), labels_(log) {}

  const log::HeapView& heap() const { return heap_; }
  const log::Labels& labels() const { return labels_; }
  // Demangled. The short one is printable too.
  const std::string& KernelName(log::Ref kernel) const;
  const std::string& ShortKernelName(log::Ref kernel, size_t limit) const;
  const log::Stack<NamedFrame>& Native(log::Ref stack);

  // Up to `limit` of the frames that explain a call, innermost first; never none. `flags` are the
  // event's, and `kernel` is needed to recognise its host-side stub.
  std::vector<SiteLine> Lines(log::Site site, uint16_t flags, log::Ref kernel, size_t limit);
  std::vector<SiteLine> Lines(const log::Event& event, size_t limit) {
    return Lines(event.site, event.flags, event.kernel, limit);
  }

  // The one line that matters most, as text.
  std::string Place(log::Site site, uint16_t flags, log::Ref kernel = log::kNone) {
    return Lines(site, flags, kernel, 1)[0].Text();
  }
  std::string Place(const log::Event& event) { return Lines(event, 1)[0].Text(); }

  // One sentence for each binary met so far that is not the one that ran, and for sources that
  // could not be quoted.
  std::vector<std::string> StaleFiles() const;

 private:
  bool MayOpen(const std::string& binary);
  const std::vector<NamedFrame>& Name(const log::NativeFrame& frame);
  std::vector<NamedFrame> LookUp(const log::NativeFrame& frame);
  std::vector<SiteLine> PythonLines(log::Ref stack, size_t limit);
  std::vector<SiteLine> NativeLines(log::Ref stack, log::Ref kernel, bool under_python);
  std::vector<SiteLine> WholeNativeLines(log::Ref stack, bool under_python);
  std::string SourceLine(const PythonFrame& frame);

  symbols::Symbolizer& symbolizer_;
  log::HeapView heap_;
  uint64_t loaded_ns_;
  log::Labels labels_;
  // By offset, path and build id: stacks share most of their frames.
  std::map<std::tuple<uint64_t, std::string, std::string>, std::vector<NamedFrame>> frames_;
  std::map<log::Ref, log::Stack<NamedFrame>> native_;
  mutable std::map<log::Ref, std::string> kernels_;
  mutable std::map<std::pair<log::Ref, size_t>, std::string> short_kernels_;
  std::map<std::string, std::string> sources_;
  std::map<std::string, symbols::FileState> stale_;
  std::map<std::string, bool> plain_paths_;
  bool withheld_sources_ = false;
};

}  // namespace gpuguard::render
