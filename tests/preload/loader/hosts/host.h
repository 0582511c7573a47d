#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

static inline void* Need(void* found) {
  if (found != NULL) return found;
  printf("%s\n", dlerror());
  exit(1);
}

static inline void* Open(const char* library) { return Need(dlopen(library, RTLD_NOW)); }

// Never a tail call, which would hide the library that makes it.
static inline void* Take(Allocate* allocate, size_t bytes) {
  void* block = NULL;
  const int status = allocate(&block, bytes);
  if (status != 0) printf("allocating %zu gave %d\n", bytes, status);
  return block;
}

static inline void Start(Launch* launch, const char* kernel) {
  const int status = launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
  if (status != 0) printf("launching %s gave %d\n", kernel, status);
}

static inline void Tell(const char* name, const void* found) {
  const char* message = dlerror();
  printf("%s: %s, %s\n", name, found != NULL ? "found" : "absent", message ? message : "no error");
}

static inline int Is(const char* text, const char* other) { return strcmp(text, other) == 0; }
