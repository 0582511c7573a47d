// Prints the frames at return addresses in a file with a build id: symbolize FILE ADDRESS...
#include <cstdio>
#include <cstdlib>

#include "analysis/symbols/symbolizer.h"
#include "base/elf_file.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const gpuguard::Module module = {argv[1], gpuguard::ElfFile(argv[1]).BuildId()};
  gpuguard::symbols::Symbolizer symbolizer;
  for (int index = 2; index < argc; ++index) {
    for (const auto& frame : symbolizer.FramesAt(module, std::strtoull(argv[index], nullptr, 0))) {
      std::printf("%s %s:%u\n", frame.function.c_str(), frame.file.c_str(), frame.line);
    }
  }
  return 0;
}
