#pragma once

#include "preload/record/session.h"

namespace gpuguard::preload {

// For a call that `may_block`, and has succeeded. It asks the vendor where the pointers lead, since
// HIP goes by them whatever direction it is told. The caller must hold no lock.
Waited WhatCopyWaitedFor(Session& session, const Call& call);

}  // namespace gpuguard::preload
