#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/parameters.h"
#include "model/races/memory.h"

namespace gpuguard::races {

// What a piece of work does to memory, as far as that can be told.
struct Effects {
  void Clear() {
    touches.clear();
    writes_unseen = signals = false;
  }

  std::vector<Touch> touches;
  bool writes_unseen = false;  // It may write through pointers that are not among those.
  bool signals = false;        // It may wait for the host or another stream, or tell them to go on.
};

// Tells from a kernel's name and parameters what one of its launches touches.
class Signature {
 public:
  // This demangles, and so needs a large stack.
  Signature(const std::string& mangled, const std::vector<log::Parameter>& layout);

  bool is_collective() const { return collective_; }
  // Adds to `effects`.
  void Read(const log::Event& launch, std::string_view arguments, Memory& memory, Effects& effects);

 private:
  // PyTorch's commonest kernels keep their pointers in structs, at places that are known.
  enum class Family : uint8_t { kOther, kVectorized, kUnrolled, kStrided, kReduction };

  struct Pointer {
    uint16_t argument;
    uint32_t offset;
    log::Access access;
    uint64_t element = 0;     // Its size; 0 if that is not known.
    bool may_be_end = false;  // Of a range that the pointer before it begins.
    bool may_be_indexed = false;
  };
  struct Integer {
    log::Parameter place;
    bool counts_threads = true;  // It has at every launch.
    uint64_t value = 0;          // At this launch.
  };

  void AddParameter(const TypedParameter& parameter, uint16_t argument, bool of_pytorch);
  void ReadOther(const log::Event& launch, std::string_view arguments, Memory& memory,
                 Effects& effects);
  void Measure(const log::Event& launch, const Pointer& pointer, Touch& touch) const;
  bool ReadPyTorch(const log::Event& launch, std::string_view arguments, Memory& memory,
                   Effects& effects) const;

  std::vector<log::Parameter> layout_;
  std::vector<Pointer> pointers_;
  std::vector<Integer> integers_;
  std::vector<log::Parameter> small_structs_;
  Family family_ = Family::kOther;
  bool collective_ = false;
  bool dense_ = false;         // It touches the first byte behind each pointer.
  bool sets_counter_ = false;  // PyTorch's fill of 64-bit integers.
  bool has_structs_ = false;
  bool has_constants_ = false;  // Among its template arguments.
  bool writes_unseen_ = false;
  bool signals_ = false;
  bool launched_ = false;
};

}  // namespace gpuguard::races
