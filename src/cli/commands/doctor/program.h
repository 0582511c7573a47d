#pragma once

#include <string>
#include <vector>

// What a program's files tell of how it will fare under the preload. Nothing here runs it.
namespace gpuguard::cli {

// A file that has a copy of the CUDA runtime inside it.
struct StaticRuntime {
  std::string file;
  bool by_text = false;  // It has no symbols to go by, only the runtime's messages.
  bool relinked = false;
};

struct Program {
  std::string file;      // For a script, its interpreter.
  std::string obstacle;  // Why the preload cannot be loaded into it, or an empty string.
  bool is_script = false;
  bool has_asan = false;
  // Among it and all that it is linked to.
  std::vector<std::string> gpu_libraries;
  std::vector<std::string> missing_libraries;
  std::vector<StaticRuntime> static_runtimes;
};

// `name` is a path, or is looked for in PATH. Throws std::runtime_error if it is no program.
Program ExamineProgram(const std::string& name);

}  // namespace gpuguard::cli
