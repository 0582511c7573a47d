// An LD_AUDIT library that gives a program HIP 6, whichever HIP it was linked to. A program that
// hipcc 5.2 built finds all that it imports there, under the same symbol versions.
//
// It calls no library, since it would get a second copy of each in every process.
#include <link.h>

namespace {

bool StartsWith(const char* text, const char* start) {
  for (; *start != '\0'; ++text, ++start) {
    if (*text != *start) return false;
  }
  return true;
}

}  // namespace

extern "C" unsigned la_version(unsigned) { return 1; }

extern "C" char* la_objsearch(const char* name, uintptr_t*, unsigned stage) {
  const char* file = name;
  for (const char* letter = name; *letter != '\0'; ++letter) {
    if (*letter == '/') file = letter + 1;
  }
  if (stage != LA_SER_ORIG) return const_cast<char*>(name);
  if (StartsWith(file, "libamdhip64.so")) name = HIP6_DIR "/libamdhip64.so.6";
  // It needs a newer one than the program would load first.
  if (StartsWith(file, "libstdc++.so.6")) name = HIP6_DIR "/libstdc++.so.6";
  return const_cast<char*>(name);
}
