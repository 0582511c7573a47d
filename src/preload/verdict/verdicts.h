#pragma once

#include <functional>

#include "preload/record/session.h"

// The verdicts that policies ask for. The caller holds no lock.
namespace gpuguard::preload {

// Tells `gpuguard run` that the log belongs to its job.
void AnnounceLog(Session& session);

void PrintOom(Session& session, ThreadState& thread, const log::Oom& oom);
// For one that is like an earlier one.
void PrintOomInOneLine(Session& session, ThreadState& thread, const log::Oom& oom);
// For an OutOfMemoryError of PyTorch's that the program has caught.
void PrintCaughtOom(Session& session, ThreadState& thread, const log::Oom& oom);

// This one may be called under the session's lock.
bool DeservesVerdict(const log::Misuse& misuse, const log::Header& header);
void PrintMisuse(Session& session, ThreadState& thread, const log::Misuse& misuse);

// What prints the verdict on the present hang; empty if there is none.
std::function<void()> FindHang(Session& session);

}  // namespace gpuguard::preload
