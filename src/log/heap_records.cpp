#include "log/heap_records.h"

#include "base/checksum.h"

namespace gpuguard::log {

RecordHeader HeaderFor(Ref number, RecordKind kind, std::string_view body) {
  RecordHeader header{number, static_cast<uint32_t>(body.size()), static_cast<uint32_t>(kind), 0};
  Checksum sum;
  sum.Add(header);
  if (kind != RecordKind::kPadding) sum.AddAll(std::span(body));
  header.checksum = static_cast<uint32_t>(sum.value() ^ sum.value() >> 32) | 1;
  return header;
}

std::string EncodeRecord(Ref number, RecordKind kind, std::string_view body) {
  std::string record = std::string(BytesIn(HeaderFor(number, kind, body))).append(body);
  record.resize(StoredSize(body.size()));
  return record;
}

}  // namespace gpuguard::log
