#include "cli/commands/logs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <new>
#include <set>
#include <stdexcept>
#include <utility>

#include "analysis/render/event_text.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/values.h"
#include "cli/commands/dumps.h"
#include "cli/commands/progress_line.h"
#include "cli/commands/read_limits.h"
#include "cli/commands/set/targets.h"
#include "log/copies.h"
#include "log/folder.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;
using log::Identity;

// Enough for JOB/HOST/gpuguard-UID.
constexpr int kDeepestSubfolder = 3;

bool trusting = false;

// Someone else may have put a link or a folder in the place of the user's log folder.
void RefuseIfPlanted(const std::string& folder) {
  if (access(folder.c_str(), F_OK) != 0) return;
  if (const std::string why = log::DistrustOf(folder); !why.empty()) {
    throw std::runtime_error(Cat(folder, ": ", why, ", so it is not taken for your log folder"));
  }
}

// A log that cannot be read has only its name to say when it began.
Identity Identify(const std::string& path) {
  if (auto glance = log::GlanceAt(path)) return log::Freshest(std::move(glance->identity));
  try {
    ReadLimits limits(path);
    limits.Allow(ReadLimits::CapsFor(0));
    return log::IdentifyEarlierFormat(path);
  } catch (const log::ReadError&) {
    // That is said when it is read.
  } catch (const std::bad_alloc&) {
    // And so is that.
  }
  Identity unreadable;
  unreadable.path = path;
  unreadable.start_ns = strtoull(path.c_str() + path.rfind('-') + 1, nullptr, 10) * 1000;
  return unreadable;
}

// Someone may have fetched a host's logs, and put them beside the copies from their lifetime.
void DropOutdatedCopies(std::vector<Identity>& logs) {
  std::set<std::tuple<std::string, int32_t, uint64_t>> whole;
  for (const Identity& log : logs) {
    if (log.copy != log::Copy::kInterim && !log.live_path.empty()) whole.insert(log.process());
  }
  std::set<std::tuple<std::string, int32_t, uint64_t>> seen;
  std::erase_if(logs, [&](const Identity& log) {
    if (log.live_path.empty()) return false;
    if (log.copy == log::Copy::kInterim && whole.contains(log.process())) return true;
    return !seen.insert(log.process()).second;
  });
}

std::vector<Identity> OldestFirst(const std::vector<std::string>& files) {
  std::vector<Identity> logs;
  std::set<std::string> seen;
  ProgressLine progress("opening", files.size());
  for (const std::string& file : files) {
    progress.Step();
    std::error_code error;
    const fs::path same = fs::canonical(file, error);
    if (error || seen.insert(same).second) logs.push_back(Identify(file));
  }
  DropOutdatedCopies(logs);
  std::ranges::stable_sort(logs, {}, &Identity::start_ns);
  return logs;
}

// A file of that name comes first.
bool IsPid(const std::string& word) {
  return ParseWhole(word).value_or(0) != 0 && access(word.c_str(), F_OK) != 0;
}

// A live process shows its log, in whatever folder, and so do its descendants.
std::vector<std::string> LiveLogsOf(const std::string& pid) try {
  std::vector<std::string> files;
  for (const Target& target : TargetsOf(pid).found) files.push_back(target.log);
  return files;
} catch (const std::invalid_argument&) {
  return {};
}

}  // namespace

void TrustAllLogs() { trusting = true; }

void PrintNotes(const log::Snapshot& log, const std::vector<std::string>& notes) {
  for (const std::string& note : notes) {
    if (std::ranges::find(log.damage, note) != log.damage.end()) continue;
    std::cerr << "gpuguard: " << Printable(log.path) << ": " << Printable(note) << '\n';
  }
}

void Logs::Complain(const std::string& path, std::string_view problem) {
  had_errors_ = true;
  // A report reads some logs twice.
  if (!complaints_.emplace(path, problem).second) return;
  ProgressLine::Clear();
  std::cerr << "gpuguard: " << Printable(path) << ": " << Printable(problem) << '\n';
}

void Logs::AddFolder(const std::string& folder, int depth, std::vector<std::string>& files) {
  if (auto missed = log::LastMissedLog(folder)) missed_[folder] = std::move(*missed);
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; next != end; next.increment(error)) {
    std::error_code ignored;
    if (next->path().extension() == log::kExtension) {
      files.push_back(next->path());
    } else if (depth > 0 && !next->is_symlink(ignored) && next->is_directory(ignored) &&
               access(next->path().c_str(), R_OK | X_OK) == 0) {
      AddFolder(next->path(), depth - 1, files);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) Complain(folder, error.message());
}

std::vector<std::string> Logs::Find(const std::vector<std::string>& paths, Default choice) {
  std::vector<std::string> files;
  const auto add_folder = [&](const std::string& folder, int depth, bool may_be_empty) {
    from_folders_ = true;
    const size_t before = files.size();
    const bool had_errors = std::exchange(had_errors_, false);
    AddFolder(folder, depth, files);
    if (files.size() == before && !had_errors_ && !may_be_empty && !missed_.contains(folder)) {
      Complain(folder,
               "no logs here. A process leaves one if it makes a GPU call under "
               "gpuguard; give a file or the folder that --dir named, or set GPUGUARD_DIR");
    }
    had_errors_ = had_errors_ || had_errors;
  };
  const bool listing = choice == Default::kEveryRun;
  if (paths.empty()) {
    const std::string folder = log::FolderFor(ReadSettings(environ).dir);
    RefuseIfPlanted(folder);
    add_folder(folder, 0, listing);
  }
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      add_folder(path, kDeepestSubfolder, listing);
    } else {
      files.push_back(path);
    }
  }
  return files;
}

