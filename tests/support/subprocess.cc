#include "tests/support/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "allocator/os/descriptor.h"

namespace cowherd::testing {
namespace {

os::Descriptor make_sink() {
  os::Descriptor sink(memfd_create("output", MFD_CLOEXEC));
  fcntl(sink.get(), F_SETFL, O_APPEND);
  return sink;
}

std::string contents(const os::Descriptor& file) {
  std::string text(lseek(file.get(), 0, SEEK_END), '\0');
  text.resize(pread(file.get(), text.data(), text.size(), 0));
  return text;
}

}  // namespace

Outcome run_in_child(const std::function<int()>& body, std::chrono::seconds limit) {
  const os::Descriptor out = make_sink();
  const os::Descriptor err = make_sink();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    setpgid(0, 0);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out.get(), STDOUT_FILENO);
    dup2(err.get(), STDERR_FILENO);
    const int status = body();
    std::fflush(nullptr);
    _exit(status);
  }
  Outcome outcome;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      outcome.timed_out = true;
      kill(-child, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  outcome.out = contents(out);
  outcome.err = contents(err);
  return outcome;
}

Outcome run_program(const std::vector<std::string>& command,
                    const std::vector<std::string>& environment, std::chrono::seconds limit) {
  const auto execute = [&] {
    for (const std::string& setting : environment) putenv(const_cast<char*>(setting.c_str()));
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    return 127;
  };
  return run_in_child(execute, limit);
}

}  // namespace cowherd::testing
