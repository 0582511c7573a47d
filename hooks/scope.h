#pragma once

#include <link.h>

#include <new>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/loader.h"

// The loader's search orders, worked out from its tables. dlsym would tell, but it waits for any
// dlopen in progress, whose constructors may be waiting for this thread.
namespace gpuguard::hooks {

// The loaded objects, each known by its place in the order of loading.
class Objects {
 public:
  explicit Objects(const LinkMaps& maps);

  const LinkMaps& list() const { return list_; }
  size_t size() const { return maps_.size(); }
  const link_map& operator[](size_t place) const { return *maps_[place]; }
  // The place of this library. Those before it are the executable and earlier preloads.
  size_t ours() const { return ours_; }

  std::optional<size_t> Holding(const void* address) const;
  std::optional<size_t> Named(std::string_view name) const;
  // `root` and all that it depends on, in the order in which a handle is searched.
  std::vector<size_t> GroupOf(size_t root) const;
  // What `member` searches after the global scope: each group that it is a part of.
  std::vector<size_t> LocalScopeOf(size_t member) const;
  // Those that were loaded with the program start the global scope, in the order of loading.
  bool CameWithProgram(size_t place) const;

  // The first definition in `scope`, other than ours; or null.
  void* Search(std::span<const size_t> scope, const char* name, const char* version) const;
  // The places after ours that define `name`.
  std::vector<size_t> Providers(const char* name, const char* version) const;

 private:
  const std::vector<size_t>& NeededBy(size_t place) const;

  LinkMaps list_;
  std::vector<const link_map*> maps_;
  size_t ours_ = 0;
  mutable std::vector<std::string_view> sonames_;
  mutable std::vector<std::optional<std::vector<size_t>>> needed_;
};

// The first definition after ours in the global scope, or null. For a library that came late, whose
// own RTLD_NEXT searches only what it depends on.
void* NextInGlobalScope(const Objects& objects, const char* name, const char* version);

// Gives `ask` the objects, and keeps them loaded meanwhile; it must call no dl* function. Without
// memory, the answer is an empty one.
template <class Ask>
auto AskObjects(Ask ask) noexcept {
  decltype(ask(std::declval<const Objects&>())) answer{};
  HoldObjects([&](const LinkMaps& maps) {
    try {
      answer = ask(Objects(maps));
    } catch (const std::bad_alloc&) {
      answer = {};
    }
  });
  return answer;
}

}  // namespace gpuguard::hooks
