#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "base/op.h"

// The contract between the writer in the preload and every later reader; see
// docs/internals/log-format.md. Numbers are little-endian. Nothing here may move or be renumbered
// without a new kVersion; but sections may be added, and the header and the records of a table may
// grow at their ends.
namespace gpuguard::log {

inline constexpr std::array<char, 8> kMagic = {'G', 'P', 'U', 'G', 'U', 'A', 'R', 'D'};
inline constexpr uint32_t kVersion = 2;
inline constexpr uint64_t kHeaderSize = 8192;
inline constexpr char kExtension[] = ".gpuguard";
// By this much the header's last_ns may lag, so that threads do not fight over its cache line.
inline constexpr uint64_t kTimeGrainNs = 20'000;
inline constexpr size_t kMaxFrames = 256;
inline constexpr size_t kMaxText = size_t{256} << 10;

// The number of a record in the heap, or one of these.
using Ref = uint32_t;
inline constexpr Ref kNone = 0;
inline constexpr Ref kTruncated = 1;  // As a frame's `outer`: the stack went on.
inline constexpr Ref kDropped = 2;    // It did not fit.
inline constexpr Ref kFirstRef = 8;

enum class Memory : uint8_t {
  kNone,
  kDevice,
  kPool,
  kManaged,
  kPinned,
  kArray,
  kPhysical,
  kIpc,
  kTensor,  // One of PyTorch's, inside another block.
};
enum class StreamType : uint8_t { kNone, kLegacy, kPerThread, kBlocking, kNonBlocking, kUnknown };

struct Site {
  Ref native = kNone;
  Ref python = kNone;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the defaulted comparison.
  auto operator<=>(const Site&) const = default;
};

enum EventFlag : uint16_t {
  kReturned = 1,
  kCaptured = 2,        // Went into a graph, and did not run.
  kPythonInferred = 4,  // The Python stack is that of the thread that called backward().
  kNoSuspect = 8,       // Refused by the vendor, so it never ran.
  kFirstLaunch = 16,    // Of its kernel.
  kNewShape = 32,       // Its kernel has had other grids or blocks before, but never these.
  kRareShape = 64,      // With kNewShape: and those seldom changed.
  // It was submitted behind the marker with that value; see log/markers.h.
  kBehindEndMarker = 128,
  kBehindStartMarker = 256,
  kProgrammatic = 512,      // It may start as soon as the kernel before it on its stream has.
  kAnyOrder = 1024,         // It may start ahead of any work on its stream.
  kMayHaveRun = 2048,       // With kCaptured: HIP has yet to show that it made a node of it.
  kFenced = 0x1000,         // Its block ends at an unmapped page.
  kSeveralLayers = 0x2000,  // A suspect that stands for the same work in several modules.
  kInjected = 0x4000,       // GPUGUARD_FAIL_ALLOC made it fail.
  kRefused = 0x8000,        // By GPUGUARD_CHECK, or for the pointer of a failed allocation.
};

struct Event {
  uint64_t sequence = 0;  // From 1. Zero in an empty slot, and while the slot is being written.
  uint64_t start_ns = 0;  // Since the Unix epoch.
  uint64_t end_ns = 0;
  uint64_t ordinal = 0;  // Of this work on its stream, from 1.
  uint64_t launch = 0;   // Of this launch in the process, from 1.
  uint64_t address = 0;  // Block, destination, kernel, graph or event.
  uint64_t source = 0;
  uint64_t bytes = 0;  // For a launch, its dynamic shared memory.
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  Site site;
  Ref api = kNone;
  Ref kernel = kNone;  // Mangled.
  uint32_t thread = 0;
  uint32_t stream = 0;  // A Stream::id, or 0.
  int32_t status = 0;
  int16_t device = -1;
  uint16_t flags = 0;
  Op op = Op::kOther;
  Vendor vendor = Vendor::kCuda;
  Memory memory = Memory::kNone;
  StreamType stream_type = StreamType::kNone;
  uint32_t details = 0;  // Where its arguments or its graph lie; see log/details.h.
};

// Lives in slot `id % capacity`. A slot is reused only when all of its stream's work is proved.
struct Stream {
  uint64_t submitted = 0;
  uint64_t proved = 0;  // Work up to this ordinal has finished.
  uint64_t handle = 0;
  uint32_t id = 0;
  Vendor vendor = Vendor::kCuda;
  uint8_t marked = 0;  // Its slot among the markers is in use.
  std::array<uint8_t, 2> reserved{};
};

struct Allocation {
  uint64_t address = 0;  // 0 in an empty slot.
  uint64_t bytes = 0;
  uint64_t sequence = 0;
  Site site;
  uint32_t context = 0;
  int16_t device = -1;
  uint16_t flags = 0;
  Memory memory = Memory::kNone;
  Vendor vendor = Vendor::kCuda;
  uint8_t graph_pool = 0;  // A tensor was made in it during a capture.
  std::array<uint8_t, 5> reserved{};
};

// A block that is gone. `block.address` is 0 in an empty slot.
struct Freed {
  Allocation block;
  uint64_t sequence = 0;  // Of the call that freed it.
  Site site;
  Ref api = kNone;
  uint16_t flags = 0;
  uint16_t kept = 0;  // A graph points into it.
};

// Unfinished calls of one kernel, from one site, on one stream.
struct Unfinished {
  // The one that the evidence points to, or else the oldest. For a node of a graph, this is the
  // graph's launch with the node's kernel, shape and site.
  Event shown;
  uint64_t count = 0;
  uint64_t first_launch = 0;
  uint64_t last_launch = 0;
  Ref layout = kNone;     // Those of `shown`; see log/details.h.
  Ref arguments = kNone;  // Stored as text.

