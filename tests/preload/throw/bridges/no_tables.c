// Built without unwind tables.
static volatile int sink;

void CallWithoutTables(void (*function)(void)) {
  function();
  sink = 0;
}
