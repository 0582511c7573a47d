// Starts children that make no GPU call, with an allocation failure still to be reported.
#include <spawn.h>

#include "gpu_work.h"

int main() {
  setvbuf(stdout, nullptr, _IONBF, 0);
  void* block = nullptr;
  printf("%d\n", cudaMalloc(&block, kTooMuch));
  printf("system %d\n", system("echo shell | cat"));
  printf("popen %d\n", pclose(popen("cat", "w")));
  pid_t child = 0;
  char name[] = "true";
  char* arguments[] = {name, nullptr};
  posix_spawnp(&child, name, nullptr, nullptr, arguments, environ);
  printf("spawn %d\n", StatusOf(child));
  child = fork();
  if (child == 0) exit(0);
  printf("fork %d\n", StatusOf(child));
}
