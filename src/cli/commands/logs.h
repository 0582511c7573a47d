#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/commands/commands.h"
#include "log/identity.h"
#include "log/missed.h"
#include "log/reader.h"
#include "log/runs.h"

namespace gpuguard::cli {

// --trust: from now on, any log is read as if this user had written it, and with no limits.
void TrustAllLogs();

// On stderr. Logs itself tells of damage.
void PrintNotes(const log::Snapshot& log, const std::vector<std::string>& notes);

// The log files that a command was asked for, oldest first.
class Logs {
 public:
  enum class Default { kNewestRun, kEveryRun };

  Logs() = default;
  // Files stand for themselves, and folders for all the logs in them and in their subfolders.
  // Nothing stands for the log folder.
  explicit Logs(const std::vector<std::string>& paths, Default choice = Default::kNewestRun);
  // The same, narrowed by --run or --run-of, or by the pids among the paths.
  explicit Logs(const Options& options);

  using Visit = std::function<void(const log::Snapshot&)>;

  // Visits a log within ReadLimits, since it may be a stranger's. One that cannot be read is named
  // on stderr and skipped; one that is damaged is named after the visit.
  void Read(const std::string& file, const Visit& visit);
  // One log is in memory at a time.
  void ForEach(const Visit& visit) {
    for (const std::string& file : files_) Read(file, visit);
  }

  const std::vector<std::string>& files() const { return files_; }
  // One for each file.
  const std::vector<log::Identity>& identities() const { return identities_; }
  const std::vector<log::Run>& runs() const { return runs_; }
  size_t size() const { return files_.size(); }
  bool from_folders() const { return from_folders_; }
  bool had_errors() const { return had_errors_; }

 private:
  void Complain(const std::string& path, std::string_view problem);
  void AddFolder(const std::string& folder, int depth, std::vector<std::string>& files);
  std::vector<std::string> Find(const std::vector<std::string>& paths, Default choice);
  void Open(const std::vector<std::string>& paths, Default choice);
  void OpenByDefault(const std::vector<std::string>& paths, Default choice);
  void Hold(std::vector<log::Identity> logs);
  void Narrow(const log::Run& run);
  void OpenPids(std::vector<std::string> words);
  void ChooseNumber(uint64_t number);
  void ChooseRunOf(const std::string& path);
  void CheckForMissed(bool newest_only);

  std::vector<std::string> files_;
  std::vector<log::Identity> identities_;
  std::vector<log::Run> runs_;
  std::set<std::pair<std::string, std::string>> complaints_;
  std::map<std::string, log::Missed> missed_;    // By folder.
  std::map<std::string, int32_t> worker_ranks_;  // By file; see log::NumberWorkers.
  bool from_folders_ = false;
  bool had_errors_ = false;
};

}  // namespace gpuguard::cli
