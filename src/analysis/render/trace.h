#pragma once

#include <functional>
#include <set>
#include <span>
#include <string_view>

#include "analysis/render/json.h"
#include "log/reader.h"

namespace gpuguard::render {

// Writes logs as one trace in Chrome's JSON format, piece by piece.
class TraceWriter {
 public:
  // Times count from `origin_ns`: viewers read them as doubles, which cannot hold a date precisely.
  TraceWriter(std::function<void(std::string_view)> write, uint64_t origin_ns)
      : write_(std::move(write)), origin_ns_(origin_ns) {}

  // `events` are those of the log that are wanted, oldest first.
  void Add(const log::Snapshot& log, std::span<const log::Event> events, SiteNamer& namer);
  // Writes nothing and gives false if no log was added.
  bool Finish();

 private:
  class Process;

  void Emit(const Json& event);

  std::function<void(std::string_view)> write_;
  uint64_t origin_ns_;
  std::set<int64_t> pids_;
  // Numbers for tracks that are no threads, and for pids that two hosts share. Linux's end at 2^22.
  int64_t spare_id_ = int64_t{1} << 23;
  uint64_t flows_ = 0;
  bool begun_ = false;
};

}  // namespace gpuguard::render
