// Stands in for the last error of ROCm 7, which the tests cannot fetch: a success or NotReady no
// longer overwrites it, and hipExtGetLastError gives the result of the newest call.

enum { kInvalidDevice = 101, kNotReady = 600 };

static _Thread_local int last_error;
static _Thread_local int last_result;

static int Return(int status) {
  if (status != 0 && status != kNotReady) last_error = status;
  return last_result = status;
}

static int Take(int* slot) {
  const int status = *slot;
  *slot = 0;
  return status;
}

int hipGetLastError(void) { return Take(&last_error); }
int hipExtGetLastError(void) { return Take(&last_result); }
int hipPeekAtLastError(void) { return Return(last_error); }
int hipSetDevice(int device) { return Return(device == 0 ? 0 : kInvalidDevice); }

int hipGetDevice(int* device) {
  *device = 0;
  return Return(0);
}

// The rest ignore their arguments.
int hipStreamQuery(void) { return Return(kNotReady); }
int hipLaunchKernelExC(void) { return Return(0); }
