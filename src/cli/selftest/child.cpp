#include "cli/selftest/child.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

#include "base/descriptor.h"
#include "base/status.h"
#include "cli/selftest/check.h"
#include "cli/selftest/gpu.h"
#include "cli/selftest/hip_compiler.h"
#include "gpuguard/gpuguard.h"

namespace gpuguard::selftest {
namespace {

constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;

int notes_file = -1;

void Describe(const Job& job) {
  const Api api = LoadApi(job.vendor);
  int count = 0;
  int status = api.init.Try(0);
  if (status == kSuccess) status = api.count_devices.Try(&count);
  if (count == 0) {
    const std::string reason =
        Cat(api.library.path(), " finds no GPU (", ErrorName(job.vendor, status), ')');
    for (const int usual : {kSuccess, kStubLibrary, kNoDevice, kInvalidDevice}) {
      if (status == usual) Skip(reason);
    }
    GiveUp(reason);
  }
  if (job.device >= count) {
    GiveUp("there is no GPU ", job.device, " among its ", count, ", which count from 0");
  }
  int device = 0;
  int version = 0;
  std::array<char, 256> name{};
  api.get_device(&device, job.device);
  api.device_name(name.data(), name.size() - 1, device);
  api.version(&version);
  Note("name", name.data());
  Note("version", VersionText(job.vendor, version));
  Note("library", api.library.path());
}

// Shows that the kernels run without gpuguard, so that a later failure means something.
void Prepare(const Job& job) {
  if (job.vendor == Vendor::kHip) {
    const Api api = LoadApi(job.vendor);
    api.init(0);
    api.set_device(job.device);
    const std::string code = CompileForHip(api.library, job.device);
    if (!(std::ofstream(job.code, std::ios::binary) << code << std::flush)) {
      GiveUp("cannot write ", job.code);
    }
  }
  Gpu(job).ShowThatItWorks();
}

void Perform(const Job& job, const Run* run) {
  if (job.name == kDescribe) return Describe(job);
  if (job.name == kPrepare) return Prepare(job);
  if (run == nullptr) GiveUp("there is no such job");
  if (run->guarded != is_active()) {
    GiveUp(run->guarded ? "libgpuguard.so could not be preloaded" : "gpuguard would not stay off");
  }
  run->body(job);
}

}  // namespace

void Note(std::string_view key, std::string_view value) {
  WriteAll(notes_file, Cat(key, '=', value, '\0'));
}

int ChildMain(int count, char** arguments) {
  if (count != 8) throw std::invalid_argument(Cat(kChildCommand, " is for gpuguard's own use"));
  const Job job{arguments[0],
                std::stoul(arguments[1]),
                static_cast<Vendor>(std::stoi(arguments[2])),
                std::stoi(arguments[3]),
                arguments[4],
                arguments[5],
                arguments[6],
                arguments[7]};
  notes_file = open(job.notes.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  const Check* check = FindCheck(job.name);
  const Run* run =
      check != nullptr && job.run < check->runs.size() ? &check->runs[job.run] : nullptr;

  Outcome outcome = Outcome::kPassed;
  try {
    Perform(job, run);
  } catch (const Stop& stop) {
    outcome = stop.outcome();
    Note(kReason, stop.what());
  } catch (const std::exception& error) {
    outcome = Outcome::kNotRun;
    Note(kReason, error.what());
  }
  Note(kOutcome, Cat(static_cast<int>(outcome)));
  // Beneath gpuguard, the way out is under test too. Otherwise it is only a risk of hanging.
  if (outcome == Outcome::kFailed || run == nullptr || !run->guarded) _exit(0);
  return 0;
}

}  // namespace gpuguard::selftest
