#pragma once

#include "log/format.h"

// The ways in which work may reach this process's GPUs unrecorded. Some are learnt before there is
// a log.
namespace gpuguard::preload {

void NoteUnseenWork(log::BlindSpot how) noexcept;
// The driver reads that setting once, as it starts; a program may change it before or after.
void LookForArmedDump() noexcept;
// Reads the headers of every loaded file, so it is for when there has been a fault.
void LookForUnseenCudaWork();
// Leaves a frozen fault as it is. The caller holds the session's lock.
void StoreBlindSpots(log::Fault& fault);

}  // namespace gpuguard::preload
