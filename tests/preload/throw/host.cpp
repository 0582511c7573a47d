// One function for each shape of stack that an allocation can fail under. Each runs twice, in a
// child: under the test preload, and with a plain throw in the hook's place. One line reports both:
//   NAME said:OUTCOME depth:N then:WHAT-HAPPENED really:WHAT-A-THROW-DOES
// This is C++14, for the dynamic exception specifications.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gpuguard/gpuguard.h"

#define FRAME __attribute__((noinline))

extern "C" {
void CallThroughC(void (*function)());
void CallWithCCleanup(void (*function)());
void CallWithoutTables(void (*function)());
void CallThroughOtherLanguage(void (*function)());
void CallThroughPrivateRuntime(void (*function)());
}

namespace {

using gpuguard::AllocationFailure;
using gpuguard::OutOfMemory;

// Volatile, so that the optimiser learns nothing about what is thrown.
int (*volatile hook)(gpuguard::OomHandler, gpuguard::detail::Invoker);
gpuguard::OomHandler handler;
const char* label;
volatile int sink;

FRAME void Finish(const char* what) noexcept {
  printf(" %s:%s", label, what);
  fflush(stdout);
  _exit(0);
}

// Not known to be noreturn, so that handlers keep their usual shape.
void (*volatile report)(const char*) = Finish;

int ReallyThrow(gpuguard::OomHandler own, gpuguard::detail::Invoker) {
  const AllocationFailure failure{4096, "TestAllocate", 1, 1};
  if (own != nullptr) own(failure);
  throw OutOfMemory(failure, "out of GPU memory");
}

inline __attribute__((always_inline)) void Allocate() {
  hook(handler, gpuguard::detail::Invoke);
  report("returned");
}

FRAME void Plain() {
  Allocate();
  sink = 0;
}

template <void (*Body)(), class Caught = std::bad_alloc>
FRAME void Catch() {
  try {
    Body();
  } catch (const Caught&) {
    report("caught");
  }
}

template <void (*Body)()>
FRAME void CatchAll() {
  try {
    Body();
  } catch (...) {
    report("caught");
  }
}

template <void (*Bridge)(void (*)())>
FRAME void Through() {
  Bridge(Plain);
  sink = 0;
}

struct Guard {
  ~Guard() { sink = sink + 1; }
};

template <int N>
struct Other {};

FRAME void Cleanups() {
  const Guard guard;
  const std::vector<std::vector<int>> nested(sink + 2, std::vector<int>(3));
  Allocate();
}

FRAME void OtherHandler() {
  const Guard guard;
  try {
    Allocate();
  } catch (const std::logic_error&) {
    report("wrong-handler");
  }
}

// Enough for g++ to choose by a jump table.
inline __attribute__((always_inline)) void ManyHandlersInline() {
  try {
    Allocate();
  } catch (Other<1>&) {
    sink = 1;
  } catch (Other<2>&) {
    sink = 2;
  } catch (Other<3>&) {
    sink = 3;
  } catch (Other<4>&) {
    sink = 4;
  } catch (Other<5>&) {
    sink = 5;
  } catch (Other<6>&) {
    sink = 6;
  }
}

FRAME void ManyHandlers() {
  const Guard guard;
  ManyHandlersInline();
}

// NOLINTBEGIN(bugprone-exception-escape): that is what these are for.
FRAME void Noexcept() noexcept { Allocate(); }

FRAME void NoexceptManyHandlers() noexcept { ManyHandlersInline(); }

FRAME void NoexceptCleanup() noexcept {
  const Guard guard;
  Allocate();
}

inline __attribute__((always_inline)) void NoexceptOtherHandlerInline() noexcept {
  try {
    const Guard guard;
    Allocate();
  } catch (const std::logic_error&) {
    report("wrong-handler");
  }
}

FRAME void NoexceptOtherHandler() noexcept { NoexceptOtherHandlerInline(); }

FRAME void NoexceptInlinedInTry() {
  const Guard guard;
  try {
    report == nullptr ? Plain() : NoexceptOtherHandlerInline();
  } catch (const std::bad_alloc&) {
    report("caught");
  }
}

FRAME void CatchInsideNoexcept() noexcept {
  try {
    Allocate();
  } catch (const std::bad_alloc&) {
    report("caught");
  }
}

FRAME void CatchAllInsideNoexcept() noexcept {
  const Guard guard;
  try {
    Allocate();
  } catch (const std::logic_error&) {
    report("wrong-handler");
  } catch (...) {
    report("caught");
  }
}

template <void (*Body)()>
struct RunAtEnd {
  ~RunAtEnd() { Body(); }
};

FRAME void Destructor() { const RunAtEnd<Plain> at_end; }

FRAME void DuringUnwinding() {
  const RunAtEnd<Catch<Plain>> at_end;
  throw Other<1>();
}

// NOLINTBEGIN(modernize-use-noexcept)
FRAME void EmptySpecification() throw() { Allocate(); }
FRAME void ForbiddingSpecification() throw(std::logic_error) { Allocate(); }
FRAME void AllowingSpecification() throw(std::logic_error, std::bad_alloc) { Cleanups(); }
// NOLINTEND(modernize-use-noexcept)
// NOLINTEND(bugprone-exception-escape)

FRAME void InsideHandler() {
  try {
    throw Other<1>();
  } catch (Other<1>&) {
    Allocate();
  }
}

FRAME void Rethrow() {
  try {
    Allocate();
  } catch (...) {
    sink = 1;
    throw;
  }
}

FRAME void HandlerTerminates() {
  try {
    Allocate();
  } catch (...) {
    std::terminate();
  }
}

// The shape of pybind11's dispatcher.
FRAME void RethrowsOnlyAnotherType() {
  try {
    Allocate();
  } catch (Other<1>&) {
    throw;
  } catch (...) {
    report("caught");
  }
}

FRAME void Container() {
  struct Buffer {
    Buffer() { Allocate(); }
    Guard guard;
  };
  const std::vector<Buffer> buffers(sink + 2);
}

FRAME void Thread() { std::thread(Plain).join(); }

FRAME void Signal() {
  signal(SIGUSR1, [](int) { Plain(); });
  raise(SIGUSR1);
  // raise cannot throw, and without this call the handler around it would be optimised away.
  report("not-raised");
}

FRAME void Once() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static int (*volatile run_once)(pthread_once_t*, void (*)()) = pthread_once;
  run_once(&once, Plain);
  sink = 0;
}

