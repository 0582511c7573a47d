// Makes every call, the first of the process too, on the smallest stack that a thread can have.
#include "gpu_work.h"

int main() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN));
  pthread_t thread;
  const auto run = [](void*) -> void* {
    WorkAndFail();
    return nullptr;
  };
  if (pthread_create(&thread, &attributes, run, nullptr) != 0) return 1;
  pthread_join(thread, nullptr);
}
