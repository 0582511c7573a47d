#pragma once

#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/heap_view.h"

// How much each hint counts. `status` is the error that is to be explained, or 0 if none was seen.
namespace gpuguard::diagnose {

// From this weight on, a hint is worth a place on the one screen of a verdict.
inline constexpr int kTelling = 25;
// From this weight on, a hint outweighs the GPU that a kernel is on and the kind that it is of.
inline constexpr int kStrong = 70;

// Each of these outweighs all before it.
inline constexpr int kReturnedTheError = 1000;
inline constexpr int kFitsTheAddress = 2000;
inline constexpr int kNamedByGpu = 4000;
inline constexpr int kGotFailedPointer = 8000;

// Whether such a pointer can cause that error.
bool Fits(log::HintKind kind, int status);
int WeightOf(const log::Hint& hint, int status);
// That of its weightiest hint.
int WeightOf(const log::Event& work, const std::vector<log::Hint>& hints, int status);

// Takes them oldest first, gives each its reasons and its weight, and puts the weightiest first.
// `device` is where the error was seen, or -1.
void Rank(std::vector<Suspect>& suspects, int status, int device, const log::HeapView& heap);

// How many of the first a hint sets apart. One that fits all of them alike sets none apart.
size_t CountHinted(const std::vector<Suspect>& suspects);
// The only suspect, or the one that outweighs every other; or null.
const Suspect* SingledOut(const std::vector<Suspect>& suspects);

}  // namespace gpuguard::diagnose
