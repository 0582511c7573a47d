#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "log/format.h"

// The heap holds names and stack frames as typed records. A reference is a record's number, which
// is never used again, so records can move, and a reference to one that is gone leads nowhere.
namespace gpuguard::log {

// A reader skips the kinds that it does not know.
enum class RecordKind : uint8_t {
  kPadding,
  kText,
  kModule,
  kNative,
  kPython,
  kNotice,
  kGraph,
  kOrigin,
};

// Its body follows, and is padded to a multiple of 4 bytes.
struct RecordHeader {
  Ref number;
  uint32_t size : 28;
  uint32_t kind : 4;
  uint32_t checksum;
};

// A record refers only to earlier ones, and its references come first.
struct ModuleRecord {
  static constexpr RecordKind kKind = RecordKind::kModule;
  Ref path;
  Ref build_id;
  uint64_t file_size;
  uint64_t modified_ns;
};
struct NativeRecord {
  static constexpr RecordKind kKind = RecordKind::kNative;
  Ref outer;
  Ref module;  // kNone for generated code.
  uint64_t offset;
};
struct PythonRecord {
  static constexpr RecordKind kKind = RecordKind::kPython;
  Ref outer;
  Ref file;
  Ref function;
  uint32_t line;
};
// May follow a PythonRecord in its body, and is followed by the frame's source.
struct PythonNotes {
  uint32_t cell;
  uint32_t is_wrapper;
};
// Takes the place of a Site's Python stack, for work that PyTorch does for a model.
struct OriginRecord {
  static constexpr RecordKind kKind = RecordKind::kOrigin;
  Ref stack = kNone;
  Ref layer = kNone;        // The module's path, which is empty for the model itself.
  Ref layer_type = kNone;   // Its class. kNone if no module is known.
  Ref forward = kNone;      // In backward, the stack or the origin of the forward op.
  uint32_t recomputed = 0;  // It is forward code that runs again in backward.
};
struct NoticeRecord {
  static constexpr RecordKind kKind = RecordKind::kNotice;
  Ref previous;
  Ref text;
};

constexpr size_t ReferencesIn(RecordKind kind) {
  using enum RecordKind;
  if (kind == kOrigin) return 4;
  return kind == kPython ? 3 : kind == kModule || kind == kNative || kind == kNotice ? 2 : 0;
}

constexpr size_t StoredSize(size_t body) { return sizeof(RecordHeader) + (body + 3) / 4 * 4; }

// The checksum of padding leaves its body out.
RecordHeader HeaderFor(Ref number, RecordKind kind, std::string_view body);
std::string EncodeRecord(Ref number, RecordKind kind, std::string_view body);

template <class Record>
std::string_view BytesIn(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

}  // namespace gpuguard::log
