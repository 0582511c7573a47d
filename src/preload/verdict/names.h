#pragma once

#include <string>
#include <vector>

#include "base/modules.h"
#include "preload/record/session.h"

// Names of code, for the rest of the preload. All but the last three need a large stack.
namespace gpuguard::preload {

symbols::Symbolizer& SymbolizerOf(ThreadState& thread);

// From the symbol table alone. `address` is a return address.
std::string FunctionAt(ThreadState& thread, const LoadedModule& module, uintptr_t address);
// With those that were inlined there.
std::vector<std::string> FunctionsAt(ThreadState& thread, const LoadedModule& module,
                                     uintptr_t address);
// Whether its file is still the one that was loaded.
bool IsUnchanged(ThreadState& thread, const Module& module);
// The C and C++ runtimes, the vendors' libraries and the frameworks.
bool IsFramework(const Module& module);

// Every way in which a person might name one of the frames of `thread.event`.
std::vector<std::string> FrameNames(Session& session, ThreadState& thread);
std::string NameOfWork(Session& session, ThreadState& thread);
// For verdicts that are printed when no library can be loaded any more.
void PrepareToName();

}  // namespace gpuguard::preload
