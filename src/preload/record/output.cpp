#include "preload/record/output.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "base/descriptor.h"
#include "base/standard_error.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

// spdlog's own sinks go through stdio, whose locks and buffers are the host's, and keep a
// descriptor that the host may close and reuse. Its formatter takes the time-zone lock.
class Sink final : public spdlog::sinks::sink {
 public:
  Sink() = default;
  // For the trace. The path may be the name of a standard stream.
  Sink(std::string path, Output& output) : path_(std::move(path)), output_(&output) {}

  void log(const spdlog::details::log_msg& message) override {
    const std::string line =
        Cat(std::string_view(message.payload.data(), message.payload.size()), '\n');
    if (output_ == nullptr) {
      WriteToStderr(line);
      return;
    }
    // A trace was asked for, and waits for its reader as the program's own output does.
    if (!IsTraceFile(path_)) {
      if (path_ == "stderr" && HasStderr()) WriteAll(STDERR_FILENO, line);
      if (path_ == "stdout" && HasStdout()) WriteAll(STDOUT_FILENO, line);
      return;
    }
    const Descriptor file(open(
        path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600));
    const int error = file ? WriteAll(file.get(), line) : errno;
    if (error != 0 && !failed_.exchange(true)) {
      output_->Warn(
          Cat("cannot write the trace to ", path_, ": ", ErrorText(error), "; it stops here"));
    }
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

  bool failed() const { return failed_; }

 private:
  std::string path_;
  Output* output_ = nullptr;
  std::atomic<bool> failed_ = false;
};

std::string FromHere(const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::unique_ptr<char, decltype(&free)> here(getcwd(nullptr, 0), &free);
  return here ? Cat(here.get(), '/', path) : path;
}

// spdlog's own handler would print through the host's stdio, and then carry on.
void PassErrorsOn(spdlog::logger& logger) {
  logger.set_error_handler([](const std::string& /*what*/) { throw; });
}

void Log(spdlog::logger& logger, spdlog::level::level_enum level, std::string_view text) {
  logger.log(level, spdlog::string_view_t(text.data(), text.size()));
}

void Say(spdlog::logger& logger, spdlog::level::level_enum level, std::string_view text) {
  if (logger.should_log(level)) Log(logger, level, Cat("gpuguard: ", Printable(text)));
}

}  // namespace

// Not in spdlog's registry, which has a static destructor.
struct Output::Loggers {
  spdlog::logger messages{"gpuguard", std::make_shared<Sink>()};
  std::mutex mutex;  // Guards the pointer; a thread that is writing keeps the logger that it got.
  std::shared_ptr<spdlog::logger> trace;
};

Output::Output(const Settings& settings) : loggers_(std::make_unique<Loggers>()) {
  constexpr std::array kLevels = {spdlog::level::off, spdlog::level::warn, spdlog::level::info,
                                  spdlog::level::debug};
  loggers_->messages.set_level(kLevels[static_cast<size_t>(settings.verbosity)]);
  PassErrorsOn(loggers_->messages);
  SetTrace(settings.trace);
}

Output::~Output() = default;

void Output::Verdict(std::string_view lines) {
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  Log(loggers_->messages, spdlog::level::err, lines);
}

void Output::Warn(std::string_view text) { Say(loggers_->messages, spdlog::level::warn, text); }
void Output::Info(std::string_view text) { Say(loggers_->messages, spdlog::level::info, text); }
void Output::Debug(std::string_view text) { Say(loggers_->messages, spdlog::level::debug, text); }

void Output::SetTrace(const std::string& target) {
  std::shared_ptr<spdlog::logger> logger;
  if (!target.empty()) {
    logger = std::make_shared<spdlog::logger>(
        "trace", std::make_shared<Sink>(IsTraceFile(target) ? FromHere(target) : target, *this));
    PassErrorsOn(*logger);
  }
  const std::lock_guard lock(loggers_->mutex);
  loggers_->trace = logger;
  tracing_ = logger != nullptr;
}

void Output::Trace(std::string_view line) {
  std::unique_lock lock(loggers_->mutex);
  const std::shared_ptr<spdlog::logger> logger = loggers_->trace;
  lock.unlock();
  if (logger == nullptr) return;
  Log(*logger, spdlog::level::info, Cat("gpuguard: ", line));
  if (!static_cast<const Sink&>(*logger->sinks()[0]).failed()) return;
  lock.lock();
  if (loggers_->trace == logger) tracing_ = false;
}

}  // namespace gpuguard::preload
