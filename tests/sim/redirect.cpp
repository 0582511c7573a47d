// An LD_AUDIT library that sends each request for a vendor's library to the simulated one.
//
// LD_LIBRARY_PATH loses to an RPATH and to an absolute path, and PyTorch uses both. LD_PRELOAD
// would put the simulator in the global scope, where a program's own runtime often is not.
//
// It calls no library, since it would get a second copy of each in every process.
#include <link.h>

namespace {

struct Redirect {
  const char* name;
  const char* path;
};

#define SIM_REDIRECT(name) \
  { name, SIM_LIB_DIR "/" name }
constexpr Redirect kRedirects[] = {
    SIM_REDIRECT("libcuda.so"),
    SIM_REDIRECT("libcuda.so.1"),
    SIM_REDIRECT("libcudart.so.12"),
    SIM_REDIRECT("libcudart.so.13"),
    SIM_REDIRECT("libcublas.so.12"),
    SIM_REDIRECT("libcublasLt.so.12"),
    SIM_REDIRECT("libcublas.so.13"),
    SIM_REDIRECT("libcublasLt.so.13"),
    SIM_REDIRECT("libhsa-runtime64.so.1"),
};

bool Equal(const char* left, const char* right) {
  for (; *left == *right; ++left, ++right) {
    if (*left == '\0') return true;
  }
  return false;
}

}  // namespace

extern "C" unsigned la_version(unsigned) { return 1; }

extern "C" char* la_objsearch(const char* name, uintptr_t*, unsigned stage) {
  const char* file = name;
  for (const char* letter = name; *letter != '\0'; ++letter) {
    if (*letter == '/') file = letter + 1;
  }
  for (const Redirect& redirect : kRedirects) {
    if (stage == LA_SER_ORIG && Equal(file, redirect.name)) return const_cast<char*>(redirect.path);
  }
  return const_cast<char*>(name);
}