void Logs::Open(const std::vector<std::string>& paths, Default choice) {
  std::vector<Identity> logs = OldestFirst(Find(paths, choice));
  log::NumberWorkers(logs);
  for (const Identity& log : logs) {
    if (log.local_rank >= 0) worker_ranks_[log.path] = log.rank;
  }
  Hold(std::move(logs));
}

Logs::Logs(const std::vector<std::string>& paths, Default choice) { OpenByDefault(paths, choice); }

void Logs::OpenByDefault(const std::vector<std::string>& paths, Default choice) {
  Open(paths, choice);
  const bool newest_only = paths.empty() && choice == Default::kNewestRun && !runs_.empty();
  if (newest_only) {
    Narrow(*std::ranges::max_element(runs_, {}, [](const log::Run& run) { return run.back(); }));
  }
  CheckForMissed(newest_only);
}

Logs::Logs(const Options& options) {
  if (options.run_of) {
    const fs::path log = fs::absolute(*options.run_of);
    Open(options.paths.empty() ? std::vector{log.parent_path().string()} : options.paths,
         Default::kEveryRun);
    ChooseRunOf(*options.run_of);
  } else if (options.run != 0) {
    Open(options.paths, Default::kEveryRun);
    ChooseNumber(options.run);
  } else if (std::ranges::any_of(options.paths, IsPid)) {
    OpenPids(options.paths);
  } else {
    OpenByDefault(options.paths, Default::kNewestRun);
  }
}

void Logs::OpenPids(std::vector<std::string> words) {
  std::vector<std::string> pids;
  std::ranges::copy_if(words, std::back_inserter(pids), IsPid);
  std::erase_if(words, IsPid);
  Open(words, Default::kEveryRun);
  std::vector<std::string> files;
  for (const std::string& pid : pids) {
    const auto logs_by = [&](int32_t Identity::*field) {
      std::vector<std::string> found;
      for (const Identity& log : identities_) {
        if (ParseWhole(pid) == static_cast<uint64_t>(log.*field)) found.push_back(log.path);
      }
      return found;
    };
    std::vector<std::string> found = logs_by(&Identity::pid);
    // A launcher has no log of its own.
    if (found.empty()) found = logs_by(&Identity::parent_pid);
    if (found.empty() && words.empty()) found = LiveLogsOf(pid);
    if (found.empty()) {
      Complain(pid,
               Cat("there is no such file, and no log of such a pid in ",
                   words.empty() ? log::FolderFor(ReadSettings(environ).dir) : Join(words, ", "),
                   ParseWhole(pid) <= runs_.size() ? Cat("; did you mean --run ", pid, '?')
                                                   : "; gpuguard list shows the runs"));
    }
    files.insert(files.end(), found.begin(), found.end());
  }
  from_folders_ = false;
  Hold(OldestFirst(files));
}

void Logs::ChooseNumber(uint64_t number) {
  if (number <= runs_.size()) return Narrow(runs_[runs_.size() - number]);
  Complain(Cat("--run ", number), Cat("gpuguard list has ", Count(runs_.size(), "run")));
  Hold({});
}

// By its name, since a copy on a network and its live log stand for each other.
void Logs::ChooseRunOf(const std::string& path) {
  for (const log::Run& run : runs_) {
    if (std::ranges::any_of(run, [&](size_t i) { return BaseName(files_[i]) == BaseName(path); })) {
      return Narrow(run);
    }
  }
  Complain(path, "there is no such log");
  Hold({});
}

void Logs::CheckForMissed(bool newest_only) {
  for (const auto& [folder, missed] : missed_) {
    if (!identities_.empty() && identities_.back().start_ns > missed.time_ns) continue;
    // It may have been one process of the newest run.
    const bool later = std::ranges::all_of(
        identities_,
        [time_ns = missed.time_ns](const Identity& log) { return log.until_ns() < time_ns; });
    Complain(
        folder,
        Cat("the latest process, at ", render::TimeText(missed.time_ns), ", left no log here (",
            missed.text.empty() ? "there was no room" : missed.text, ')',
            later && !identities_.empty()
                ? ". The logs are of earlier runs; gpuguard report --run 1 shows the last"
                : ""));
    if (later && newest_only) Hold({});
  }
}

void Logs::Read(const std::string& file, const Visit& visit) {
  ReadLimits limits(file);
  try {
    log::Snapshot log = log::ReadFile(file);
    if (worker_ranks_.contains(file)) log.header.rank = worker_ranks_.at(file);
    if (trusting) {
      log.heap.set_reach(log::Reach::kSources);
    } else if (log.heap.reach() != log::Reach::kSources || !log.damage.empty()) {
      limits.Allow(ReadLimits::CapsFor(log.events.size()));
    }
    AttachDump(log);
    visit(log);
    if (!log.damage.empty()) Complain(file, Join(log.damage, "; "));
  } catch (const log::ReadError& error) {
    Complain(file, error.what());
  } catch (const std::bad_alloc&) {
    Complain(file, limits.OutOfMemory());
  }
}

void Logs::Hold(std::vector<Identity> logs) {
  identities_ = std::move(logs);
  runs_ = log::GroupIntoRuns(identities_);
  files_.clear();
  std::ranges::transform(identities_, std::back_inserter(files_), &Identity::path);
}

void Logs::Narrow(const log::Run& run) {
  std::vector<Identity> logs;
  for (const size_t i : run) logs.push_back(identities_[i]);
  Hold(std::move(logs));
}

}  // namespace gpuguard::cli
