#include "cli/commands/doctor/program.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "base/descriptor.h"
#include "base/elf_file.h"
#include "base/symbol_table.h"
#include "base/text.h"
#include "cli/subprocess.h"

namespace gpuguard::cli {
namespace {

constexpr char kOwnFile[] = "/proc/self/exe";

bool SectionHolds(const ElfFile& file, std::string_view section_name, std::string_view text) {
  constexpr uint64_t kChunk = 1 << 20;
  const Elf64_Shdr* section = file.Section(section_name);
  for (uint64_t at = 0; section != nullptr && at < section->sh_size; at += kChunk) {
    const std::string bytes =
        file.Read(section->sh_offset + at, std::min(kChunk + text.size(), section->sh_size - at));
    if (bytes.empty()) break;
    if (memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr) return true;
  }
  return false;
}

std::optional<StaticRuntime> StaticRuntimeIn(const std::string& path) {
  const ElfFile file(path);
  // The runtime opens the driver by this name.
  if (!SectionHolds(file, ".rodata", "libcuda.so")) return std::nullopt;
  const bool by_symbol =
      FindFunction(file, "cudaGetLastError") || FindFunction(file, "__cudaRegisterFatBinary");
  std::error_code ignored;
  if (!by_symbol && (std::filesystem::equivalent(path, kOwnFile, ignored) ||
                     !SectionHolds(file, ".rodata", "is insufficient for CUDA runtime version"))) {
    return std::nullopt;
  }
  return StaticRuntime{path, !by_symbol, SectionHolds(file, ".dynstr", "gpuguard_relinked")};
}

std::string LoaderOf(const ElfFile& file) {
  const auto segment =
      std::ranges::find(file.segments(), Elf64_Word{PT_INTERP}, &Elf64_Phdr::p_type);
  if (segment == file.segments().end()) return {};
  const std::string path = file.Read(segment->p_offset, segment->p_filesz);
  return path.substr(0, path.find('\0'));
}

uint16_t MachineOf(const ElfFile& file) {
  const std::string bytes = file.Read(offsetof(Elf64_Ehdr, e_machine), sizeof(uint16_t));
  uint16_t machine = EM_NONE;
  std::memcpy(&machine, bytes.data(), bytes.size());
  return machine;
}

bool ChangesPrivileges(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string ObstacleIn(const std::string& path) {
  const ElfFile file(path);
  if (!file.valid() || MachineOf(file) != MachineOf(ElfFile(kOwnFile))) {
    return "it is damaged, or built for another kind of processor";
  }
  const std::string loader = LoaderOf(file);
  const bool is_library = file.Section(".dynstr") != nullptr &&
                          (Contains(BaseName(path), ".so") || SectionHolds(file, ".dynstr", ".so"));
  if (loader.empty() && !is_library) return "it is linked statically, and so ignores LD_PRELOAD";
  if (Contains(loader, "ld-musl")) return "it uses musl, and gpuguard needs glibc";
  if (ChangesPrivileges(path)) return "it changes its privileges, and so ignores LD_PRELOAD";
  return {};
}

// The program that a "#!" line names, or an empty string.
std::string InterpreterOf(const std::string& path) {
  const std::string start = ReadStart(path, 256);
  if (!start.starts_with("#!")) return path.ends_with(".py") ? "python3" : "";
  const std::vector<std::string> words = Words(start.substr(2, start.find('\n') - 2), " \t\r");
  const auto program = std::ranges::find_if(words, [](const std::string& word) {
    return BaseName(word) != "env" && !word.starts_with('-') && !Contains(word, "=");
  });
  return program != words.end() ? *program : "";
}

// As ldd does. With our own loader, since the one that the file names could be any program.
void ExamineLibraries(Program& program) {
  const Exit listing =
      RunCommand({{LoaderOf(ElfFile(kOwnFile)), std::filesystem::canonical(program.file)},
                  {"LD_TRACE_LOADED_OBJECTS=1", "LD_PRELOAD="}});
  for (const std::string& line : Words(listing.out, "\n")) {
    constexpr std::string_view kArrow = " => ";
    const size_t arrow = line.find(kArrow);
    if (arrow == std::string::npos) continue;
    const std::string name(Trim(line.substr(0, arrow)));
    const std::string rest = line.substr(arrow + kArrow.size());
    const std::string path = rest.substr(0, rest.rfind(" (0x"));
    if (rest == "not found") {
      if (std::ranges::count(program.missing_libraries, name) == 0) {
        program.missing_libraries.push_back(name);
      }
    } else if (StartsWithAny(name, {"libasan", "libclang_rt.asan"})) {
      program.has_asan = true;
    } else if (StartsWithAny(name, {"libcudart", "libcuda.so", "libamdhip64"})) {
      program.gpu_libraries.push_back(path);
    } else if (auto runtime = StaticRuntimeIn(path)) {
      program.static_runtimes.push_back(std::move(*runtime));
    }
  }
}

}  // namespace

Program ExamineProgram(const std::string& name) {
  constexpr int kMostInterpreters = 4;
  Program program;
  std::error_code ignored;
  program.file = FindProgram(name);
  if (program.file.empty() && std::filesystem::exists(name, ignored)) program.file = name;
  if (program.file.empty()) throw std::runtime_error(Cat(name, ": no such program"));
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const std::string interpreter = InterpreterOf(program.file);
    if (interpreter.empty()) break;
    program.is_script = true;
    program.file = FindProgram(interpreter);
    if (program.file.empty()) {
      throw std::runtime_error(Cat(name, ": its interpreter, ", interpreter, ", is missing"));
    }
  }
  if (access(program.file.c_str(), R_OK) != 0) {
    throw std::runtime_error(Cat(program.file, ": ", ErrorText(errno)));
  }
  if (ReadStart(program.file, SELFMAG) != ELFMAG) {
    throw std::runtime_error(Cat(program.file, ": not a program, a library or a script"));
  }

  program.obstacle = ObstacleIn(program.file);
  if (StartsWithAny(BaseName(program.file), {"libcudart"})) {
    program.gpu_libraries.push_back(program.file);
  } else if (auto runtime = StaticRuntimeIn(program.file)) {
    program.static_runtimes.push_back(std::move(*runtime));
  }
  if (program.obstacle.empty()) ExamineLibraries(program);
  return program;
}

}  // namespace gpuguard::cli
