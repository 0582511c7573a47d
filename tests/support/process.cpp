#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

namespace gpuguard::test {
namespace {

std::vector<std::string> ChildEnvironment(Environment environment) {
  environment.try_emplace("BUILD_DIR", BUILD_DIR);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (name == text || name == "LD_PRELOAD" || name.starts_with("GPUGUARD")) continue;
    environment.try_emplace(name, text.substr(name.size() + 1));
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment)
    entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

}  // namespace

std::string SourcePath(const std::string& relative) { return SOURCE_DIR "/" + relative; }
std::string BuildPath(const std::string& relative) { return BUILD_DIR "/" + relative; }

std::string ReadFile(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void WriteFile(const std::string& path, const std::string& content) {
  std::ofstream(path, std::ios::binary) << content;
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "gpuguard-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Process::Process(const Command& command, const Environment& environment) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, (files_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, 2, (files_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::vector<std::string> entries = ChildEnvironment(environment);
  const int error = posix_spawnp(&pid_, command[0].c_str(), &files, &attributes,
                                 Pointers(command).data(), Pointers(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
}

Process::~Process() {
  if (pid_ <= 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::WaitForOutput(const std::string& text, std::chrono::seconds limit) const {
  return Eventually(limit,
                    [&] { return ReadFile(files_ / "out").find(text) != std::string::npos; });
}

bool Process::WaitForError(const std::string& text) const {
  return Eventually(std::chrono::seconds(60),
                    [&] { return ReadFile(files_ / "err").find(text) != std::string::npos; });
}

Result Process::Wait(std::chrono::seconds limit) {
  int status = 0;
  Result result;
  result.timed_out = !Eventually(limit, [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  if (result.timed_out) {
    kill(-pid_, SIGKILL);
    waitpid(pid_, &status, 0);
  }
  pid_ = -1;
  result.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  result.out = ReadFile(files_ / "out");
  result.err = ReadFile(files_ / "err");
  return result;
}

Result RunCommand(const Command& command, const Environment& environment,
                  std::chrono::seconds limit) {
  return Process(command, environment).Wait(limit);
}

}  // namespace gpuguard::test
