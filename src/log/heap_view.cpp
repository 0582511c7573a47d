#include "log/heap_view.h"

#include <algorithm>
#include <cstring>

namespace gpuguard::log {
namespace {

constexpr size_t kLongestSource = 4096;

template <class Record>
std::optional<Record> StartOf(std::string_view bytes) {
  if (bytes.size() < sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, bytes.data(), sizeof record);
  return record;
}

}  // namespace

template <class Record>
std::optional<Record> HeapView::At(Ref ref) const {
  return StartOf<Record>(Bytes(ref, Record::kKind));
}

template <class Record, class Frame, class Convert>
Stack<Frame> HeapView::Walk(Ref ref, Convert convert) const {
  Stack<Frame> stack;
  while (stack.frames.size() < kMaxFrames) {
    const std::string bytes = Bytes(ref, Record::kKind);
    const auto record = StartOf<Record>(bytes);
    // A record refers only to earlier ones, so a damaged stack cannot go round in a circle.
    if (!record || record->outer >= ref) break;
    stack.frames.push_back(convert(*record, std::string_view(bytes).substr(sizeof(Record))));
    ref = record->outer;
  }
  stack.truncated = ref != kNone;
  return stack;
}

std::string HeapView::Bytes(Ref ref, RecordKind kind) const {
  return source_ != nullptr && ref >= kFirstRef ? source_->Find(ref, kind) : std::string();
}

std::string HeapView::Text(Ref ref) const {
  const std::string bytes = Bytes(ref);
  return (bytes.empty() && ref >= kFirstRef) || bytes.size() > kMaxText ? "?" : bytes;
}

Stack<NativeFrame> HeapView::Native(Ref ref) const {
  return Walk<NativeRecord, NativeFrame>(ref, [this](const NativeRecord& record, std::string_view) {
    NativeFrame frame{std::nullopt, record.offset};
    if (const auto module = At<ModuleRecord>(record.module)) {
      frame.module = {Text(module->path), Text(module->build_id), module->file_size,
                      module->modified_ns};
    }
    return frame;
  });
}

Stack<PythonFrame> HeapView::Python(Ref ref) const {
  const auto convert = [this](const PythonRecord& record, std::string_view rest) {
    PythonFrame frame{Text(record.file), Text(record.function), record.line};
    if (const auto notes = StartOf<PythonNotes>(rest)) {
      frame.is_wrapper = notes->is_wrapper != 0;
      frame.cell = notes->cell;
      frame.source = rest.substr(sizeof(PythonNotes), kLongestSource);
    }
    return frame;
  };
  return Walk<PythonRecord, PythonFrame>(Origin(ref).stack, convert);
}

OriginRecord HeapView::Origin(Ref ref) const {
  return At<OriginRecord>(ref).value_or(OriginRecord{.stack = ref});
}

std::vector<std::string> HeapView::Notices(Ref newest) const {
  constexpr size_t kMostNotices = 1000;
  std::vector<std::string> notices;
  for (auto record = At<NoticeRecord>(newest);
       record && record->previous < newest && notices.size() < kMostNotices;
       record = At<NoticeRecord>(newest)) {
    if (record->text >= kFirstRef) notices.push_back(Text(record->text));
    newest = record->previous;
  }
  std::ranges::reverse(notices);
  return notices;
}

}  // namespace gpuguard::log
