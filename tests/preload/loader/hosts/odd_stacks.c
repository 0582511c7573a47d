// Makes its first GPU call from the place that argv[1] names.

#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "host.h"

static void Work(void) { Take(cudaMalloc, 1); }

static sem_t walking;

static void* OpenMeanwhile(void* unused) {
  sem_wait(&walking);
  Open("libseeker.so");
  return unused;
}

// The pause lets the other thread take the lock of dlopen, and wait for the one that we hold.
static int Visit(struct dl_phdr_info* info, size_t size, void* data) {
  (void)info, (void)size, (void)data;
  sem_post(&walking);
  usleep(100000);
  Work();
  return 1;
}

static void DuringAWalk(void) {
  pthread_t thread;
  sem_init(&walking, 0, 0);
  pthread_create(&thread, NULL, OpenMeanwhile, NULL);
  dl_iterate_phdr(Visit, NULL);
  pthread_join(thread, NULL);
}

// Calls its third argument, with no unwind tables and a frame pointer that leads nowhere.
static void FromGeneratedCode(void) {
#ifdef __x86_64__
  // push %rbp; mov $8, %ebp; call *%rdx; pop %rbp; ret
  static const uint8_t kCode[] = {0x55, 0xbd, 8, 0, 0, 0, 0xff, 0xd2, 0x5d, 0xc3};
#else
  // stp x29, x30, [sp, -16]!; mov x29, 8; blr x2; ldp x29, x30, [sp], 16; ret
  static const uint32_t kCode[] = {0xa9bf7bfd, 0xd280011d, 0xd63f0040, 0xa8c17bfd, 0xd65f03c0};
#endif
  char* code = mmap(NULL, sizeof kCode, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  mprotect(code, sizeof kCode, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(code, code + sizeof kCode);
  void* block = NULL;
  ((int (*)(void**, size_t, Allocate*))code)(&block, 1, cudaMalloc);
}

// Nothing can be read on either side of it.
static void OnAHandMadeStack(void) {
  enum { kPart = 64 << 10 };
  char* memory = mmap(NULL, 3 * kPart, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + kPart, kPart, PROT_READ | PROT_WRITE);
  memset(memory + kPart, 0x5a, kPart);
  ucontext_t home;
  ucontext_t away;
  getcontext(&away);
  away.uc_stack = (stack_t){.ss_sp = memory + kPart, .ss_size = kPart};
  away.uc_link = &home;
  makecontext(&away, Work, 0);
  swapcontext(&home, &away);
}

static void BesideLibunwind(void) {
  void* library = Need(dlopen("libunwind.so.8", RTLD_NOW | RTLD_GLOBAL));
  int (*backtrace)(void**, int) = Need(dlsym(library, "unw_backtrace"));
  void* frames[32];
  printf("%d frames\n", backtrace(frames, 32));
  Work();
  printf("%d frames\n", backtrace(frames, 32));
}

int main(int argc, char** argv) {
  const char* place = argc > 1 ? argv[1] : "";
  if (Is(place, "walk")) DuringAWalk();
  if (Is(place, "generated")) FromGeneratedCode();
  if (Is(place, "stack")) OnAHandMadeStack();
  if (Is(place, "libunwind")) BesideLibunwind();
  Take(cudaMalloc, 2);
  return 0;
}
