#pragma once

#include <string_view>

// Writes to the host's stderr without harm to the host. Nothing here allocates.
namespace gpuguard {

// Number 2 goes to the next file that the host opens if stderr is closed, and our text must not end
// up in that file. So a file counts as stderr only if it was that at the start, was put there on
// purpose, or is also stdout.
void NoteFirstStderr() noexcept;
void NoteStderrRedirected() noexcept;
bool HasStderr() noexcept;
// Likewise for number 1.
void NoteStdoutRedirected() noexcept;
bool HasStdout() noexcept;

// Drops what stderr has not taken within a second, and from then on what it does not take at once.
void WriteToStderr(std::string_view text) noexcept;

}  // namespace gpuguard