  // For nodes only.
  Site replay;
  uint32_t node = 0;  // From 1, among the graph's kernels, copies and sets.
  uint32_t nodes = 0;
  uint16_t replay_flags = 0;
  uint16_t node_flags = 0;

  uint32_t seemed_finished = 0;  // A proof covers `shown`, but the driver may have hidden a fault.
};

enum class AlarmCause : uint8_t {
  kNone,  // The error came back from a call.
  kMemoryFault,
  kTrap,
  kBeyondAperture,
  kIllegalInstruction,
  kQueueError,
  kReset,
  kEcc,
};

// What becomes of the process after an alarm.
enum class FaultAction : uint8_t {
  kAbort,
  kError,
  kErrorFromRocm,
  kAbortForCoreFile,
  kAbortByVariable,
  kAbortForOtherQueues,
  kAbortForLackOfMeans,
  kExit,  // By GPUGUARD_EXIT_ON.
};

constexpr bool Aborts(FaultAction action) {
  return action != FaultAction::kError && action != FaultAction::kErrorFromRocm &&
         action != FaultAction::kExit;
}

enum AlarmFlag : uint8_t {
  kHasAddress = 1,
  kImprecise = 2,
  kReadOnly = 4,
  kInHostMemory = 8,
};

// A fault that the vendor reported by a callback, and what lay around its address at that moment.
struct Alarm {
  uint64_t address = 0;  // Of the page.
  uint32_t code = 0;     // The vendor's own: a status, or a mask of reasons.
  AlarmCause cause = AlarmCause::kNone;
  FaultAction action = FaultAction::kAbort;
  uint8_t flags = 0;
  uint8_t reserved = 0;
  Freed holder;      // The live block in that page, or else the last one to be freed there.
  Allocation below;  // The nearest live ones.
  Allocation above;
};

// Ways in which work that was not recorded can cause a fault.
enum BlindSpot : uint32_t {
  kBypassedHooks = 1,
  kUnfollowedLaunch = 2,
  kMps = 4,
  kDeviceGraph = 8,
  kDynamicParallelism = 16,
  kOptix = 32,
  kGraphicsContext = 64,
  kDumpArmed = 128,  // With a core dump, work behind a fault can seem to finish.
};

struct Fault {
  uint32_t frozen = 0;  // Set last.
  uint32_t blind = 0;   // BlindSpot bits; set as they are learnt, until it is frozen.
  uint64_t lost = 0;    // Unfinished work whose details are gone.
  uint64_t echoes = 0;
  Event reporter;
  Alarm alarm;
};

enum class Access : uint8_t { kUnknown, kRead, kWrite, kAtomic };

// What NVIDIA's driver learnt of the first fault; all 0 if nothing. The page is in Fault::alarm.
struct GpuReport {
  uint64_t pc = 0;            // These three are of the first SM that had an error.
  uint64_t warp_address = 0;  // In shared or local memory, or a misaligned one.
  uint32_t warp_error = 0;    // The SM's status register.
  Ref kernel = kNone;         // Mangled: the one that holds the instruction of every such SM.
  uint32_t kernel_offset = 0;
  uint32_t static_shared_bytes = 0;  // Of that kernel.
  uint32_t stack_limit = 0;
  Ref assertion = kNone;             // The first line that the driver printed for a failed assert.
  Access access = Access::kUnknown;  // To the page.
  std::array<uint8_t, 7> reserved{};

