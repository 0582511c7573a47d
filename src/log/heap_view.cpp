#include "log/heap_view.h"

#include <algorithm>
#include <cstring>

namespace gpuguard::log {

template <class Record>
std::optional<Record> HeapView::At(Ref ref) const {
  const std::string bytes = Bytes(ref, Record::kKind);
  if (bytes.size() < sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, bytes.data(), sizeof record);
  return record;
}

template <class Record, class Frame, class Convert>
Stack<Frame> HeapView::Walk(Ref ref, Convert convert) const {
  Stack<Frame> stack;
  while (stack.frames.size() < kMaxFrames) {
    const auto record = At<Record>(ref);
    // A record refers only to earlier ones, so a damaged stack cannot go round in a circle.
    if (!record || record->outer >= ref) break;
    stack.frames.push_back(convert(*record));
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
  return Walk<NativeRecord, NativeFrame>(ref, [this](const NativeRecord& record) {
    NativeFrame frame{std::nullopt, record.offset};
    if (const auto module = At<ModuleRecord>(record.module)) {
      frame.module = {Text(module->path), Text(module->build_id), module->file_size,
                      module->modified_ns};
    }
    return frame;
  });
}

Stack<PythonFrame> HeapView::Python(Ref ref) const {
  return Walk<PythonRecord, PythonFrame>(ref, [this](const PythonRecord& record) {
    return PythonFrame{Text(record.file), Text(record.function), record.line};
  });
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
