#pragma once

#include <string_view>

#include "log/format.h"

// The ways in which work may reach this process's GPUs unrecorded. Some are learnt before there is
// a log.
namespace gpuguard::preload {

void NoteUnseenWork(log::BlindSpot how) noexcept;
// The driver reads that setting once, as it starts; a program may change it before or after.
void LookForArmedDump() noexcept;
// Reads the headers of every loaded file, so it is for when there has been a fault.
void LookForUnseenCudaWork();
// log::BlindSpot bits.
uint32_t UnseenWork() noexcept;

// Says in the report what cannot be seen. If that could be a launch, no verdict is certain.
void NoteBlindSpot(Vendor vendor, bool hides_launches, std::string_view text) noexcept;
bool MayMissLaunches(Vendor vendor) noexcept;

}  // namespace gpuguard::preload
