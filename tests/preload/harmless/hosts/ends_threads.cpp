// Threads that end by unwinding must run their destructors, which make calls of their own.
#include "gpu_work.h"

namespace {

struct Guard {
  ~Guard() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    printf("%s %d\n", name, cudaPeekAtLastError());
  }
  const char* name;
};

void* Exits(void*) {
  const Guard guard{"exited"};
  Work();
  pthread_exit(nullptr);
}

// The call is no cancellation point, though the preload opens and writes files inside it.
void* IsCancelled(void*) {
  const Guard guard{"cancelled"};
  pthread_cancel(pthread_self());
  const int status = cudaGetLastError();
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  printf("survived %d\n", status);
  pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
  pthread_testcancel();
  return nullptr;
}

void Run(void* (*body)(void*)) {
  pthread_t thread;
  pthread_create(&thread, nullptr, body, nullptr);
  pthread_join(thread, nullptr);
}

}  // namespace

int main() {
  Run(IsCancelled);
  Run(Exits);
  Run(IsCancelled);
}
