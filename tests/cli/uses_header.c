// Compiled as C and as C++, with no library on the command line.
#include <gpuguard/gpuguard.h>
#include <stdio.h>
#include <string.h>

static void* driver;
static void* module;

static void Bind(const char* name, void* function) {
  void* found = dlsym(driver, name);
  memcpy(function, &found, sizeof found);
}

static void Start(void) {
  int (*init)(unsigned);
  int (*retain)(void**, int);
  int (*set_current)(void*);
  int (*load)(void**, const void*);
  void* context;
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  Bind("cuInit", &init);
  Bind("cuDevicePrimaryCtxRetain", &retain);
  Bind("cuCtxSetCurrent", &set_current);
  Bind("cuModuleLoadData", &load);
  init(0);
  retain(&context, 0);
  set_current(context);
  load(&module, "a module");
}

static void Launch(const char* name) {
  int (*get)(void**, void*, const char*);
  int (*launch)(void*, int, int, int, int, int, int, int, void*, void**, void**);
  void* kernel;
  Bind("cuModuleGetFunction", &get);
  Bind("cuLaunchKernel", &launch);
  get(&kernel, module, name);
  launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

static void Print(const char* kind, const char* error, const char* kernel, const char* label,
                  int certain) {
  printf("%s %s %s, %s, certain %d\n", kind, error, kernel, label, certain);
}

#ifdef __cplusplus

static void Solve() {
  const gpuguard::Label label("solve");
  gpuguard::set_label("step " + std::to_string(2));
  const gpuguard::Markers markers("good");
  const gpuguard::Sync sync;
  Launch("good");
  Launch("bad");
}

static void PrintFindings() {
  for (const gpuguard::Finding& one : gpuguard::findings()) {
    Print(one.kind.c_str(), one.error.c_str(), one.kernel.c_str(), one.label.c_str(), one.certain);
  }
}

#else

static void Solve(void) {
  const gpuguard_scope label = gpuguard_begin_label("solve");
  gpuguard_set_label("step 2");
  const gpuguard_scope markers = gpuguard_begin_markers("good");
  const gpuguard_scope sync = gpuguard_begin_sync(NULL);
  Launch("good");
  Launch("bad");
  gpuguard_end(label);
  gpuguard_end(sync);
  gpuguard_end(markers);
  gpuguard_end(markers);
}

static void PrintFindings(void) {
  gpuguard_finding* first = gpuguard_read_findings();
  for (const gpuguard_finding* one = first; one != NULL; one = one->next) {
    Print(one->kind, one->error, one->kernel, one->label, one->certain);
  }
  gpuguard_free_findings(first);
}

#endif

int main(void) {
  Start();
  Solve();
  Launch("outside");
  printf("active %d, log %d\n", gpuguard_is_active(), gpuguard_log_path() != NULL);
  PrintFindings();
  return 0;
}
