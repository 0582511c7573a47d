#include "tests/preload/abi/binaries.h"

#include <glob.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "base/text.h"

namespace gpuguard::test {

std::string Download(const std::string& pattern) {
  const char* folder = getenv("DOWNLOADS_DIR");
  const std::string wanted = (folder != nullptr ? folder : SourcePath("build")) + "/" + pattern;
  glob_t found{};
  std::string path = glob(wanted.c_str(), 0, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  if (path.empty()) throw std::runtime_error(wanted + " is missing; scripts/test --all fetches it");
  return path;
}

std::string ClientFile(const std::string& relative) {
  return Download("clients/lib/python3*/site-packages/" + relative);
}

std::string RealDriver() { return Download("vendors/driver/cuda-compat/libcuda.so.1"); }

std::vector<std::string> Lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> OutputOf(const Command& command, const Environment& environment) {
  const Result result = RunCommand(command, environment);
  if (result.status != 0) {
    throw std::runtime_error(
        Cat(Join(command, " "), " ended with ", result.status, "\n", result.err));
  }
  return Lines(result.out);
}

std::vector<Symbol> ExportsOf(const std::string& library) {
  std::vector<Symbol> symbols;
  for (const std::string& line : OutputOf({"nm", "-DPg", "--defined-only", library})) {
    const std::string word = line.substr(0, line.find(' '));
    const bool names_a_version = line[word.size() + 1] == 'A';
    if (names_a_version) continue;
    const size_t at = word.rfind('@');
    const bool versioned = at != std::string::npos;
    symbols.push_back({word.substr(0, word.find('@')), versioned ? word.substr(at + 1) : "",
                       !versioned || word[at - 1] == '@'});
  }
  return symbols;
}

}  // namespace gpuguard::test
