#pragma once

#include <map>
#include <string>
#include <string_view>

#include "analysis/render/document.h"
#include "log/labels.h"
#include "log/reader.h"

// Labels, and settings that changed during the run. All text is printable.
namespace gpuguard::render {

// "step 7 > backward" in quotes, with a mark if it is inferred.
std::string LabelText(const log::EventLabel& label);
// The same after " during ", to follow a call's place; empty if it has no label.
std::string During(const log::Event& event, const log::Labels& labels);

// "sync" for GPUGUARD_SYNC.
std::string ShortSettingName(std::string_view variable);
// As it would be typed: sync='*attention*'
std::string AssignmentText(std::string_view variable, std::string_view value);

// For the top of a report: a line for each change and each open label.
Document LiveDocument(const log::Snapshot& log, const log::Labels& labels);

// The same for a job, whose processes are not all shown: how many were given each newest change.
class JobChanges {
 public:
  void Add(const log::Snapshot& log);
  Document Summary() const;

 private:
  struct Tally {
    uint64_t given = 0;
    uint64_t not_taken = 0;
  };

  uint64_t processes_ = 0;
  std::map<std::string, Tally> tallies_;
};

}  // namespace gpuguard::render
