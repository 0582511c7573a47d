// Forks while another thread is busy, and prints how many children ended well.
// Usage: forks churn fork|_Fork|clone|vfork cold|warm   the thread opens and closes a library
//        forks look-ups | first-call                    it is in our code; the children use dlopen

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"

enum { kPatienceSeconds = 5 };

static atomic_int done;

static void* Churn(void* unused) {
  while (!done) dlclose(Open("libbulky.so"));
  return unused;
}

static void* LookUp(void* unused) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (done = -1; done < 0;) Need(dlsym(driver, "cuMemAlloc_v2"));
  return unused;
}

static void* CallOnce(void* unused) {
  cuCtxSynchronize();
  done = 1;
  return unused;
}

// Without stdio, and through every way of finding the vendor.
static int UseGpu(void) {
  void* context = NULL;
  return cudaGetLastError() != 0 || cuCtxSynchronize() != 0 ||
         cuCtxSynchronize_v2(&context) != kInvalidValue;
}

static int UseLoader(void) { return dlopen("libseeker.so", RTLD_NOW) == NULL; }

static int EndsWell(const char* way, int (*work)(void)) {
  pid_t (*without_handlers)(void) = Is(way, "_Fork") ? dlsym(RTLD_DEFAULT, way) : NULL;
  const pid_t child = Is(way, "fork")    ? fork()
                      : Is(way, "vfork") ? vfork()
                      : without_handlers ? without_handlers()
                                         : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) {
    alarm(kPatienceSeconds);
    _exit(work());
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0) printf("a child ended with %#x\n", status);
  return status == 0;
}

static int CountHealthy(int rounds, const char* way, int (*work)(void)) {
  int healthy = 0;
  while (healthy < rounds && EndsWell(way, work)) ++healthy;
  return healthy;
}

// The first call walks the list of libraries.
static int ForkDuringFirstCall(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, CallOnce, NULL);
  alarm(0);
  while (!done) {
    if (!EndsWell("fork", UseLoader)) return 1;
  }
  return 0;
}

int main(int argc, char** argv) {
  pthread_t thread;
  if (Is(argv[1], "first-call")) {
    printf("%d healthy\n", CountHealthy(40, "fork", ForkDuringFirstCall));
    return 0;
  }
  if (Is(argv[1], "look-ups")) {
    pthread_create(&thread, NULL, LookUp, NULL);
    while (done == 0) sched_yield();
    printf("%d healthy\n", CountHealthy(100, "fork", UseLoader));
  } else if (argc == 4) {
    if (Is(argv[3], "warm")) cuCtxSynchronize();
    pthread_create(&thread, NULL, Churn, NULL);
    printf("%d healthy\n", CountHealthy(150, argv[2], UseGpu));
  } else {
    return 2;
  }
  done = 1;
  return pthread_join(thread, NULL);
}
