#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/races/copy_sources.h"
#include "model/races/replay.h"

namespace gpuguard::races {

// What the recorder knows of a launch besides its event. Null stands for not known.
struct Launch {
  Signature* kernel = nullptr;
  std::string_view arguments;
  Replay* graph = nullptr;
};

// Finds pieces of work that touch the same memory, one of them writing, with nothing to order them.
// The same calls in the same order give the same races. Not thread-safe.
class Detector {
 public:
  explicit Detector(CopySources::Digest digest) : sources_(std::move(digest)) {}

  // Every call goes to the first, and if it has succeeded to the second.
  void Begin(const Call& call, const log::Event& event);
  void End(const Call& call, const log::Event& event, const Launch& launch = {});
  void AllocateTensor(const log::Allocation& tensor) { memory_.AllocateTensor(tensor); }
  void FreeTensor(const log::Freed& tensor) { memory_.FreeTensor(tensor); }
  void ForgetTensors() { memory_.ForgetTensors(); }

  // What the copy or set with this sequence number does in its graph.
  std::optional<Transfer> Captured(uint64_t sequence) const;
  void ForgetCaptured() { captured_.clear(); }
  // No race is looked for while this holds; see Order::Obscure.
  bool obscured() const { return order_.obscured(); }
  std::vector<Race> TakeRaces() { return std::exchange(races_, {}); }

 private:
  // What only a function's name says.
  struct Traits {
    bool is_async;
    bool has_rows;
    bool to_symbol;
    bool from_symbol;
    bool waits_for_value;
    bool writes_value;
    bool may_order;
  };

  const Traits& TraitsOf(const Api& api);
  std::optional<Lane> LaneOf(const log::Event& event);
  void Obscure(Lane lane);
  Transfer TransferOf(const Call& call);

  void Allocate(const log::Event& event);
  void Free(const Call& call, const log::Event& event);
  void Capture(const Call& call, const log::Event& event);
  void EndOnStream(const Call& call, const log::Event& event, const Launch& launch, Lane lane);
  void EndOffStream(const Call& call, const log::Event& event);
  void Apply(const Work& work);
  void Run(const log::Event& event, const Launch& launch, Lane lane);
  void RunGraph(const log::Event& event, Replay* graph, Lane lane);
  void RunTransfer(const Call& call, const log::Event& event, Lane lane);
  void MeetCollective(Lane lane);

  Order order_;
  Memory memory_{order_};
  CopySources sources_;
  std::unordered_map<const Api*, Traits> traits_;
  std::map<uint64_t, Transfer> captured_;
  std::optional<int> only_device_;  // That has run kernels; -1 once there are several.
  Effects effects_;                 // Of the call in hand.
  std::vector<Race> races_;
};

}  // namespace gpuguard::races
