// Closes every descriptor above stderr, as a daemon does, and gives the numbers to a file.
#include <sys/mman.h>

#include "gpu_work.h"

int main() {
  constexpr int kLimit = 64;
  Work();
  RunOutOfMemory();
  for (int number = 3; number < 1024; ++number) close(number);
  const int file = memfd_create("data", 0);
  for (int number = file + 1; number < kLimit; ++number) dup2(file, number);
  if (write(file, "data", 4) != 4) return 1;
  lseek(file, 0, SEEK_SET);

  WorkAndFail();
  int untouched = 0;
  for (int number = 3; number < kLimit; ++number) untouched += lseek(number, 0, SEEK_CUR) == 0;
  printf("%d untouched, %ld bytes\n", untouched, lseek(file, 0, SEEK_END));
}