  bool operator==(const GpuReport&) const = default;
};

enum class OomState : uint32_t { kEmpty, kPending, kUnrecovered };

// What became of an allocation failure, and why.
enum class OomOutcome : uint32_t {
  kThrown,
  kHandlerThrew,
  kModeReturn,
  kPinned,
  kGenericHandler,
  kNoHandler,
  kNoexcept,
  kInterpreter,
  kInFlight,
  kCallerRecovers,
  kBeneathRuntime,
  kNoCxxRuntime,
  kNoAllocation,    // Another call, such as a launch, found no room for what it needs.
  kAllocatorLimit,  // PyTorch refused by itself, with no call that failed.
};

// After a failure, this many are more than clean-up needs, which may launch a barrier or save a
// checkpoint.
inline constexpr uint64_t kLaunchesOfRealWork = 100;

struct Holder {
  uint64_t bytes = 0;
  uint64_t blocks = 0;
  Site site;
  uint16_t flags = 0;
  uint8_t tensors = 0;  // Its blocks are.
  std::array<uint8_t, 5> reserved{};
};

struct Oom {
  OomState state = OomState::kEmpty;
  OomOutcome outcome = OomOutcome::kNoHandler;
  Ref detail = kNone;  // The caller that recovers by itself.
  uint32_t attempts = 0;
  uint64_t count = 0;  // Failures at this site that were folded into this record.
  uint64_t held_bytes = 0;
  uint64_t held_blocks = 0;
  Event call;
  std::array<Holder, 8> holders{};
};

struct Section {
  uint64_t offset = 0;
  uint32_t record_size = 0;
  uint32_t capacity = 0;
  // For events, the newest sequence number. For streams and unrecovered allocation failures, how
  // many there are at least. Otherwise a high-water mark.
  uint64_t used = 0;
  uint64_t dropped = 0;  // For events: all with a higher sequence number are still there.
};

// A section's place in the directory. A reader skips those that it does not know.
enum SectionId {
  kEvents,
  kHeld,
  kEvidence,
  kStreams,
  kAllocations,
  kOoms,
  kHeap,
  kDetails,
  kFreed,
  kHints,
  kMarkers,
  kMisuses,
  kHangs,
  kUsage,
  kChecks,
  kLive,
  kProcess,
  kFreedTensors,
  kTensorShortages,
  kHolders,
};
inline constexpr size_t kDirectorySize = 48;

// The header's selector for markers that went on or off during the run. That for sync is then none.
inline constexpr char kAtTimes[] = "(at times)";

// A folder on a network gets copies of the live log.
enum class Copy : uint8_t {
  kOriginal,
  kInterim,  // Made while the process lived.
  kFinal,
};

// The job and the machine that a log comes from, and how its process exited. Zero means unknown.
struct Origin {
  Ref launcher = kNone;
  Ref job = kNone;
  uint32_t world_size = 0;
  uint32_t restarts = 0;
  Ref boot = kNone;       // The kernel's boot id.
  Ref live_path = kNone;  // Only if it is not in the log folder.
  Copy copy = Copy::kOriginal;
  uint8_t has_exit_status = 0;
  uint8_t exit_status = 0;
  std::array<uint8_t, 5> reserved{};
};

// Shows whether what is written only once is still as it was; see log/seal.h. All 0 if there is
// none. It is one word, so that a kill cannot part its halves.
struct alignas(uint64_t) Seal {
  uint32_t size = 0;  // How much it covers, in its section's records.
  uint32_t checksum = 0;
};

// How much a GPU can have resident at once; all 0 if unknown. The last three are for each SM.
struct Capacity {
  uint16_t multiprocessors = 0;
  uint16_t blocks = 0;
  uint16_t threads = 0;
  uint16_t shared_kib = 0;
};

struct Header {
  std::array<char, 8> magic{};
  uint32_t version = 0;
  uint16_t exited = 0;   // The process ended by exit or _exit.
  uint16_t stopped = 0;  // Recording ended early, after a failure of ours.
  uint64_t file_size = 0;
  uint64_t loaded_ns = 0;  // When the preload was loaded.
  uint64_t start_ns = 0;   // The first GPU call.
  uint64_t last_ns = 0;    // The newest GPU call, or the exit.
  uint64_t recovered_ooms = 0;
  int32_t pid = 0;
  int32_t parent_pid = 0;
  int32_t process_group = 0;
  int32_t rank = -1;
  Ref host = kNone;
  Ref command = kNone;
  Ref sync_setting = kNone;
  Ref newest_notice = kNone;
  Ref markers_setting = kNone;
  uint32_t graph_markers = 0;
  std::array<uint64_t, 64> peers{};  // For each GPU, a bit for each that it may have access to.
  uint64_t launches = 0;
  std::array<Section, kDirectorySize> sections{};
  Fault fault;
  std::array<std::array<Ref, 64>, 2> gpu_uuids{};  // By vendor and device.
  Origin origin;
  Seal fault_seal;
  uint64_t heap_tail = 0;  // Where the oldest record lies; the heap's `used` is the other end.
  Seal checks_seal;
  uint64_t file_id = 0;  // See log/file_id.h.
  uint64_t misuses = 0;  // At least so many are in their section.
  uint32_t execs = 0;    // Calls of exec that have not returned.
  uint8_t skipped_exit_handlers = 0;
  uint8_t end_signal = 0;  // In an interim copy: the job had been told to end, by this signal.
  std::array<uint8_t, 2> reserved{};
  // From 1, for a worker whose launcher numbers it only within its node.
  uint32_t node_rank = 0;
  uint32_t local_rank = 0;
  Ref first_path = kNone;  // Where the live log was made.
  // The calls that gave a fault after the first, and no echo of it. The unused have sequence 0.
  std::array<Event, 7> later_faults{};
  GpuReport gpu_report;
  std::array<Capacity, 64> capacities{};  // By CUDA device.
};

static_assert(sizeof(Header) <= kHeaderSize);
static_assert(sizeof(Event) == 128 && sizeof(Stream) == 32 && sizeof(Allocation) == 48);
static_assert(sizeof(Unfinished) == 184 && sizeof(Oom) == 424 && sizeof(Freed) == 72);

}  // namespace gpuguard::log
