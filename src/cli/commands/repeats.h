#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>

#include "analysis/diagnose/findings.h"
#include "analysis/diagnose/member.h"
#include "analysis/render/document.h"
#include "log/reader.h"

namespace gpuguard::cli {

// What went wrong in a process, or in the processes of a job.
class Symptoms {
 public:
  void Add(std::span<const diagnose::Finding> findings, const log::Snapshot& log);
  // The fingerprints. Those of waits count only if there are no others: where a rank's peers are
  // when it fails varies.
  const std::set<std::string>& fingerprints() const { return own_.empty() ? waits_ : own_; }
  // Whether a fault's kernel is certain. Such a verdict is never left out for one that says less.
  bool names_kernel() const { return names_kernel_; }

 private:
  bool names_kernel_ = false;
  std::set<std::string> own_;
  std::set<std::string> waits_;
};

// Keeps a report short by leaving out the processes and jobs that ended like an earlier one.
class RepeatFilter {
 public:
  explicit RepeatFilter(bool wanted) : wanted_(wanted) {}

  // Whether to leave this one out. `name` is printable, and tells the reader which one it is.
  bool Fold(const Symptoms& symptoms, diagnose::Role outcome, bool is_job, const std::string& name);
  // Says what was left out; empty if nothing was.
  render::Document Summary() const;

 private:
  using Key = std::tuple<bool, diagnose::Role, std::set<std::string>, bool>;
  struct Kind {
    std::string first;
    uint64_t others = 0;
  };

  bool wanted_;
  std::map<Key, Kind> kinds_;
};

}  // namespace gpuguard::cli
