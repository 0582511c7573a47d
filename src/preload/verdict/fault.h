#pragma once

#include "preload/record/session.h"

namespace gpuguard::preload {

// `reporter` returned a sticky error. The first one gets a verdict, and so does any later one that
// the earlier ones cannot explain; the rest are echoes.
void OnFault(Session& session, ThreadState& thread, const log::Event& reporter,
             const log::Alarm& alarm = {});

// ROCm has reported a fault on a thread of its own, and waits for us before it aborts.
void OnAlarm(Session& session, ThreadState& thread, const log::Alarm& alarm, int status,
             int device);
// NVIDIA's driver has written the dump that GPUGUARD_COREDUMP armed, and is aborting.
void OnAbortAfterDump(Session& session, ThreadState& thread, const std::string& dump);
// Whether it names a thread of this process.
bool IsOwnDump(const std::string& path);
// At exit. The time that a verdict takes must not let a doomed program end as if all were well.
void AwaitAlarm(Session& session);
// GPUGUARD_HIP_FAULT=error is set, but a fault would lead to `action`.
void WarnThatRocmAborts(Session& session, log::FaultAction action);

}  // namespace gpuguard::preload
