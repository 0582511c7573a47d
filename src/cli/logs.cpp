#include "cli/logs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "guard/settings.h"
#include "log/folder.h"
#include "support/text.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

struct Summary {
  std::string path;
  log::Header header;
  std::string host;
  bool readable = false;
};

// A log that cannot be read has only its name to say when it began.
Summary Summarise(const std::string& path) {
  try {
    const log::Snapshot log = log::ReadFile(path, log::Parts::kWithoutEvents);
    Summary summary{path, log.header, log.heap.Text(log.header.host), true};
    if (log.running) summary.header.last_ns = UINT64_MAX;
    return summary;
  } catch (const log::ReadError&) {
    Summary summary{path, {}, {}, false};
    summary.header.start_ns = strtoull(path.c_str() + path.rfind('-') + 1, nullptr, 10) * 1000;
    return summary;
  }
}

std::vector<Summary> OldestFirst(const std::vector<std::string>& files) {
  std::vector<Summary> logs;
  std::ranges::transform(files, std::back_inserter(logs), Summarise);
  std::ranges::stable_sort(logs, {}, [](const Summary& log) { return log.header.start_ns; });
  return logs;
}

// Processes are of one run if they lived at the same time and are kin, or are ranks of a job.
bool SameRun(const Summary& one, const Summary& other) {
  const log::Header& a = one.header;
  const log::Header& b = other.header;
  if (!one.readable || !other.readable || a.loaded_ns > b.last_ns || b.loaded_ns > a.last_ns) {
    return false;
  }
  if (a.rank >= 0 && b.rank >= 0) return a.rank != b.rank || a.process_group == b.process_group;
  return one.host == other.host &&
         (a.process_group == b.process_group || a.parent_pid == b.pid || b.parent_pid == a.pid);
}

std::vector<std::string> NewestRun(const std::vector<std::string>& files) {
  std::vector<Summary> rest = OldestFirst(files);
  std::vector<Summary> run;
  if (!rest.empty()) {
    run.push_back(rest.back());
    rest.pop_back();
  }
  for (size_t i = 0; i < run.size(); ++i) {
    const auto kin =
        std::partition(rest.begin(), rest.end(), [&](auto& log) { return !SameRun(run[i], log); });
    run.insert(run.end(), kin, rest.end());
    rest.erase(kin, rest.end());
  }
  std::vector<std::string> paths;
  std::ranges::transform(run, std::back_inserter(paths), &Summary::path);
  return paths;
}

}  // namespace

void Logs::Complain(const std::string& path, std::string_view problem) {
  std::cerr << "gpuguard: " << Printable(path) << ": " << Printable(problem) << '\n';
  had_errors_ = true;
}

std::vector<std::string> Logs::InFolder(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  std::error_code no_user_folder;
  const auto add = [&files](const std::string& from, std::error_code& problem) {
    for (const fs::directory_entry& entry : fs::directory_iterator(from, problem)) {
      if (entry.path().extension() == log::kExtension) files.push_back(entry.path());
    }
  };
  add(folder, error);
  add(log::UserFolder(folder), no_user_folder);
  if (error && error != std::errc::no_such_file_or_directory) {
    Complain(folder, error.message());
  } else if (files.empty()) {
    Complain(folder,
             "no logs here. A process leaves one if it makes a GPU call under "
             "LD_PRELOAD=libgpuguard.so; give a file or a folder, or set GPUGUARD_DIR");
  }
  return files;
}

Logs::Logs(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  if (paths.empty()) files = NewestRun(InFolder(log::FolderFor(guard::ReadSettings(environ).dir)));
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      std::ranges::move(InFolder(path), std::back_inserter(files));
    } else {
      files.push_back(path);
    }
  }
  std::set<fs::path> seen;
  for (const Summary& log : OldestFirst(files)) {
    std::error_code error;
    const fs::path same = fs::canonical(log.path, error);
    if (error || seen.insert(same).second) files_.push_back(log.path);
  }
}

}  // namespace gpuguard::cli
