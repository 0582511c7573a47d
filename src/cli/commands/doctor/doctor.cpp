#include <gnu/libc-version.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>

#include "analysis/symbols/private_libdw.h"
#include "base/bundled.h"
#include "base/descriptor.h"
#include "base/loader.h"
#include "base/python_versions.h"
#include "base/settings.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/doctor/program.h"
#include "cli/installation.h"
#include "cli/selftest/library.h"
#include "cli/subprocess.h"
#include "log/folder.h"
#include "log/space.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

class Checklist {
 public:
  void Ok(std::string_view subject, std::string_view text) { Row("ok", subject, text); }
  // gpuguard works, but does less than it could.
  void Note(std::string_view subject, std::string_view text) { Row("note", subject, text); }
  void Problem(std::string_view subject, std::string_view text) {
    ++problems_;
    Row("PROBLEM", subject, text);
  }
  void More(std::string_view text) { Row("", "", text); }
  int problems() const { return problems_; }

 private:
  static void Row(std::string_view mark, std::string_view subject, std::string_view text) {
    std::cout << Padded(mark, 9) << Padded(subject, 12) << Printable(text) << '\n';
  }

  int problems_ = 0;
};

std::string FirstLine(std::string_view text) {
  return Shorten(text.substr(0, text.find('\n')), 300);
}

// The loader only complains about a preload that it cannot find, and then carries on.
bool CheckLibrary(Checklist& list) try {
  const std::string preload = PreloadPath();
  const Exit trial = RunCommand({{"/proc/self/exe", "--version"}, {"LD_PRELOAD=" + preload}});
  if (!trial.succeeded() || Contains(trial.err, preload)) {
    list.Problem("Library", Cat(preload, " does not load: ", FirstLine(trial.err)));
    return false;
  }
  list.Ok("Library", Cat(LibraryFile(), " loads, on glibc ", gnu_get_libc_version()));
  if (preload != LibraryFile()) list.More(Cat("LD_PRELOAD cannot hold that path; use ", preload));
  return true;
} catch (const std::runtime_error& error) {
  list.Problem("Library", error.what());
  return false;
}

void CheckHeader(Checklist& list) try {
  list.Ok("Header", IncludePath() + "/gpuguard/gpuguard.h");
} catch (const std::runtime_error& error) {
  list.Note("Header", error.what());
}

// The command loads it just as the library does.
void CheckLibdw(Checklist& list) {
  const bool loaded = symbols::LoadLibdw() != nullptr;
  const std::vector<std::string> ours = ObjectsNamed(kBundledLibdw);
  const std::vector<std::string> systems = ObjectsNamed("libdw.so");
  if (loaded && !ours.empty()) return list.Ok("libdw", Cat(ours[0], " (bundled)"));
  if (loaded && !systems.empty()) return list.Ok("libdw", systems[0]);
  list.Note("libdw",
            "missing or unusable, so native frames have no file:line; Debian's package is libdw1");
}

// Neither is started: that can take minutes on a sick GPU.
void CheckVendors(Checklist& list) {
  bool found = false;
  std::string why_not;
  if (const auto driver = selftest::Library::Open(selftest::PlacesOf(Vendor::kCuda), why_not)) {
    found = true;
    int version = 0;
    const auto ask = selftest::Api{Vendor::kCuda, *driver}.version;
    const bool known = ask && ask.Try(&version) == 0 && version != 0;
    list.Ok("CUDA",
            Cat(driver->path(),
                known ? ", for CUDA " + selftest::VersionText(Vendor::kCuda, version) : ""));
  }
  if (const auto runtime = selftest::Library::Open(selftest::PlacesOf(Vendor::kHip), why_not)) {
    if (access("/dev/kfd", R_OK | W_OK) == 0) return list.Ok("HIP", runtime->path());
    const std::string why = ErrorText(errno);
    list.Note("HIP", Cat(runtime->path(), ", but /dev/kfd: ", why));
  }
  if (!found) list.Note("GPU", "found neither NVIDIA's driver nor a usable ROCm on this machine");
}

