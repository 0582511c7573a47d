#include "cli/run/run.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "analysis/diagnose/manifest.h"
#include "base/descriptor.h"
#include "base/standard_error.h"
#include "base/text.h"
#include "cli/installation.h"
#include "cli/run/job_verdict.h"
#include "cli/run/supervisor.h"
#include "log/folder.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

// The file of diagnose/manifest.h, for as long as this lives.
class ManifestFile {
 public:
  explicit ManifestFile(const Settings& settings) : file_(Create(settings)) {
    if (file_) {
      setenv(diagnose::kManifestVariable, path_.c_str(), 1);
      return;
    }
    unsetenv(diagnose::kManifestVariable);
    if (settings.verbosity == Verbosity::kQuiet) return;
    WriteToStderr(
        "gpuguard: cannot write to the temporary folder, so a job that is killed will "
        "get no verdict; set TMPDIR\n");
  }
  ~ManifestFile() {
    if (file_) unlink(path_.c_str());
  }
  ManifestFile(const ManifestFile&) = delete;
  ManifestFile& operator=(const ManifestFile&) = delete;

  // By its descriptor, since the job may have emptied the temporary folder.
  std::vector<diagnose::ManifestEntry> Read() const {
    const std::string path = Cat("/proc/self/fd/", file_.get());
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    return diagnose::ParseManifest(error ? "" : ReadStart(path, size));
  }

 private:
  int Create(const Settings& settings) {
    const auto create_in = [this](const fs::path& folder) {
      path_ = fs::absolute(folder) / "gpuguard-run-XXXXXX";
      return mkostemp(path_.data(), O_CLOEXEC);
    };
    const int file = create_in(fs::path(log::DefaultFolder()).parent_path());
    if (file >= 0) return file;
    // A container may have no writable folder but the one for logs.
    const std::string folder = log::FolderFor(settings.dir);
    return log::PrepareFolder(folder).empty() ? create_in(folder) : -1;
  }

  std::string path_;
  Descriptor file_;
};

int RunAndJudge(const std::vector<std::string>& command) {
  const Settings settings = ReadSettings(environ);
  // PyTorch then gives each tensor a block of its own.
  if (settings.enabled && settings.checks.fence) setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", 0);
  NoteFirstStderr();
  const ManifestFile manifest(settings);
  LogSaver saver([&manifest] { return manifest.Read(); });
  const int status = Supervise(command, saver);
  try {
    // A scheduler's SIGKILL may come while we wait.
    saver.SaveAll();
    if (WIFSIGNALED(status) || saver.job_was_told_to_end()) AwaitTheDying(manifest.Read());
    saver.SaveAll();
    // Signals are blocked, so a full stderr must not hold us up.
    WriteToStderr(JobVerdict(manifest.Read(), status, settings.verbosity, settings.format));
  } catch (const std::exception& error) {
    // The job's status still has to be passed on.
    WriteToStderr(Cat("gpuguard: no verdict: ", Printable(error.what()), '\n'));
  }
  return status;
}

}  // namespace

int RunJob(const RunRequest& request) {
  for (const std::string& variable : request.variables) {
    const size_t equals = variable.find('=');
    setenv(variable.substr(0, equals).c_str(), variable.substr(equals + 1).c_str(), 1);
  }
  setenv("LD_PRELOAD", PreloadList().c_str(), 1);
  return EndLike(RunAndJudge(request.command));
}

}  // namespace gpuguard::cli
