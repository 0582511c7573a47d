// Takes a weak reference to one of the driver's names as a sign that there is a driver.

#include "host.h"

#pragma weak cuMemAlloc_v2

void Probe(void) {
  if (cuMemAlloc_v2 != NULL) {
    Take(cuMemAlloc_v2, 1);
  } else {
    puts("no driver");
  }
}

int main(void) {
  Probe();
  return 0;
}
