#pragma once

#include <string>
#include <string_view>

#include "analysis/render/finding_writer.h"

// What a verdict adds from a faulting address, and when ROCm has reported the fault by a callback.
namespace gpuguard::render {

std::string_view NameOf(log::AlarmCause cause);
std::string_view NameOf(diagnose::Place::Kind kind);
// Such as "4 KiB past the block allocated at cache.py:19 in grow (1 MiB on GPU 0)".
std::string PlaceText(const diagnose::Place& place, const diagnose::FaultFinding& fault,
                      const log::Snapshot& log, SiteNamer& namer);
std::string_view FaultActionText(log::FaultAction action);

// Nothing if the address is not known.
void WriteAddress(FindingWriter& out, const diagnose::FaultFinding& fault);
void WriteAlarm(FindingWriter& out, const diagnose::FaultFinding& fault);

}  // namespace gpuguard::render
