#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/selftest/check.h"
#include "cli/subprocess.h"

namespace gpuguard::selftest {

struct Setup {
  std::string catcher;
  int device = 0;
  std::string cudart = {};
  uint64_t limit_ns = 0;  // For each child.
};

struct Result {
  const Check* check = nullptr;
  Outcome outcome = Outcome::kPassed;
  Judgement judgement = {};
  std::string output = {};  // Of the last child, unless all went well.
  std::string folder = {};  // Holds the logs of a check that failed.
  uint64_t duration_ns = 0;
};

// A vendor's GPU, if `found.outcome` is a pass. Otherwise `found` says why there is none.
struct Target {
  Vendor vendor;
  int device;
  Result found = {};
  std::string name = {};
  std::string version = {};
  std::string library = {};
  std::vector<Result> results = {};
};

// Runs jobs in child processes, each with a folder of its own inside one temporary folder.
class Runner {
 public:
  explicit Runner(Setup setup);
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // Makes no context, and gives the GPU no work.
  Target Find(Vendor vendor);
  Result Run(const Check& check, Vendor vendor);

 private:
  Result Attempt(const Check& check, Vendor vendor, std::vector<Evidence>& runs);
  void RunChild(const Check& check, const std::string& folder, Evidence& evidence);
  std::string Ask(const char* subcommand, const std::string& folder) const;

  cli::Interruptions interruptions_;
  Setup setup_;
  std::string program_;
  std::string folder_;
  // Why no more checks can run on a vendor's GPU; empty while they can. Set by its preparation.
  std::map<Vendor, std::string> obstacles_;
};

}  // namespace gpuguard::selftest
