// Usage: outside_main [only-last]
#include "gpu_work.h"

bool CallsOnlyLast();

namespace {

void Call(const char* where) {
  if (!CallsOnlyLast()) printf("%s %d\n", where, cudaFree(nullptr));
}

struct Object {
  explicit Object(const char* ending) : ending(ending) { Call("constructor"); }
  ~Object() { Call(ending); }
  const char* ending;
};

const Object global("destructor");

void* Thread(void*) {
  thread_local const Object local("thread_local");
  pthread_key_t key;
  pthread_key_create(&key, [](void*) { Call("key's destructor"); });
  pthread_setspecific(key, &local);
  return nullptr;
}

}  // namespace

int main() {
  atexit([] { Call("atexit"); });
  pthread_t thread;
  pthread_create(&thread, nullptr, Thread, nullptr);
  pthread_join(thread, nullptr);
}
