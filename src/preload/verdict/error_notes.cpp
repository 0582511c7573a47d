#include "preload/verdict/error_notes.h"

#include <atomic>
#include <string>

#include "base/status.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

// Programs copy the text into buffers of a fixed size; Triton's has 1,024 bytes.
constexpr size_t kLongestNote = 440;
constexpr size_t kShortestBlame = 160;

struct NotedText {
  std::string text;
  const NotedText* older;
};

struct ErrorNote {
  const Session* session;  // A forked child has another.
  Vendor vendor;
  int status;
  std::string note;
  ErrorNote* older;
  std::atomic<const NotedText*> texts = nullptr;  // A runtime and its driver may differ in words.
};

constinit std::atomic<ErrorNote*> newest_note = nullptr;

// Some programs use the text as a format.
std::string WithoutPercentSigns(std::string_view text) {
  std::string plain;
  for (const char letter : text) plain += letter == '%' ? "\\x25" : std::string(1, letter);
  return plain;
}

}  // namespace

void AddErrorNote(const Session& session, const log::Event& reporter, std::string_view blame) {
  if (!IsSticky(reporter.vendor, reporter.status)) return;
  const std::string& path = session.file.path();
  std::string where = path.empty() ? "" : Cat("; log: ", WithoutPercentSigns(Printable(path)));
  if (where.size() + kShortestBlame > kLongestNote) where = "; gpuguard list shows the log";
  auto* note = new ErrorNote{
      &session, reporter.vendor, reporter.status,
      Cat(" [gpuguard: ", Shorten(WithoutPercentSigns(blame), kLongestNote - where.size()), where,
          ']'),
      newest_note};
  while (!newest_note.compare_exchange_weak(note->older, note)) {
  }
}

const char* WithErrorNote(const Session& session, Vendor vendor, int status, const char* text) {
  ErrorNote* note = newest_note;
  while (note != nullptr &&
         (note->session != &session || note->vendor != vendor || note->status != status)) {
    note = note->older;
  }
  // A runtime may have got its text from the driver.
  if (note == nullptr || std::string_view(text).ends_with(note->note)) return text;
  const std::string whole = text + note->note;
  for (const NotedText* known = note->texts; known != nullptr; known = known->older) {
    if (known->text == whole) return known->text.c_str();
  }
  auto* fresh = new NotedText{whole, note->texts};
  while (!note->texts.compare_exchange_weak(fresh->older, fresh)) {
  }
  return fresh->text.c_str();
}

}  // namespace gpuguard::preload
