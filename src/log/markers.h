#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "log/format.h"

// What the GPU writes to show how far it got: 32 bits for each slot of the stream table, and then a
// byte for each node of the graphs that are marked, which is 1 once the node has finished.
namespace gpuguard::log {

// A stream's marker says that its work up to an ordinal has finished. A start marker says also that
// what the stream was told to wait for since then is over.
constexpr uint64_t EndMarker(uint64_t ordinal) { return 2 * ordinal; }
constexpr uint64_t StartMarker(uint64_t ordinal) { return 2 * ordinal + 1; }
constexpr uint64_t OrdinalOf(uint64_t marker) { return marker / 2; }

constexpr size_t MarkerOffset(size_t stream_slot) { return stream_slot * sizeof(uint32_t); }

// The newest marker of `stream` that has landed; nothing if it has had none, or none for very long.
std::optional<uint64_t> LandedMarker(std::span<const char> markers, const Stream& stream,
                                     size_t slot);

// A file on disk cannot be pinned, so the markers of a live process lie in one on tmpfs.
class MarkerFile {
 public:
  // Falls back to memory that ends with the process. Settles the files that dead processes left.
  MarkerFile(const Header& header, const std::string& log_path);

  std::span<char> markers() const { return markers_; }
  bool outlives_process() const { return !path_.empty(); }
  // The same pages at a new address, for one context to pin; empty if there is no room.
  std::span<char> MapAgain() const;
  // The memory stays.
  void Unlink() const;

 private:
  std::span<char> markers_;
  std::string path_;
};

// The markers of the log with this header and owner, if its file is still there.
std::shared_ptr<const char> MapMarkerFile(const Header& header, unsigned owner);
// If the process of the log at `path` is dead, moves its markers into the log, where that can be
// written to.
void SettleMarkers(const Header& header, const std::string& path);

}  // namespace gpuguard::log