// One fact a line, and then the GPU runtimes among its packages. Python 2 can run it too.
constexpr char kAskPython[] = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import glob, os, platform
print(sys.executable)
print(platform.python_implementation() + " " + platform.python_version())
print("debug" if hasattr(sys, "gettotalrefcount") else sys.version_info[3])
for folder in sys.path:
    for name in ("nvidia/*/lib/libcudart.so*", "torch/lib/libcudart*", "*/lib/libamdhip64.so*"):
        for path in sorted(glob.glob(os.path.join(folder, name))):
            print(path)
)";

void CheckPython(Checklist& list, const std::string& python, bool with_preload) {
  const auto ask = [&](const std::string& preloads) {
    return RunCommand({{python, "-c", kAskPython}, {"LD_PRELOAD=" + preloads}});
  };
  const Exit answer = ask(with_preload ? PreloadList() : "");
  const std::vector<std::string> lines = Words(answer.out, "\n");
  if (!answer.succeeded() || lines.size() < 3) {
    const std::string what = Cat(python, " does not start: ", FirstLine(answer.err));
    return ask("").succeeded() ? list.Problem("Python", "under the preload, " + what)
                               : list.Note("Python", what);
  }
  const std::string what = Cat(lines[0], ", ", lines[1]);
  constexpr std::string_view kCPython = "CPython 3.";
  const int minor = lines[1].starts_with(kCPython) ? atoi(&lines[1][kCPython.size()]) : 0;
  if (lines[2] == "final" && minor >= kOldestPython && minor <= kNewestPython) {
    list.Ok("Python", what + ": call sites will show its lines");
  } else {
    list.Note("Python", what + ": call sites will be native only");
    list.More(
        Cat("gpuguard reads release builds of ", kCPython, kOldestPython, " to 3.", kNewestPython));
  }
  for (const std::string& runtime : std::span(lines).subspan(3)) list.More("has " + runtime);
}

void CheckFolder(Checklist& list, const Settings& settings) {
  const std::string folder = log::FolderFor(settings.dir);
  std::string why = log::PrepareFolder(folder);
  if (std::string trial = folder + "/.doctor-XXXXXX"; why.empty()) {
    const Descriptor file(mkstemp(trial.data()));
    why = file && unlink(trial.c_str()) == 0 ? "" : ErrorText(errno);
  }
  const std::optional<log::Volume> volume = log::VolumeOf(folder);
  const uint64_t size = volume ? volume->LogSize(settings.log_size) : settings.log_size;
  if (why.empty() && volume && size == 0) {
    why =
        Cat(HumanBytes(volume->free), " is free, and a log takes ", HumanBytes(settings.log_size));
  }
  if (!why.empty()) {
    list.Problem("Log folder", Cat(folder, ": ", why));
    return list.More("verdicts will print, but leave no report; set GPUGUARD_DIR");
  }
  list.Ok("Log folder", Cat(folder, volume ? Cat(", ", HumanBytes(volume->free), " free") : ""));
  if (size < settings.log_size) {
    list.More(Cat("unless old logs make room, the next will have only ", HumanBytes(size)));
  }
  if (log::IsOnNetwork(folder)) {
    list.More("it is on a network, so live logs stay on this machine and are copied there");
  }
}

void CheckSettings(Checklist& list, const Settings& settings) {
  for (const std::string& warning : settings.warnings) list.Problem("Settings", warning);
  if (!settings.enabled) list.Problem("Settings", "GPUGUARD switches gpuguard off");
  std::vector<std::string> chosen;
  std::vector<std::string> defaults;
  for (const Setting& setting : AllSettings()) {
    const char* value = getenv(std::string(setting.name).c_str());
    const std::string variable = Cat(setting.name, '=', value != nullptr ? value : "");
    const std::array<const char*, 2> alone = {variable.c_str(), nullptr};
    if (value != nullptr && *value != '\0' && ReadSettings(alone.data()).warnings.empty()) {
      chosen.push_back(Cat(setting.name, '=', ShellQuote(value)));
    } else if (!setting.fallback.empty()) {
      defaults.push_back(Cat(setting.name, '=', setting.fallback, " (default)"));
    }
  }
  list.Ok("Settings", Cat(chosen.size(), " set; those not listed are off"));
  for (const std::string& line : chosen) list.More(line);
  for (const std::string& line : defaults) list.More(line);
}

