#pragma once

// A program that is joined late may have fetched a vendor's functions already, and kept them.
namespace gpuguard::hooks {

// Those in a library's variables become what cuGetProcAddress would have given under a preload. A
// runtime that has only counted the GPUs has all the driver's functions there.
void WrapKeptFunctions();

// Notes a blind spot if a function that can submit work is on the heap. It is not replaced there,
// since another thread may be giving that memory a new use.
void LookForKeptFunctions();

}  // namespace gpuguard::hooks
