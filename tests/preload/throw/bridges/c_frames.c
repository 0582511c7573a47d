// Built with -fexceptions, as glibc's own callers of callbacks are.
static volatile int sink;

static void CleanUp(const int* value) { sink = *value; }

void CallThroughC(void (*function)(void)) {
  function();
  sink = 0;
}

void CallWithCCleanup(void (*function)(void)) {
  __attribute__((cleanup(CleanUp), unused)) const int value = 1;
  function();
}
