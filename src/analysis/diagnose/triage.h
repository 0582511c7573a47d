#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/identity.h"
#include "log/reader.h"

// The findings of many runs, grouped by fingerprint. Nothing is kept for each log.
namespace gpuguard::diagnose {

// It is given runs one after another, numbered from 1.
struct Tally {
  uint64_t processes = 0;
  uint64_t runs = 0;
  uint64_t last_run = 0;

  void Add(uint64_t run) {
    ++processes;
    if (std::exchange(last_run, run) != run) ++runs;
  }
};
using Tallies = std::map<std::string, Tally>;

// A host or a GPU that has had more of a bug than chance explains.
struct Hotspot {
  std::string name;
  uint64_t hits = 0;  // Runs that had the bug there.
  // How often a run of the same program used any other, and had the bug there.
  uint64_t uses_elsewhere = 0;
  uint64_t hits_elsewhere = 0;
};

// The finding that stands for a bug: the first of those that say most.
struct Example {
  std::string summary;  // Printable.
  std::string kernel;   // Empty unless one is singled out.
  std::string site;
  std::string log = {};
  bool certain = false;
};

struct Bug {
  // A job's id; or, with no id, its command.
  using JobKey = std::pair<std::string, std::string>;

  std::string fingerprint;
  std::string_view kind;
  std::string error;
  bool hardware_error = false;
  Example example;
  // Mangled: of a fault whose kernel is not certain, those that were suspects every time.
  std::vector<std::string> common_suspects;
  bool suspects_vary = false;
  uint64_t unproved = 0;  // Of its faults, how many left the kernel uncertain.

  Tally total;
  uint64_t first_ns = UINT64_MAX;
  uint64_t last_ns = 0;
  Tallies programs;  // As in "train.py".
  Tallies jobs;
  Tallies hosts;
  Tallies gpus;                     // By UUID.
  std::map<JobKey, Tally> repeats;  // The jobs that it ended more than once.
  std::optional<Hotspot> hot_gpu;
  std::optional<Hotspot> hot_host;
  int32_t only_rank = -1;  // If it always struck one rank among several.
};

struct Fleet {
  std::vector<Bug> bugs;  // The commonest first.
  Tally logs;
  size_t hosts = 0;
  // Ranks that hung or were killed in a run where another failed. They are in no group.
  uint64_t bystanders = 0;
};

class Triage {
 public:
  // Fills in an example's first three fields. It is asked a few times at most for each bug.
  using Describe = std::function<Example(const Finding&)>;

  void Add(const log::Snapshot& log, std::span<const Finding> findings, const Describe& describe);
  // After the logs of each run.
  void EndRun();
  Fleet Finish() &&;

 private:
  struct Entry {
    Bug bug;
    int certainty = -1;
  };
  struct Sighting {
    Entry* entry;
    log::Identity process;
    std::string gpu;
    uint64_t time_ns;
    bool fatal;
  };
  // Where one program has run.
  struct Uses {
    Tallies places;
    uint64_t total = 0;  // Of their runs.

    void Add(const std::string& place, uint64_t run);
  };
  using UsesByProgram = std::map<std::string, Uses>;

  static void Learn(Entry& entry, const Finding& finding, const log::Snapshot& log,
                    const Describe& describe);
  static std::optional<Hotspot> FindHotspot(const Tallies& hits, const Bug& bug,
                                            const UsesByProgram& uses);
  void Record(const Sighting& sighting) const;

  std::map<std::string, Entry> entries_;
  UsesByProgram host_uses_;
  UsesByProgram gpu_uses_;
  std::set<std::string> hosts_;
  Fleet fleet_;

  uint64_t run_ = 1;
  bool a_rank_failed_ = false;
  std::vector<Sighting> waits_;  // Of this run's ranks.
};

}  // namespace gpuguard::diagnose
