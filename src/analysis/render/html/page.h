#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/job.h"
#include "analysis/render/html/process.h"

namespace gpuguard::render::html {

// The report as one page, which has no script and loads nothing.
class Page {
 public:
  // `jobs` are oldest first; there is at least one.
  Page(std::vector<diagnose::Job> jobs, const std::optional<log::Identity>& first_failure);

  // The few logs that are shown in full. Give each to Add, in this order.
  const std::vector<std::string>& wanted() const { return wanted_; }
  void Add(const log::Snapshot& log, SiteNamer& namer);
  std::string Finish(bool some_logs_unread) const;

 private:
  bool ProcessLeads() const;
  Html Runs() const;
  Html Others() const;

  std::vector<diagnose::Job> jobs_;  // The one that leads comes first.
  std::vector<std::string> wanted_;
  std::vector<Process> processes_;
};

}  // namespace gpuguard::render::html
