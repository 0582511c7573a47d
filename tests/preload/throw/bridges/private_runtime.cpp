// Linked with a static, hidden libstdc++ and libgcc.
namespace {

volatile int sink;

struct Guard {
  ~Guard() { sink = 0; }
};

}  // namespace

extern "C" void CallThroughPrivateRuntime(void (*function)()) {
  const Guard guard;
  function();
}
