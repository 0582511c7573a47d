// Format 1 had a header of 4,096 bytes with 16 sections, and a heap of untyped records that were
// referred to by their offsets. Those offsets become their numbers, so the tables stay as they are.
#include "log/format1.h"

#include <cstddef>
#include <cstring>
#include <set>
#include <unordered_set>

#include "log/damage.h"
#include "log/graph.h"
#include "log/hint.h"
#include "log/reader.h"
#include "log/seal.h"
#include "log/sections.h"
#include "log/space.h"
#include "log/usage.h"
#include "log/waits.h"

namespace gpuguard::log {
namespace {

constexpr size_t kOldHeaderSize = 4096;
constexpr size_t kOldSections = 16;

Header HeaderOf(std::span<const char> log) {
  constexpr size_t kDirectory = offsetof(Header, launches);
  constexpr size_t kRest =
      offsetof(Header, later_faults) + sizeof(Header::later_faults) - offsetof(Header, fault);
  Header header;
  auto* bytes = reinterpret_cast<char*>(&header);
  std::memcpy(bytes, log.data(), kDirectory);
  std::memcpy(header.sections.data(), &log[kDirectory], kOldSections * sizeof(Section));
  std::memcpy(bytes + offsetof(Header, fault), &log[kDirectory + kOldSections * sizeof(Section)],
              kRest);
  header.version = kVersion;
  // Until its first use, a table was laid out as bytes.
  for (const SectionType& type : SectionTypes()) {
    Section& section = header.sections[type.id];
    if (section.record_size != 1 || section.used != 0) continue;
    section.record_size = type.record_size;
    section.capacity /= type.record_size;
  }
  return header;
}

// Gives each old record that is referred to its type.
class HeapConverter {
 public:
  explicit HeapConverter(std::string_view old) : old_(old) {}

  const std::string& records() const { return records_; }
  void AddAllOf(const Snapshot& log);

 private:
  void AddText(Ref ref);
  // Nothing if it has been added, or leads nowhere.
  template <class Record>
  std::optional<Record> AddRecord(Ref ref);
  void Add(Site site);
  void Add(const Event& event);
  void Add(const Freed& freed);
  void AddDetails(const Event& event, const Snapshot& log);
  void AddHeader(const Header& header);
  void AddUsage(const Usage& usage);