bool IsWhole(const std::exception& error) {
  const auto* own = dynamic_cast<const OutOfMemory*>(&error);
  return own != nullptr && typeid(error) == typeid(OutOfMemory) &&
         dynamic_cast<const std::logic_error*>(&error) == nullptr &&
         strcmp(error.what(), "out of GPU memory") == 0 && own->bytes() == 4096 &&
         own->device() == 1 && strcmp(own->api(), "TestAllocate") == 0;
}

FRAME void ExamineObject() {
  static bool counted;
  struct Counter {
    ~Counter() { counted = std::uncaught_exception(); }
  };
  std::exception_ptr kept;
  try {
    const Counter counter;
    Allocate();
  } catch (const std::bad_alloc& error) {
    if (!IsWhole(error)) report("damaged");
    kept = std::current_exception();
  }
  if (!counted || std::uncaught_exception()) report("miscounted");
  try {
    std::rethrow_exception(kept);
  } catch (const OutOfMemory& error) {
    const OutOfMemory copy = error;  // NOLINT(performance-unnecessary-copy-initialization)
    if (!IsWhole(error) || !IsWhole(copy)) report("damaged");
  }
  kept = nullptr;
  report(std::uncaught_exception() ? "miscounted" : "caught");
}

struct Base {
  virtual ~Base() = default;
};
struct Left : virtual Base {};
struct Right : virtual Base {};
struct Diamond : Left, Right, std::bad_alloc {};
struct First : Base {};
struct Second : Base {};
struct Ambiguous : First, Second {};
struct Private : private Base {};

