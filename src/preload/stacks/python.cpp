#include "preload/stacks/python.h"

#include <array>
#include <bit>
#include <new>
#include <string_view>
#include <utility>

#include "preload/stacks/mix.h"
#include "preload/stacks/python_interpreter.h"
#include "preload/stacks/python_objects.h"

namespace gpuguard::stacks {
namespace {

constexpr size_t kMaxFrames = 1024;

// Values of a frame's owner. Those above are the interpreter's own entry frames (3.12 on).
constexpr uint8_t kOwnedByGenerator = 1;
constexpr uint8_t kOwnedByFrameObject = 2;

// The layout stands apart, so that it can be a constant.
struct Python {
  const PythonInterpreter& runtime;
  const PythonLayout& layout;
};

struct Frame {
  PythonPointer address;
  PythonPointer code;
  int64_t position;
};

PythonPointer ReferenceAt(PythonPointer frame, int offset) {
  constexpr uintptr_t kTagBits = 3;  // Of a _PyStackRef, from 3.14 on.
  return reinterpret_cast<PythonPointer>(Field<uintptr_t>(frame, offset) & ~kTagBits);
}

// At shutdown the main thread frees the states of daemon threads, though not their frames. So what
// was read from the state counts only if the shutdown had still not begun afterwards.
PythonPointer InnermostFrame(const Python& python) {
  if (python.runtime.is_finalizing() != 0) return nullptr;
  const PythonPointer state = python.runtime.this_thread_state();
  if (state == nullptr) return nullptr;
  const auto* slot = reinterpret_cast<const PythonPointer*>(state + python.layout.thread_frame);
  const PythonPointer frame = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (frame == nullptr || python.runtime.is_finalizing() != 0) return nullptr;
  const bool indirect = python.layout.minor == 11 || python.layout.minor == 12;
  return indirect ? Field(frame, python.layout.cframe_frame) : frame;
}

// Calls `visit` for each frame, innermost first, while it returns true. No other thread changes
// these frames, and each keeps its code object alive.
template <class Visit>
void ForEachFrame(const Python& python, Visit visit) {
  const PythonLayout& layout = python.layout;
  size_t count = 0;
  for (PythonPointer frame = InnermostFrame(python); frame != nullptr && count < kMaxFrames;
       frame = Field(frame, layout.frame_previous)) {
    if (layout.minor >= 12 && Field<uint8_t>(frame, layout.frame_owner) > kOwnedByFrameObject) {
      continue;
    }
    ++count;
    const PythonPointer code = ReferenceAt(frame, layout.frame_code);
    if (code == nullptr || Field(code, layout.object_type()) != python.runtime.code_type) continue;
    const int64_t position = layout.minor <= 10 ? Field<int>(frame, layout.frame_position)
                                                : Field<int64_t>(frame, layout.frame_position);
    if (!visit(Frame{frame, code, position})) return;
  }
}

PythonPointer Bytecode(const PythonLayout& layout, const Frame& frame) {
  const int index =
      layout.code_copies != 0 ? Field<int>(frame.address, layout.frame_copy_index) : 0;
  if (index == 0) return frame.code + layout.code_size;
  // A size, then the copies. Another thread may replace the array with a longer one and free it.
  const auto* slot = reinterpret_cast<PythonPointer* const*>(frame.code + layout.code_copies);
  while (true) {
    PythonPointer* copies = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    const PythonPointer copy = __atomic_load_n(copies + 1 + index, __ATOMIC_ACQUIRE);
    if (copies == __atomic_load_n(slot, __ATOMIC_ACQUIRE)) return copy;
  }
}

// In bytes; negative before the first instruction.
int64_t InstructionOffset(const PythonLayout& layout, const Frame& frame) {
  if (layout.minor == 9) return frame.position;
  if (layout.minor == 10) return 2 * frame.position;
  return frame.position - reinterpret_cast<int64_t>(Bytecode(layout, frame));
}

// Python hides a frame that is still being set up, and with it the trampoline of __init__ (3.13).
bool IsHidden(const PythonLayout& layout, const Frame& frame, int64_t offset) {
  return layout.minor >= 11 &&
         Field<uint8_t>(frame.address, layout.frame_owner) != kOwnedByGenerator &&
         offset < 2 * int64_t{Field<int>(frame.code, layout.code_first_traceable)};
}

// str and bytes keep their hash once it is known. Computing it reads only the immutable content,
// and stores what any other thread would store, so it needs no GIL.
uint64_t HashOf(const Python& python, PythonPointer object, PythonHash compute) {
  const auto cached = Field<int64_t>(object, python.layout.cached_hash());
  if (cached != -1) [[likely]] {
    return cached;
  }
  return python.runtime.is_finalizing() == 0 ? compute(object) : 0;
}

// By content, since a new code object often gets the address of one that has just died, and so do
// its strings and its line table.
uint64_t HashOfPlace(const Python& python, const Frame& frame) {
  const PythonLayout& layout = python.layout;
  const uint64_t file =
      HashOf(python, Field(frame.code, layout.code_file), python.runtime.hash_text);
  const uint64_t name =
      HashOf(python, Field(frame.code, layout.code_name), python.runtime.hash_text);
  const uint64_t lines =
      HashOf(python, Field(frame.code, layout.code_lines), python.runtime.hash_bytes);
  const uint64_t first_line = Field<uint32_t>(frame.code, layout.code_first_line);
  // The three hashes are random already, and need only be kept from cancelling out.
  return (file ^ std::rotl(name, 21) ^ std::rotl(lines, 42)) + (first_line << 32) +
         InstructionOffset(layout, frame);
}

PythonPointer FirstArgument(const Python& python, const Frame& frame) {
  if (Field<int>(frame.code, python.runtime.code_arguments) == 0) return nullptr;
  return ReferenceAt(frame.address, python.layout.frame_locals);
}

// torch.nn.Module's __call__ has this name from 2.1 on, and a module is its first argument.
// Null for any other frame.
PythonPointer CalledModule(const Python& python, const Frame& frame) {
  const PythonLayout& layout = python.layout;
  constexpr std::string_view kName = "_wrapped_call_impl";
  const PythonPointer name = Field(frame.code, layout.code_name);
  const bool named = Field<size_t>(name, layout.object_length()) == kName.size() &&
                     std::string_view(name + layout.text_ascii_size, kName.size()) == kName;
  return named ? FirstArgument(python, frame) : nullptr;
}

bool IsWrapper(const Python& python, const Frame& frame, std::string_view name) {
  constexpr int kTakesAnything = 4 | 8;  // CO_VARARGS and CO_VARKEYWORDS.
  constexpr int kNested = 16;
  const int flags = Field<int>(frame.code, python.runtime.code_flags);
  return (flags & kTakesAnything) == kTakesAnything &&
         ((flags & kNested) != 0 || name == "__call__");
}

// A PyTorch op needs this four times, so it is compiled for each layout.
template <size_t Row>
[[gnu::flatten]] uint64_t Fingerprint(const PythonInterpreter& runtime, size_t frames,
                                      uint64_t* modules) {
  const Python python{runtime, kPythonLayouts[Row]};
  uint64_t inside = 0;   // The frames up to the last module's call,
  uint64_t outside = 0;  // and those since.
  uint64_t called = 0;
  ForEachFrame(python, [&](const Frame& frame) {
    outside = Mix(outside, HashOfPlace(python, frame)) | 1;
    if (const PythonPointer module = CalledModule(python, frame)) {
      const auto type = Field<uintptr_t>(module, python.layout.object_type());
      inside = Mix(inside, std::exchange(outside, 0));
      called = Mix(called, reinterpret_cast<uintptr_t>(module) ^ std::rotl(type, 32)) | 1;
    }
    return --frames != 0;
  });
  if (called == 0) return outside;
  if (modules != nullptr) *modules = Mix(called, outside) | 1;
  return Mix(inside, outside) | 1;
}

constexpr auto kFingerprints = []<size_t... Row>(std::index_sequence<Row...>) {
  return std::array{Fingerprint<Row>...};
}
(std::make_index_sequence<std::size(kPythonLayouts)>());

const PythonInterpreter* ReadablePython() noexcept {
  try {
    const PythonInterpreter* python = FindPython();
    return python != nullptr && python->layout != nullptr ? python : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

uint64_t PythonFingerprint(size_t frames, uint64_t* modules) noexcept {
  if (modules != nullptr) *modules = 0;
  const PythonInterpreter* python = ReadablePython();
  if (python == nullptr) return 0;
  return kFingerprints[python->layout - kPythonLayouts](*python, frames, modules);
}

std::vector<PythonFrame> PythonStack(size_t limit) {
  std::vector<PythonFrame> stack;
  const PythonInterpreter* python = ReadablePython();
  if (python == nullptr || limit == 0) return stack;
  const PythonLayout& layout = *python->layout;
  ForEachFrame({*python, layout}, [&](const Frame& frame) {
    const int64_t offset = InstructionOffset(layout, frame);
    if (IsHidden(layout, frame, offset)) return true;
    stack.push_back({PythonText(layout, Field(frame.code, layout.code_file)),
                     PythonText(layout, Field(frame.code, layout.code_name)),
                     PythonLine(layout, frame.code, offset)});
    stack.back().is_wrapper = IsWrapper({*python, layout}, frame, stack.back().function);
    // The shutdown may by now be collecting the code of the frames that are left.
    return stack.size() < limit && python->is_finalizing() == 0;
  });
  return stack;
}

std::vector<PythonScope> PythonScopes() {
  std::vector<PythonScope> scopes;
  const PythonInterpreter* python = ReadablePython();
  if (python == nullptr) return scopes;
  const PythonLayout& layout = *python->layout;
  ForEachFrame({*python, layout}, [&](const Frame& frame) {
    scopes.push_back({Field(frame.code, layout.code_file),
                      Field(frame.address, layout.frame_globals),
                      FirstArgument({*python, layout}, frame),
                      CalledModule({*python, layout}, frame) != nullptr});
    return python->is_finalizing() == 0;
  });
  return scopes;
}

PythonPointer FirstArgumentAt(size_t depth, PythonPointer cell_type) {
  const PythonInterpreter* runtime = ReadablePython();
  if (runtime == nullptr) return nullptr;
  const Python python{*runtime, *runtime->layout};
  size_t frames = 0;
  ForEachFrame(python, [&](const Frame&) { return ++frames != 0; });
  PythonPointer argument = nullptr;
  ForEachFrame(python, [&](const Frame& frame) {
    if (--frames == depth) argument = FirstArgument(python, frame);
    return frames > depth;
  });
  const bool in_cell =
      argument != nullptr && Field(argument, python.layout.object_type()) == cell_type;
  return in_cell ? Field(argument, python.layout.header) : argument;
}

std::string UnsupportedPython() {
  const PythonInterpreter* python = FindPython();
  return python != nullptr && python->layout == nullptr ? python->version : std::string();
}

}  // namespace gpuguard::stacks
