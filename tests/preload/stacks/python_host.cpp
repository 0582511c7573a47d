// Loads the libpython named by its argument late and privately, as a plug-in host does, and runs
// two interpreters one after the other. Prints the Python stack at each step. With a second
// argument it stops after loading.
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "base/loader.h"
#include "base/text.h"
#include "preload/stacks/python.h"

namespace stacks = gpuguard::stacks;

namespace {

uint64_t fingerprint = 0;

void Show(const char* moment) {
  const uint64_t previous = fingerprint;
  const uint64_t current = stacks::PythonFingerprint();
  if (current != 0) fingerprint = current;
  std::printf("%s: %s", moment, current == 0 ? "none" : current == previous ? "same" : "new");
  for (const gpuguard::PythonFrame& frame : stacks::PythonStack(1)) {
    std::printf(" %s:%u", frame.function.c_str(), frame.line);
  }
  std::printf("%s\n", stacks::UnsupportedPython().c_str());
}

template <class Result, class... Arguments>
Result Call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

// A PyMethodDef: extension modules such as ctypes cannot be imported into a private libpython.
const struct {
  const char* name;
  void* (*function)(void* self, void* argument);
  int flags;
  const char* doc;
} kShow = {"show",
           [](void*, void*) -> void* {
             Show("running");
             return nullptr;
           },
           /*METH_NOARGS*/ 4, nullptr};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  Show("absent");
  void* python = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (python == nullptr) return 2;
  Show("loaded");
  if (argc > 2) return 0;
  for (const char* name : {"one", "two"}) {
    Call<void>(python, "Py_Initialize");
    void* const null = nullptr;
    Call<int>(python, "PyObject_SetAttrString",
              Call<void*>(python, "PyImport_AddModule", "__main__"), "show",
              Call<void*>(python, "PyCFunction_NewEx", &kShow, null, null));
    // show() returns null, which Python turns into a SystemError.
    const std::string script =
        gpuguard::Cat("def ", name, "():\n try: show()\n except SystemError: pass\n", name, "()");
    Call<int>(python, "PyRun_SimpleStringFlags", script.c_str(), null);
    Call<void>(python, "Py_Finalize");
    Show("finalized");
  }
  const gpuguard::LoadCounts before = gpuguard::CountLoads();
  dlclose(python);
  gpuguard::NoteDlclose(before);
  Show("closed");
  return 0;
}
