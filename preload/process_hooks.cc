// Follows forks, and lets `cowherd` measure a process while it still can: before it exits, calls
// exec, or is killed by a relative. libc's functions call each other directly, so each of a kind
// needs its own hook.

#include <alloca.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <cstdlib>

#include "allocator/os/keep_errno.h"
#include "preload/channel.h"
#include "preload/next.h"
#include "preload/recorder.h"
#include "preload/startup.h"
#include "preload/unwinder.h"

namespace cowherd::preload {
namespace {

using Words = char* const*;

COWHERD_NEXT Next<pid_t()> next_fork("_Fork");
COWHERD_NEXT Next<void(int)> next_exit("_exit");
COWHERD_NEXT Next<void()> next_abort("abort");
COWHERD_NEXT Next<int(int)> next_raise("raise");
COWHERD_NEXT Next<int(pid_t, int)> next_kill("kill");
COWHERD_NEXT Next<pid_t(pid_t, int*, int, rusage*)> next_wait4("wait4");
COWHERD_NEXT Next<int(idtype_t, id_t, siginfo_t*, int)> next_waitid("waitid");
COWHERD_NEXT Next<int(const char*, Words, Words)> next_execve("execve");
COWHERD_NEXT Next<int(const char*, Words, Words)> next_execvpe("execvpe");
COWHERD_NEXT Next<int(int, Words, Words)> next_fexecve("fexecve");
COWHERD_NEXT Next<int(int, const char*, Words, Words, int)> next_execveat("execveat");

/// 0 when `cowherd` did not see this thread's fork coming. The child then stays out of the run.
constinit thread_local uint64_t fork_token = 0;

void before_fork() {
  const os::KeepErrno keep;
  const uint64_t token = uint64_t{1} * gettid() << 40 ^ clock_nanoseconds();
  recorder::before_fork();
  const bool seen =
      channel::is_own() && channel::send_and_wait({.kind = Kind::kFork, .address = token});
  fork_token = seen ? token : 0;
  unwinder::before_fork();
}

void after_fork_in_child() {
  unwinder::after_fork_in_child();
  if (fork_token != 0 && channel::reopen(fork_token)) recorder::after_fork_in_child();
}

void announce(Record record) {
  if (channel::is_own()) channel::send_and_wait(record);
}

void before_exit(int status, void* /*unused*/ = nullptr) {
  announce({.kind = Kind::kExit, .size = static_cast<uint64_t>(W_EXITCODE(status & 0xff, 0))});
}

void before_exec() { announce({.kind = Kind::kExec}); }

void before_signal(pid_t target, int number) {
  if (number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGQUIT ||
      number == SIGABRT) {
    announce({.kind = Kind::kSignal,
              .address = static_cast<uint64_t>(target),
              .size = static_cast<uint64_t>(number)});
  }
}

void record_reaped(pid_t child, int status) {
  if (child <= 0 || !(WIFEXITED(status) || WIFSIGNALED(status))) return;
  channel::send({.kind = Kind::kReaped,
                 .address = static_cast<uint64_t>(child),
                 .size = static_cast<uint64_t>(status)});
}

pid_t observed_wait(pid_t which, int* status, int options, rusage* usage) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = next_wait4(which, status, options, usage);
  if (child > 0) record_reaped(child, *status);
  return child;
}

/// For execl and its like. `rest` holds the other words, a null, and then perhaps an environment.
int exec_list(Next<int(const char*, Words, Words)>& exec, const char* program, const char* first,
              va_list rest, bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counting, char*)) ++count;
  va_end(counting);
  auto* words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t index = 1; index < count; ++index) words[index] = va_arg(rest, char*);
  before_exec();
  return exec(program, words, has_environment ? va_arg(rest, Words) : environ);
}

}  // namespace

void prepare_process_hooks() {
  // Being registered early, these run last before a fork and an exit, and first in a child.
  pthread_atfork(before_fork, unwinder::after_fork_in_parent, after_fork_in_child);
  on_exit(before_exit, nullptr);
}

extern "C" {

COWHERD_HOOK pid_t _Fork() noexcept {
  before_fork();
  const pid_t child = next_fork();
  child == 0 ? after_fork_in_child() : unwinder::after_fork_in_parent();
  return child;
}

COWHERD_HOOK void _exit(int status) {
  before_exit(status);
  next_exit(status);
  __builtin_unreachable();
}

COWHERD_HOOK void _Exit(int status) noexcept { _exit(status); }

COWHERD_HOOK void abort() noexcept {
  before_signal(getpid(), SIGABRT);
  next_abort();
  __builtin_unreachable();
}

COWHERD_HOOK int raise(int number) noexcept {
  before_signal(getpid(), number);
  return next_raise(number);
}

COWHERD_HOOK int kill(pid_t target, int number) noexcept {
  before_signal(target, number);
  return next_kill(target, number);
}

COWHERD_HOOK pid_t wait(int* status) { return observed_wait(-1, status, 0, nullptr); }

COWHERD_HOOK pid_t waitpid(pid_t which, int* status, int options) {
  return observed_wait(which, status, options, nullptr);
}

COWHERD_HOOK pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return observed_wait(-1, status, options, usage);
}

COWHERD_HOOK pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return observed_wait(which, status, options, usage);
}

COWHERD_HOOK int waitid(idtype_t kind, id_t which, siginfo_t* child, int options) {
  const int result = next_waitid(kind, which, child, options);
  if (result != 0 || child == nullptr) return result;
  if (child->si_code == CLD_EXITED) record_reaped(child->si_pid, W_EXITCODE(child->si_status, 0));
  if (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED) {
    record_reaped(child->si_pid, child->si_status);
  }
  return result;
}

COWHERD_HOOK int execve(const char* program, Words words, Words environment) noexcept {
  before_exec();
  return next_execve(program, words, environment);
}

COWHERD_HOOK int execvpe(const char* program, Words words, Words environment) noexcept {
  before_exec();
  return next_execvpe(program, words, environment);
}

COWHERD_HOOK int fexecve(int program, Words words, Words environment) noexcept {
  before_exec();
  return next_fexecve(program, words, environment);
}

COWHERD_HOOK int execveat(int folder, const char* program, Words words, Words environment,
                          int flags) noexcept {
  before_exec();
  return next_execveat(folder, program, words, environment, flags);
}

COWHERD_HOOK int execv(const char* program, Words words) noexcept {
  before_exec();
  return next_execve(program, words, environ);
}

COWHERD_HOOK int execvp(const char* program, Words words) noexcept {
  before_exec();
  return next_execvpe(program, words, environ);
}

COWHERD_HOOK int execl(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list(next_execve, program, first, rest, false);
  va_end(rest);
  return result;
}

COWHERD_HOOK int execle(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list(next_execve, program, first, rest, true);
  va_end(rest);
  return result;
}

COWHERD_HOOK int execlp(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list(next_execvpe, program, first, rest, false);
  va_end(rest);
  return result;
}

}  // extern "C"

}  // namespace cowherd::preload