void CheckRuntimes(Checklist& list, const Program& program) {
  for (const std::string& library : program.gpu_libraries) {
    if (BaseName(library).starts_with("libcudart")) {
      list.Ok("cudart", "shared: " + library);
    } else {
      list.Ok("Linked to", library);
    }
  }
  for (const StaticRuntime& runtime : program.static_runtimes) {
    const std::string what =
        Cat("static in ", runtime.file, runtime.by_text ? ", judging by its strings" : "");
    if (runtime.relinked) {
      list.Ok("cudart", what + ", and relinked, so failed allocations can throw");
      continue;
    }
    if (!runtime.by_text) {
      list.Ok("cudart", what + ", with symbols, so failed allocations can throw");
      continue;
    }
    list.Note("cudart", what);
    list.More(
        "its driver calls are recorded, but without symbols its failed allocations cannot throw");
    if (runtime.file == program.file) {
      list.More(
          "for that, do not strip it, build with -cudart shared, or add $(gpuguard "
          "--relink-flags)");
    }
  }
  if (program.gpu_libraries.empty() && program.static_runtimes.empty() &&
      program.missing_libraries.empty()) {
    list.Ok("cudart", "none is linked in; one that it loads later will be seen");
  }
}

void CheckProgram(Checklist& list, const Program& program) {
  const std::string what = Cat(program.is_script ? "a script for " : "", program.file);
  if (!program.obstacle.empty()) return list.Problem("Program", Cat(what, ": ", program.obstacle));
  list.Ok("Program", what + " can take a preload");
  if (!program.missing_libraries.empty()) {
    list.Problem("Program", Cat("the loader cannot find ", Join(program.missing_libraries, ", ")));
  }
  if (program.has_asan) {
    list.Note("Program", "it uses AddressSanitizer; set ASAN_OPTIONS=verify_asan_link_order=0");
  }
  CheckRuntimes(list, program);
}

// The program's own; else the one in PATH, and the one whose package we are in.
std::vector<std::string> PythonsFor(const std::optional<Program>& program) {
  if (program && StartsWithAny(BaseName(program->file), {"python", "pypy"})) return {program->file};
  std::vector<std::string> pythons;
  const char* ours = getenv("_GPUGUARD_PYTHON");
  for (const char* name : {"python3", "python", ours != nullptr ? ours : ""}) {
    const fs::path file = FindProgram(name);
    const auto beside = [&](const fs::path& known) {
      std::error_code ignored;
      return fs::equivalent(known.parent_path(), file.parent_path(), ignored);
    };
    if (!file.empty() && std::ranges::none_of(pythons, beside)) pythons.push_back(file);
  }
  return pythons;
}

}  // namespace

int Doctor(const std::optional<std::string>& program_name) {
  std::optional<Program> program;
  if (program_name) program = ExamineProgram(*program_name);
  const Settings settings = ReadSettings(environ);

  Checklist list;
  const bool loads = CheckLibrary(list);
  CheckHeader(list);
  CheckLibdw(list);
  CheckVendors(list);
  const std::vector<std::string> pythons = PythonsFor(program);
  if (pythons.empty()) list.Note("Python", "none in PATH; native programs need none");
  for (const std::string& python : pythons) CheckPython(list, python, loads);
  CheckFolder(list, settings);
  CheckSettings(list, settings);
  if (program) CheckProgram(list, *program);

  if (list.problems() == 0) {
    std::cout
        << "\nNothing stands in gpuguard's way here. gpuguard selftest tries it on the GPU.\n";
    return kAllWell;
  }
  std::cout << '\n' << Count(list.problems(), "problem") << " found.\n";
  return kFailureFound;
}

}  // namespace gpuguard::cli
