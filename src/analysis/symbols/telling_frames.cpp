#include "analysis/symbols/telling_frames.h"

#include <algorithm>
#include <set>

#include "analysis/symbols/ownership.h"

namespace gpuguard::symbols {
namespace {

// With so many frames beneath the user's, a package is running the program, and not just helping.
constexpr size_t kDepthOfADriver = 3;

struct Candidate {
  const PythonFrame* frame;
  bool is_users;

  bool IsForward() const { return frame->function == "forward"; }
};

std::vector<Candidate> CandidatesIn(std::span<const PythonFrame> stack) {
  std::vector<Candidate> candidates;
  for (const bool with_wrappers : {false, true}) {
    for (const PythonFrame& frame : stack) {
      // Code from a string is generated, as by torch.compile, unless it is the program (python -c).
      const bool generated = frame.file == "<string>" && stack.back().file != frame.file;
      const Owner owner = generated ? Owner::kFramework : OwnerOfPython(frame.file);
      // A wrapper that is innermost has made the call itself.
      const bool folded = frame.is_wrapper && !with_wrappers && &frame != stack.data();
      if (owner != Owner::kFramework && !folded)
        candidates.push_back({&frame, owner == Owner::kUser});
    }
    if (!candidates.empty()) break;
  }
  const auto outermost = std::find_if(candidates.rbegin(), candidates.rend(),
                                      [](const Candidate& one) { return one.is_users; });
  if (outermost != candidates.rend()) candidates.erase(outermost.base(), candidates.end());
  if (candidates.empty()) {
    for (const PythonFrame& frame : stack) candidates.push_back({&frame, false});
  }
  return candidates;
}

// `inner` are the frames that `user` has called, which is null if no frame is the user's.
size_t KeyFrame(std::span<const Candidate> inner, const Candidate* user) {
  // A file whose modules call each other is a model's. One with a single module on the stack holds
  // building blocks, such as activations.
  for (size_t i = 0; i < inner.size(); ++i) {
    const auto is_module_there = [&](const Candidate& other) {
      return other.IsForward() && other.frame->file == inner[i].frame->file;
    };
    if (std::ranges::count_if(inner, is_module_there) > 1) return i;
  }
  if (user != nullptr && user->IsForward()) return inner.size();
  for (size_t i = inner.size(); i-- != 0;) {
    if (inner[i].IsForward()) return i;
  }
  return user == nullptr || inner.size() >= kDepthOfADriver ? 0 : inner.size();
}

}  // namespace

std::vector<PythonFrame> TellingFrames(std::span<const PythonFrame> stack, size_t limit) {
  const std::vector<Candidate> all = CandidatesIn(stack);
  const size_t user = std::ranges::find(all, true, &Candidate::is_users) - all.begin();
  const size_t key = KeyFrame(std::span(all).first(user), user < all.size() ? &all[user] : nullptr);
  std::set<size_t> chosen;
  const auto choose = [&](size_t place) {
    if (place < all.size() && chosen.size() < limit) chosen.insert(place);
  };
  for (const size_t place : {key, user, size_t{0}, key + 1}) choose(place);
  for (size_t place = 0; place < all.size(); ++place) choose(place);

  std::vector<PythonFrame> frames;
  frames.reserve(chosen.size());
  for (const size_t place : chosen) frames.push_back(*all[place].frame);
  return frames;
}

}  // namespace gpuguard::symbols
