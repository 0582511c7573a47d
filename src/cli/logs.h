#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/visit_log.h"
#include "diagnose/runs.h"
#include "log/identity.h"
#include "log/reader.h"

namespace gpuguard::cli {

// On stderr. Logs itself tells of damage.
void PrintNotes(const log::Snapshot& log, const std::vector<std::string>& notes);

// The log files that a command was asked for, oldest first.
class Logs {
 public:
  enum class Default { kNewestRun, kEveryRun };

  // Files stand for themselves, and folders for all the logs in them and in their subfolders.
  // Nothing stands for the log folder.
  explicit Logs(const std::vector<std::string>& paths, Default choice = Default::kNewestRun);
  // Only the run with this number, where 1 is the newest. 0 chooses none.
  Logs(const std::vector<std::string>& paths, uint64_t run);

  // One that cannot be read is named on stderr and skipped.
  template <class Visit>
  void Read(const std::string& file, Visit visit) {
    try {
      VisitLog(file, std::ref(visit));
    } catch (const log::ReadError& error) {
      Complain(file, error.what());
    }
  }

  // One log is in memory at a time.
  template <class Visit>
  void ForEach(Visit visit) {
    for (const std::string& file : files_) Read(file, std::ref(visit));
  }

  const std::vector<std::string>& files() const { return files_; }
  // One for each file.
  const std::vector<log::Identity>& identities() const { return identities_; }
  const std::vector<diagnose::Run>& runs() const { return runs_; }
  size_t size() const { return files_.size(); }
  bool from_folders() const { return from_folders_; }
  bool had_errors() const { return had_errors_; }

 private:
  void Complain(const std::string& path, std::string_view problem);
  void AddFolder(const std::string& folder, int depth, std::vector<std::string>& files);
  std::vector<std::string> Find(const std::vector<std::string>& paths, Default choice);
  void Hold(std::vector<log::Identity> logs);
  void Narrow(const diagnose::Run& run);

  std::vector<std::string> files_;
  std::vector<log::Identity> identities_;
  std::vector<diagnose::Run> runs_;
  std::set<std::pair<std::string, std::string>> complaints_;
  bool from_folders_ = false;
  bool had_errors_ = false;
};

}  // namespace gpuguard::cli
