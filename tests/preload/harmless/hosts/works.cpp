// Usage: works [and-fails]
#include "gpu_work.h"

int main(int, char** argv) {
  if (Is(argv[1], "and-fails")) {
    WorkAndFail();
  } else {
    printf("%d\n", Work());
  }
}
