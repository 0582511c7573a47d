#include "log/file_id.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"

namespace gpuguard::log {

uint64_t FileIdOf(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || status.st_uid != geteuid()) return 0;
  Checksum sum;
  sum.Add(status.st_ino);
  struct statx more {};
  if (statx(descriptor, "", AT_EMPTY_PATH, STATX_BTIME, &more) == 0 &&
      (more.stx_mask & STATX_BTIME) != 0) {
    sum.Add(more.stx_btime.tv_sec).Add(more.stx_btime.tv_nsec);
  }
  return sum.value();
}

}  // namespace gpuguard::log
