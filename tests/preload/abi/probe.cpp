// probe LIBRARY REQUESTS: loads a vendor's library as a plug-in would, and answers each line of the
// file REQUESTS with a line of its own.
//
//   fetch ROUTE NAME VERSION FLAGS   status, query result, and which function was handed out
//   call NAME                        the status, when every argument is zero
//   create NAME                      the status, when the first argument is a place for a handle
//   log                              calls the driver that the library has loaded, to start a log

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

// Bound by the loader, if a preloaded library has them.
extern "C" [[gnu::weak]] int cuGetProcAddress(const char*, void**, int, uint64_t);
extern "C" [[gnu::weak]] int cuGetProcAddress_v2(const char*, void**, int, uint64_t, int*);

namespace {

using Fetch = int (*)(const char*, void**, int, uint64_t, int*);
// More than any function takes, in registers and on the stack. The callee ignores the rest.
using Call = int (*)(void*, long, long, long, long, long, long, long, std::array<long, 2>,
                     std::array<long, 2>, std::array<long, 2>, std::array<long, 2>);

void* library;

void* Need(const std::string& name) {
  void* function = dlsym(library, name.c_str());
  if (function != nullptr) return function;
  std::cerr << dlerror() << "\n";
  exit(2);
}

// The 4-argument form is called like the other, and so must leave the query result alone.
void* Route(const std::string& route) {
  if (route == "linked") return reinterpret_cast<void*>(cuGetProcAddress);
  if (route == "linked_v2") return reinterpret_cast<void*>(cuGetProcAddress_v2);
  if (!route.starts_with("itself")) return Need(route);
  void* itself = nullptr;
  reinterpret_cast<Fetch>(Need("cuGetProcAddress_v2"))(
      "cuGetProcAddress", &itself, route == "itself" ? 11030 : 12000, 0, nullptr);
  return itself;
}

// An exported name, or else an offset in the library.
std::string Identify(void* function) {
  Dl_info info{};
  if (function == nullptr) return "null";
  if (dladdr(function, &info) == 0) return "unset";
  if (info.dli_saddr == function) return info.dli_sname;
  const std::string path = info.dli_fname;
  return path.substr(path.rfind('/') + 1) + "+" +
         std::to_string(static_cast<char*>(function) - static_cast<char*>(info.dli_fbase));
}

void AnswerFetch(std::istream& requests) {
  std::string route;
  std::string name;
  int version = 0;
  uint64_t flags = 0;
  requests >> route >> name >> version >> flags;
  int result = -1;
  void* function = &result;
  const int status =
      reinterpret_cast<Fetch>(Route(route))(name.c_str(), &function, version, flags, &result);
  std::cout << status << " " << result << " " << Identify(function) << "\n";
}

void AnswerCall(std::istream& requests, void* first) {
  std::string name;
  requests >> name;
  const int status = reinterpret_cast<Call>(Need(name))(first, 0, 0, 0, 0, 0, 0, 0, {}, {}, {}, {});
  std::cout << name << " " << status << std::endl;
}

void AnswerLog() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) exit(3);
  std::cout << reinterpret_cast<int (*)()>(dlsym(driver, "cuCtxSynchronize"))() << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::cerr << dlerror() << "\n";
    return 2;
  }
  std::ifstream requests(argv[2]);
  for (std::string verb; requests >> verb;) {
    void* handle = nullptr;
    if (verb == "fetch") {
      AnswerFetch(requests);
    } else if (verb == "log") {
      AnswerLog();
    } else {
      AnswerCall(requests, verb == "create" ? &handle : nullptr);
    }
  }
}
