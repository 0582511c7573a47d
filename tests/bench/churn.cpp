// Threads and libraries that come and go. It keeps the libraries that its arguments name loaded,
// but for the first, which it loads and unloads again and again.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/host.h"

namespace {

constexpr int kRepeats = 50;

void* Load(const char* path) {
  if (void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL)) return library;
  std::fprintf(stderr, "%s\n", dlerror());
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  std::map<std::string, std::vector<double>> times;
  const auto launch = [] { bench::Launch(); };
  bench::WarmUp();
  for (int i = 0; i < kRepeats; ++i) {
    times["thread"].push_back(bench::Microseconds([&] { std::thread(launch).join(); }));
  }

  for (int i = 2; i < argc; ++i) Load(argv[i]);
  for (int i = 0; i < kRepeats; ++i) {
    void* library = nullptr;
    times["dlopen"].push_back(bench::Microseconds([&] { library = Load(argv[1]); }));
    times["after_dlopen"].push_back(bench::Microseconds(launch));
    times["dlclose"].push_back(bench::Microseconds([&] { dlclose(library); }));
    times["after_dlclose"].push_back(bench::Microseconds(launch));
  }
  for (auto& [name, values] : times) {
    std::ranges::sort(values);
    bench::Print(name.c_str(), values[values.size() / 2]);
  }
}