  const std::string_view old_;
  std::unordered_set<Ref> added_;
  std::set<std::pair<uint32_t, uint64_t>> graphs_;
  std::string records_;
};

void HeapConverter::AddText(Ref ref) {
  uint32_t length = 0;
  if (ref < kFirstRef || ref + sizeof length > old_.size() || added_.contains(ref)) return;
  std::memcpy(&length, &old_[ref], sizeof length);
  const std::string_view text = old_.substr(ref + sizeof length, length);
  // Only forged records overlap, and so add up to more than this.
  if (text.size() != length || length > kMaxText || records_.size() > 4 * old_.size()) return;
  added_.insert(ref);
  records_ += EncodeRecord(ref, RecordKind::kText, text);
}

template <class Record>
std::optional<Record> HeapConverter::AddRecord(Ref ref) {
  if (ref < kFirstRef || ref + sizeof(Record) > old_.size() || !added_.insert(ref).second) {
    return std::nullopt;
  }
  Record record{};
  std::memcpy(&record, &old_[ref], sizeof record);
  records_ += EncodeRecord(ref, Record::kKind, BytesIn(record));
  return record;
}

void HeapConverter::Add(Site site) {
  while (const auto frame = AddRecord<NativeRecord>(site.native)) {
    if (const auto module = AddRecord<ModuleRecord>(frame->module)) {
      AddText(module->path);
      AddText(module->build_id);
    }
    site.native = frame->outer;
  }
  while (const auto frame = AddRecord<PythonRecord>(site.python)) {
    AddText(frame->file);
    AddText(frame->function);
    site.python = frame->outer;
  }
}

void HeapConverter::Add(const Event& event) {
  Add(event.site);
  AddText(event.api);
  AddText(event.kernel);
}

void HeapConverter::Add(const Freed& freed) {
  Add(freed.block.site);
  Add(freed.site);
  AddText(freed.api);
}

void HeapConverter::AddDetails(const Event& event, const Snapshot& log) {
  if (event.op == Op::kLaunch) AddText(log.details.ArgumentsOf(event).value_or(Arguments()).layout);
  if (event.op != Op::kGraphLaunch || !graphs_.emplace(event.details, event.address).second) return;
  const Graph graph = GraphOf(event, log).value_or(Graph());
  for (const Node& node : graph.nodes) {
    Add(node.record.site);
    AddText(node.record.kernel);
    AddText(node.arguments.layout);
  }
}

void HeapConverter::AddHeader(const Header& header) {
  const Origin& origin = header.origin;
  for (const Ref text :
       {header.host, header.command, header.sync_setting, header.markers_setting, header.first_path,
        origin.launcher, origin.job, origin.boot, origin.live_path}) {
    AddText(text);
  }
  for (const auto& uuids : header.gpu_uuids) {
    for (const Ref uuid : uuids) AddText(uuid);
  }
  for (Ref ref = header.newest_notice; const auto notice = AddRecord<NoticeRecord>(ref);) {
    AddText(notice->text);
    ref = notice->previous;
  }
  Add(header.fault.reporter);
  for (const Event& event : header.later_faults) Add(event);
  Add(header.fault.alarm.holder);
  Add(header.fault.alarm.below.site);
  Add(header.fault.alarm.above.site);
}

void HeapConverter::AddUsage(const Usage& usage) {
  for (const Shortage& shortage : usage.shortages) {
    for (const Shortage::Share& share : shortage.libraries) AddText(share.library);
  }
  for (const Total& total : usage.totals) AddText(total.library);
  for (const AccountRecord& record : usage.accounts) {
    Add(record.account.site);
    AddText(record.account.library);
  }
}

void HeapConverter::AddAllOf(const Snapshot& log) {
  AddHeader(log.header);
  for (const Event& event : log.events) {
    Add(event);
    AddDetails(event, log);
  }
  for (const Unfinished& work : log.Used<Unfinished>(kEvidence)) {
    Add(work.shown);
    Add(work.replay);
    AddText(work.layout);
    AddText(work.arguments);
  }
  for (const Allocation& block : log.Used<Allocation>(kAllocations)) Add(block.site);
  for (const Freed& freed : log.Used<Freed>(kFreed)) Add(freed);
  for (const Hint& hint : log.Used<Hint>(kHints)) Add(hint.where);
  for (const Wait& wait : WaitSlots(log)) Add(wait.call);
  for (const Oom& oom : log.ooms) {
    Add(oom.call);
    AddText(oom.detail);
    for (const Holder& holder : oom.holders) Add(holder.site);
  }
  for (const Misuse& misuse : log.misuses) {
    for (const Event& event : {misuse.cause, misuse.reader, misuse.context}) Add(event);
  }
  for (const Violation& violation : log.violations) {
    for (const Event& event : {violation.call, violation.failure}) Add(event);
    for (const Event& event : violation.suspects) Add(event);
    Add(violation.hint.where);
    AddText(violation.layout);
    AddText(violation.arguments);
  }
  try {
    if (const std::optional<Usage> usage = ReadUsage(log)) AddUsage(*usage);
  } catch (const ReadError&) {
    // The reader reports it.
  }
}

// `mended` describes `log`. The sections are laid end to end, and the heap is last.
Image Relocate(std::span<const char> log, Header mended, std::string_view heap) {
  Header header = mended;
  header.file_size = kHeaderSize;
  header.heap_tail = 0;
  header.sections[kHeap] = {0, 1, static_cast<uint32_t>(heap.size()), heap.size(),
                            mended.sections[kHeap].dropped};
  for (const SectionType& type : SectionTypes()) {
    Section& section = header.sections[type.id];
    if (section.record_size > type.record_size) section.capacity = 0;
    section.offset = section.capacity != 0 ? header.file_size : 0;
    if (section.capacity == 0) section.record_size = 0;
    header.file_size += (uint64_t{section.capacity} * section.record_size + 7) / 8 * 8;
  }
  Image image(header.file_size);
  image.header() = header;
  for (const SectionType& type : SectionTypes()) {
    const Section& to = header.sections[type.id];
    const size_t size = size_t{to.capacity} * to.record_size;
    if (size == 0) continue;
    image.Put(to.offset,
              type.id == kHeap ? heap : log.subspan(mended.sections[type.id].offset, size));
  }
  return image;
}

}  // namespace

Image MigrateFormat1(std::span<const char> log) {
  if (log.size() < kOldHeaderSize) throw ReadError("the log is cut short, inside its header");
  Header header = HeaderOf(log);
  Seal seal;
  std::memcpy(static_cast<void*>(&seal), &header.heap_tail, sizeof seal);
  Section& heap = header.sections[kHeap];
  heap.used = std::max<uint64_t>(heap.used, seal.size);
  std::vector<std::string> damage = MendSections(header, log.size(), kOldHeaderSize);
  if (log.size() > header.file_size) damage.push_back(HasGrownBy(log.size() - header.file_size));

  // The first logs left room for the accounts, but kept none.
  const std::span<const char> accounts = WrittenPart(log, header, kUsage);
  if (header.sections[kUsage].used == 0 && LeadingBlocks(accounts, true) == accounts.size()) {
    header.sections[kUsage] = {};
  }
  const std::span<const char> old = WrittenPart(log, header, kHeap);
  if (seal.checksum != 0 && seal.size >= kFirstRef && seal.size <= old.size()) {
    const Checksum sum = Checksum().AddAll(old.first(seal.size).subspan(kFirstRef));
    if (SealOf(seal.size, sum).checksum != seal.checksum) damage.push_back(IsDamagedAt(kHeap));
  }
  HeapConverter converter({old.data(), old.size()});
  const Image tables = Relocate(log, header, {});
  converter.AddAllOf(Read(tables.memory()));
  Image image = Relocate(log, header, converter.records());
  image.damage = std::move(damage);
  return image;
}

}  // namespace gpuguard::log
