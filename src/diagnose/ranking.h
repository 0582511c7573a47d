#pragma once

#include <vector>

#include "diagnose/findings.h"
#include "log/heap_view.h"

// How much each hint counts. `status` is the error that is to be explained, or 0 if none was seen.
namespace gpuguard::diagnose {

// From this weight on, a hint is worth a place on the one screen of a verdict.
inline constexpr int kTelling = 25;

// Whether such a pointer can cause that error.
bool Fits(log::ClueKind kind, int status);
int WeightOf(const log::Clue& clue, int status);
// That of its weightiest hint.
int WeightOf(const log::Event& work, const std::vector<log::Clue>& clues, int status);

// Takes them oldest first, gives each its reasons, and puts the likeliest first. `device` is where
// the error was seen, or -1.
void Rank(std::vector<Suspect>& suspects, int status, int device, const log::HeapView& heap);

}  // namespace gpuguard::diagnose
