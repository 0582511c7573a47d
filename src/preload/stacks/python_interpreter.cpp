#include "preload/stacks/python_interpreter.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <memory>
#include <string_view>

#include "base/dl_error.h"
#include "base/dynamic_section.h"
#include "base/forks.h"
#include "base/loader.h"

namespace gpuguard::stacks {
namespace {

constinit std::atomic<const PythonInterpreter*> found = nullptr;
constinit std::atomic<uint64_t> searched_at = 0;
// LinkMaps::loads() at the last search that found no interpreter.
constinit std::atomic<uint64_t> absent_at = 0;

// N for "3.N.M" or "3.N.M+"; 0 for anything else, such as a pre-release.
int ReleasedMinor(std::string_view version) {
  int minor = 0;
  if (version.starts_with("3.") && version.find_first_not_of("0123456789.+") == version.npos) {
    std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  }
  return minor;
}

int64_t MemberOffset(const PythonMember* members, std::string_view name) {
  for (; members != nullptr && members->name != nullptr; ++members) {
    if (members->name == name) return members->offset;
  }
  return -1;
}

// Holds a layout against what the interpreter says of its own code objects. This tells
// free-threaded builds from the others, and turns away trace-refs and patched ones.
bool Matches(const PythonLayout& layout, PythonPointer code_type, PythonPointer type_type) {
  if (Field(code_type, layout.object_type()) != type_type ||
      Field<int64_t>(code_type, layout.type_size()) != layout.code_size) {
    return false;
  }
  const auto* members = Field<const PythonMember*>(code_type, layout.type_members());
  return MemberOffset(members, "co_flags") > 0 && MemberOffset(members, "co_argcount") > 0 &&
         MemberOffset(members, "co_filename") == layout.code_file &&
         MemberOffset(members, "co_name") == layout.code_name &&
         MemberOffset(members, "co_firstlineno") == layout.code_first_line;
}

// An interpreter's symbols. The executable comes first, since it may have its own copy of the data.
class Scope {
 public:
  explicit Scope(const link_map& library) : executable_(*_r_debug.r_map), library_(library) {}

  template <class T = void*>
  T Find(const char* name) const {
    std::optional<Definition> symbol = executable_.Find(name, "");
    if (!symbol) symbol = library_.Find(name, "");
    return reinterpret_cast<T>(symbol ? symbol->address : nullptr);
  }

 private:
  DynamicSection executable_;
  DynamicSection library_;
};

std::unique_ptr<PythonInterpreter> Examine(const Scope& scope) {
  const auto get_version = scope.Find<const char* (*)()>("Py_GetVersion");
  if (get_version == nullptr) return nullptr;
  auto python = std::make_unique<PythonInterpreter>();
  const std::string_view banner = get_version();
  python->version = banner.substr(0, banner.find(' '));
  const int minor = ReleasedMinor(python->version);
  if (scope.Find("_Py_NegativeRefcount") != nullptr) {
    python->version += " (debug build)";
    return python;
  }

  const auto code_type = scope.Find<PythonPointer>("PyCode_Type");
  const auto type_type = scope.Find<PythonPointer>("PyType_Type");
  const auto text_type = scope.Find<PythonPointer>("PyUnicode_Type");
  const auto bytes_type = scope.Find<PythonPointer>("PyBytes_Type");
  const auto thread_state = scope.Find<PythonPointer (*)()>("PyGILState_GetThisThreadState");
  const auto is_finalizing =
      scope.Find<int (*)()>(minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  if (!code_type || !type_type || !text_type || !bytes_type || !thread_state || !is_finalizing)
    return python;
  for (const PythonLayout& layout : kPythonLayouts) {
    if (layout.minor != minor || !Matches(layout, code_type, type_type)) continue;
    python->layout = &layout;
    python->code_type = code_type;
    const auto* members = Field<const PythonMember*>(code_type, layout.type_members());
    python->code_flags = MemberOffset(members, "co_flags");
    python->code_arguments = MemberOffset(members, "co_argcount");
    python->this_thread_state = thread_state;
    python->is_finalizing = is_finalizing;
    python->hash_text = Field<PythonHash>(text_type, layout.type_hash());
    python->hash_bytes = Field<PythonHash>(bytes_type, layout.type_hash());
  }
  return python;
}

struct Candidate {
  std::string name;
  const link_map* permanent;  // Null if it may be unloaded, or may still be loading.
};

// Without dlsym, which waits for any dlopen, whose constructors may be waiting for this thread.
std::optional<Candidate> FindCandidate() {
  std::optional<Candidate> candidate;
  bool starved = false;
  HoldObjects([&](const LinkMaps& maps) {
    size_t size = 0;
    for (const link_map* map = maps.First(); map != nullptr; map = maps.After(map)) ++size;
    const size_t searched = maps.CountOlderThan(absent_at, size);
    size_t index = 0;
    for (const link_map* map = maps.First(); map != nullptr && !candidate; map = maps.After(map)) {
      if (index++ < searched) continue;
      const DynamicSection dynamic(*map);
      const auto entry = dynamic.Find("Py_GetVersion", "");
      if (!entry || !entry->is_function || !dynamic.Find("PyType_Type", "")) continue;
      try {
        const bool linked =
            map == maps.First() ||
            std::ranges::count(DynamicSection(*maps.First()).Needed(), dynamic.Soname()) != 0;
        candidate = {map->l_name, linked ? map : nullptr};
      } catch (const std::bad_alloc&) {
        starved = true;
      }
    }
    if (!candidate && !starved) absent_at = maps.loads();
  });
  if (starved) throw std::bad_alloc();
  return candidate;
}

// Other threads call into the library at any time from now on, so it must outlive a dlclose.
const link_map* Pin(const std::string& name) {
  if (!CanLoadLibraries()) return nullptr;
  const ForkDelay delay;
  const DlErrorKeeper keeper;
  link_map* map = nullptr;
  if (void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  }
  return map;
}

// Threads that race each do the search, with the same effect, so that none has to wait for another.
[[gnu::noinline]] const PythonInterpreter* SearchAgain(uint64_t stamp) {
  const link_map* library = nullptr;
  if (const std::optional<Candidate> candidate = FindCandidate()) {
    library = candidate->permanent;
    if (library == nullptr && LoaderIsBusy() && !LoaderIsStuck()) return found;
    if (library == nullptr) library = Pin(candidate->name);
  }
  PythonInterpreter* python = library != nullptr ? Examine(Scope(*library)).release() : nullptr;
  const PythonInterpreter* none = nullptr;
  if (!found.compare_exchange_strong(none, python)) delete python;
  searched_at = stamp;
  return found;
}

}  // namespace

const PythonInterpreter* FindPython() {
  if (const PythonInterpreter* python = found) return python;
  const uint64_t stamp = LoaderStamp();
  return searched_at != stamp ? SearchAgain(stamp) : found.load();
}

}  // namespace gpuguard::stacks
