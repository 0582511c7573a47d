#pragma once

#include "model/call.h"

// After a fault the GPU completes nothing more, so each of HIP's waits would last for ever. This
// ends them, by completing HIP's signals in the GPU's place. AMD does not document that use.
namespace gpuguard::hooks {

// These track signals and queues. Call them after each is made and before it is destroyed.
void NoteRuntimeStarted(const void* hsa_function) noexcept;
void NoteRuntimeStopping() noexcept;
void NoteSignal(Address signal, int64_t first_value) noexcept;
void ForgetSignal(Address signal) noexcept;
void NoteQueue(Address queue) noexcept;
void ForgetQueue(Address queue) noexcept;

// False if the waits cannot be ended. Otherwise EndWaits must follow.
bool PrepareToEndWaits() noexcept;
// Stops every queue, and from then on completes those signals.
void EndWaits() noexcept;
// What a queue's read index is said to be. A stopped queue never makes room by itself.
uint64_t ReadIndexFor(Address queue, uint64_t real) noexcept;

}  // namespace gpuguard::hooks
