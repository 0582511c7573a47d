#include "hooks/scope.h"

#include <algorithm>

#include "base/dynamic_section.h"
#include "base/late_load.h"
#include "base/text.h"

namespace gpuguard::hooks {

Objects::Objects(const LinkMaps& maps) : list_(maps) {
  for (const link_map* map = maps.First(); map != nullptr; map = maps.After(map)) {
    if (map->l_ld == _DYNAMIC) ours_ = maps_.size();
    maps_.push_back(map);
  }
}

std::optional<size_t> Objects::Holding(const void* address) const {
  const auto at = reinterpret_cast<uintptr_t>(address);
  if (const auto object = ObjectAt(at)) {
    const auto found = std::ranges::find(maps_, object->Dynamic(), &link_map::l_ld);
    if (found != maps_.end()) return found - maps_.begin();
  }
  if (at == 0 || !LoaderIsStuck()) return std::nullopt;
  // The segments cannot be had then, before glibc 2.35. Code lies below the dynamic section.
  std::optional<size_t> nearest;
  for (size_t place = 0; place < size(); ++place) {
    const link_map& map = *maps_[place];
    if (map.l_addr <= at && address <= map.l_ld) nearest = place;
  }
  return nearest;
}

std::optional<size_t> Objects::Named(std::string_view name) const {
  if (sonames_.empty()) {
    for (const link_map* map : maps_) sonames_.push_back(DynamicSection(*map).Soname());
  }
  const auto by_soname = std::ranges::find(sonames_, name);
  if (by_soname != sonames_.end()) return by_soname - sonames_.begin();
  for (size_t place = 0; place < size(); ++place) {
    if (BaseName(maps_[place]->l_name) == BaseName(name)) return place;
  }
  return std::nullopt;
}

const std::vector<size_t>& Objects::NeededBy(size_t place) const {
  needed_.resize(size());
  std::optional<std::vector<size_t>>& needed = needed_[place];
  if (!needed) {
    needed.emplace();
    for (const std::string_view name : DynamicSection(*maps_[place]).Needed()) {
      if (const auto found = Named(name)) needed->push_back(*found);
    }
  }
  return *needed;
}

std::vector<size_t> Objects::GroupOf(size_t root) const {
  std::vector<size_t> group = {root};
  std::vector<bool> listed(size());
  listed[root] = true;
  for (size_t next = 0; next < group.size(); ++next) {
    for (const size_t place : NeededBy(group[next])) {
      if (!listed[place]) group.push_back(place);
      listed[place] = true;
    }
  }
  return group;
}

std::vector<size_t> Objects::LocalScopeOf(size_t member) const {
  std::vector<size_t> scope;
  if (CameWithProgram(member)) return scope;
  std::vector<bool> covered(size());
  for (size_t root = 0; root < size(); ++root) {
    // What came as a dependency has no group of its own.
    if (covered[root]) continue;
    const std::vector<size_t> group = GroupOf(root);
    for (const size_t place : group) covered[place] = true;
    if (std::ranges::find(group, member) != group.end()) {
      scope.insert(scope.end(), group.begin(), group.end());
    }
  }
  return scope;
}

bool Objects::CameWithProgram(size_t place) const { return place <= std::ranges::max(GroupOf(0)); }

void* Objects::Search(std::span<const size_t> scope, const char* name, const char* version) const {
  for (const size_t place : scope) {
    if (place == ours_) continue;
    if (const auto found = DynamicSection(*maps_[place]).Find(name, version)) return found->address;
  }
  return nullptr;
}

std::vector<size_t> Objects::Providers(const char* name, const char* version) const {
  std::vector<size_t> providers;
  for (size_t place = ours_ + 1; place < size(); ++place) {
    if (DynamicSection(*maps_[place]).Find(name, version)) providers.push_back(place);
  }
  return providers;
}

void* NextInGlobalScope(const Objects& objects, const char* name, const char* version) {
  // Another thread's dlopen may be moving the list, so an entry counts only if it is a known one.
  for (const link_map* map : GlobalScope()) {
    for (size_t place = objects.ours() + 1; place < objects.size(); ++place) {
      if (&objects[place] != map) continue;
      if (void* found = objects.Search({&place, 1}, name, version)) return found;
    }
  }
  return nullptr;
}

}  // namespace gpuguard::hooks