template <class Thrown>
FRAME void OwnType() {
  handler = [](const AllocationFailure&) -> bool { throw Thrown(); };
  Cleanups();
}

const struct {
  const char* name;
  void (*run)();
} kScenarios[] = {
    {"bad_alloc", Catch<Plain>},
    {"same_frame", CatchInsideNoexcept},
    {"out_of_memory", Catch<Plain, OutOfMemory>},
    {"exception", Catch<Plain, std::exception>},
    {"catch_all", CatchAll<Plain>},
    {"generic_comes_first", Catch<CatchAll<Plain>>},
    {"nothing", Cleanups},
    {"unrelated_handler", Catch<Plain, std::runtime_error>},
    {"cleanups", Catch<Cleanups>},
    {"other_handler", Catch<OtherHandler>},
    {"many_handlers", Catch<ManyHandlers>},
    {"noexcept", Catch<Noexcept>},
    {"noexcept_cleanup", Catch<NoexceptCleanup>},
    {"noexcept_other_handler", Catch<NoexceptOtherHandler>},
    {"noexcept_many_handlers", Catch<NoexceptManyHandlers>},
    {"noexcept_inlined", NoexceptInlinedInTry},
    {"catch_all_inside_noexcept", CatchAllInsideNoexcept},
    {"destructor", Catch<Destructor>},
    {"empty_specification", Catch<EmptySpecification>},
    {"forbidding_specification", Catch<ForbiddingSpecification>},
    {"allowing_specification", Catch<AllowingSpecification>},
    {"during_unwinding", CatchAll<DuringUnwinding>},
    {"inside_handler", Catch<InsideHandler>},
    {"rethrow_caught", Catch<Rethrow>},
    {"rethrow_uncaught", Rethrow},
    {"rethrows_another_type", RethrowsOnlyAnotherType},
    {"handler_terminates", Catch<HandlerTerminates>},
    {"container_uncaught", Container},
    {"thread", Catch<Thread>},
    {"signal", Catch<Signal>},
    {"pthread_once", Catch<Once>},
    {"c_frame", Catch<Through<CallThroughC>>},
    {"c_cleanup", Catch<Through<CallWithCCleanup>>},
    {"no_tables", Catch<Through<CallWithoutTables>>},
    {"other_language", Catch<Through<CallThroughOtherLanguage>>},
    {"private_runtime_between", Catch<Through<CallThroughPrivateRuntime>>},
    {"object", ExamineObject},
    {"own_type", Catch<OwnType<Diamond>, Diamond>},
    {"own_virtual_base", Catch<OwnType<Diamond>, Base>},
    {"own_exception_base", Catch<OwnType<Diamond>, std::exception>},
    {"own_ambiguous_base", Catch<OwnType<Ambiguous>, Base>},
    {"own_private_base", Catch<OwnType<Private>, Base>},
    {"own_int", Catch<OwnType<int>, int>},
    {"own_unrelated", Catch<OwnType<Left>>},
};

void RunInChild(void (*run)(), decltype(hook) allocate, const char* result_label) {
  fflush(stdout);
  if (fork() == 0) {
    hook = allocate;
    label = result_label;
    std::set_terminate([] { Finish("terminate"); });
    run();
    Finish("fell-through");
  }
  int status = 0;
  wait(&status);
  if (status != 0) printf(" %s:crash", result_label);
}

}  // namespace

extern "C" int RunScenarios() {
  const auto preloaded = reinterpret_cast<decltype(&ReallyThrow)>(dlsym(nullptr, "TestAllocate"));
  for (const auto& scenario : kScenarios) {
    printf("%s", scenario.name);
    RunInChild(scenario.run, preloaded, "then");
    RunInChild(scenario.run, ReallyThrow, "really");
    printf("\n");
  }
  return fflush(stdout);
}

int main() { return RunScenarios(); }  // NOLINT(bugprone-exception-escape)
