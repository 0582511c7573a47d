/* A preload that makes any folder named "logs" look as if it were on NFS. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int statfs(const char* path, long* status) {
  const long result = syscall(SYS_statfs, path, status);
  if (result == 0 && strstr(path, "/logs") != NULL) status[0] = 0x6969;
  return (int)result;
}

int statfs64(const char* path, long* status) { return statfs(path, status); }
