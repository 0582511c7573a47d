#include "cli/installation.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <vector>

#include "base/text.h"
#include "cli/layout.h"
#include "log/folder.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kLibraryName[] = "libgpuguard.so";

// `installed` is a folder of the layout, and `built` is relative to the top of the build folder.
fs::path Locate(const fs::path& name, const fs::path& installed, const fs::path& built) {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  std::error_code ignored;
  const bool in_build = fs::exists(here / "meson-private", ignored);
  const fs::path folder = here / (in_build ? built : installed.lexically_relative(kCommandFolder));
  fs::path file = (folder / name).lexically_normal();
  if (fs::is_regular_file(file, ignored)) return file;
  throw std::runtime_error(Cat(file.native(), " is missing; ",
                               in_build ? "run scripts/build" : "install gpuguard again"));
}

// The loader splits LD_PRELOAD at spaces and colons, expands $LIB and its kin, and has no quoting.
bool FitsPreload(std::string_view path) { return path.find_first_of(" :$") == path.npos; }

// It stays, since the job's processes may outlive the command.
std::string LinkTo(const std::string& library) {
  for (const std::string& parent : {log::DefaultFolder(), log::UserFolder("/tmp")}) {
    const fs::path folder =
        fs::absolute(parent) / Cat("preload-", Hex(std::hash<std::string>()(library)));
    if (!FitsPreload(folder.native()) || !log::PrepareFolder(parent).empty() ||
        !log::PrepareFolder(folder).empty()) {
      continue;
    }
    std::error_code ignored;
    fs::create_symlink(library, folder / kLibraryName, ignored);
    if (fs::read_symlink(folder / kLibraryName, ignored) == library) return folder / kLibraryName;
  }
  throw std::runtime_error(
      Cat("LD_PRELOAD cannot name ", library, ", whose path has a space, a colon or a dollar sign",
          ", and no link to it can be made in the temporary folder; set TMPDIR"));
}

}  // namespace

std::string LibraryFile() { return Locate(kLibraryName, kLibraryFolder, "."); }

std::string PreloadPath() {
  const std::string library = LibraryFile();
  return FitsPreload(library) ? library : LinkTo(library);
}

std::string IncludePath() {
  const fs::path header = Locate("gpuguard/gpuguard.h", kIncludeFolder, kSourceIncludeFolder);
  return header.parent_path().parent_path();
}

std::string CmakePath() {
  const fs::path installed = fs::path(kLibraryFolder) / "cmake/gpuguard";
  return Locate("gpuguardConfig.cmake", installed, "src/relink/cmake").parent_path();
}

// nvcc and g++ agree on -Xlinker only if it is given one word at a time, and CMake drops an option
// that it has seen before. So all but the first are in a response file, which the compiler expands.
// It names the archive by -l, since CMake's device link would try to compile a plain path.
std::string RelinkFlags() {
  const auto locate = [](const char* name) { return Locate(name, kLibraryFolder, "src/relink"); };
  return Cat("-Xlinker @", locate("gpuguard_relink.rsp").native(), " -L ",
             locate("libgpuguard_relink.a").parent_path().native());
}

// Ours goes last, since a sanitizer's runtime has to be first. Two copies would both record.
std::string PreloadList(bool with_ours) {
  const char* present = getenv("LD_PRELOAD");
  std::vector<std::string> list = Words(present != nullptr ? present : "", " :");
  std::erase_if(list, [](const std::string& path) { return BaseName(path) == kLibraryName; });
  if (with_ours) list.push_back(PreloadPath());
  return Join(list, ":");
}

}  // namespace gpuguard::cli
