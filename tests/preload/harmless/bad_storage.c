/* A preload that fakes what only root could arrange. BAD_STORAGE names the condition. */
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kSecondUser = 54321 };

static int Has(const char* condition) {
  const char* chosen = getenv("BAD_STORAGE");
  return chosen != NULL && strstr(chosen, condition) != NULL;
}

static int Refuse(int error) {
  errno = error;
  return -1;
}

int fallocate64(int file, int mode, off64_t offset, off64_t size) {
  if (Has("no-fallocate")) return Refuse(EOPNOTSUPP);
  if (Has("full")) return Refuse(ENOSPC);
  return (int)syscall(SYS_fallocate, file, mode, offset, size);
}

ssize_t write(int file, const void* bytes, size_t size) {
  if (Has("full") && file > STDERR_FILENO && lseek(file, 0, SEEK_CUR) > 100000) {
    return Refuse(ENOSPC);
  }
  return syscall(SYS_write, file, bytes, size);
}

void* mmap64(void* address, size_t size, int protection, int flags, int file, off64_t offset) {
  if (Has("no-mapping") && (flags & MAP_SHARED) != 0 && file >= 0) {
    errno = ENODEV;
    return MAP_FAILED;
  }
  return mmap(address, size, protection, flags, file, offset);
}

int mkdir(const char* path, mode_t mode) {
  return Has("read-only") ? Refuse(EROFS) : mkdirat(AT_FDCWD, path, mode);
}

uid_t geteuid(void) { return Has("second-user") ? kSecondUser : (uid_t)syscall(SYS_geteuid); }

/* The second user owns the folders that are named for them, and nothing else. */
static int Status(const char* path, struct stat64* status, int flags) {
  const int result = fstatat64(AT_FDCWD, path, status, flags);
  if (result == 0 && Has("second-user") && strstr(path, "-54321") != NULL) {
    status->st_uid = kSecondUser;
  }
  return result;
}

int stat64(const char* path, struct stat64* status) { return Status(path, status, 0); }

int lstat64(const char* path, struct stat64* status) {
  return Status(path, status, AT_SYMLINK_NOFOLLOW);
}
