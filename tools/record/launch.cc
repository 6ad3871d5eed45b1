#include "tools/record/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "preload/records.h"
#include "tools/support/error.h"
#include "tools/support/text.h"

namespace cowherd::recording {
namespace {

/// Some systems set this for everybody, and libdw would then download for minutes without a word.
constexpr char kSymbolServers[] = "DEBUGINFOD_URLS";

void prepend(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + ':' + rest : item).c_str(), 1);
}

void preload_first(const std::string& library) {
  // A space separates the entries of LD_PRELOAD, but not those of the search path.
  if (library.find(' ') == std::string::npos) return prepend("LD_PRELOAD", library);
  prepend("LD_LIBRARY_PATH", library.substr(0, library.rfind('/')));
  prepend("LD_PRELOAD", std::string(base_name(library)));
}

bool exists(const std::string& program) {
  if (program.find('/') != std::string::npos)
    return access(program.c_str(), F_OK) == 0 || errno == EACCES;
  const char* folders = std::getenv("PATH");
  return std::ranges::any_of(split(folders != nullptr ? folders : "", ':'), [&](auto folder) {
    return !program.empty() && access(fmt::format("{}/{}", folder, program).c_str(), F_OK) == 0;
  });
}

/// What a shell would have made of a word that names no program.
std::string_view hint_for(const std::string& program) {
  if (program.find('=') < program.find_first_of("/ ")) return "; set variables before `cowherd`";
  if (program.find(' ') != std::string::npos) return "; give its arguments as separate words";
  return access(program.c_str(), X_OK) == 0 ? "; for the one in this folder, put ./ before it" : "";
}

/// Returns only if exec fails.
void become_program(RecordOptions options, const std::string& address) {
  for (std::string& setting : options.environment) putenv(setting.data());
  for (; !options.preloads.empty(); options.preloads.pop_back()) {
    preload_first(options.preloads.back());
  }
  setenv(preload::kAddressVariable, address.c_str(), 1);
  // AddressSanitizer would refuse to start behind the shim, which passes every call on to it.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  if (options.output) {
    dup2(*options.output, STDOUT_FILENO);
    dup2(*options.output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  }
  std::vector<char*> words;
  words.reserve(options.command.size() + 1);
  for (std::string& word : options.command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
}

}  // namespace

Launch::Launch(const RecordOptions& options, const std::string& address, const SignalRelay& signals)
    : program_(options.command.at(0)) {
  RecordOptions with_shim = options;
  with_shim.preloads.insert(with_shim.preloads.begin(),
                            own_library(std::string("cowherd/") + preload::kShimName));
  int ends[2] = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) pid_ = fork();
  line_ = os::Descriptor(ends[0]);
  const os::Descriptor far_end(ends[1]);
  if (pid_ < 0) {
    throw Error(ExitStatus::kCannotProfile, "cannot start a process: {}", std::strerror(errno));
  }
  if (pid_ == 0) {
    line_ = {};
    if (char go = 0; read(ends[1], &go, 1) == 1) {
      signals.restore();
      become_program(std::move(with_shim), address);
      const int error = errno;
      send(ends[1], &error, sizeof error, MSG_NOSIGNAL);
    }
    _exit(static_cast<int>(ExitStatus::kCannotExecute));
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  getrlimit(RLIMIT_NOFILE, &original_file_limit_);
  const rlimit most{original_file_limit_.rlim_max, original_file_limit_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &most);
  if (const char* servers = std::getenv(kSymbolServers)) symbol_servers_ = servers;
  unsetenv(kSymbolServers);
}

Launch::~Launch() {
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  setrlimit(RLIMIT_NOFILE, &original_file_limit_);
  if (symbol_servers_) setenv(kSymbolServers, symbol_servers_->c_str(), 1);
}

void Launch::proceed() {
  int error = 0;
  if (write(line_.get(), "", 1) != 1 || read(line_.get(), &error, sizeof error) <= 0) return;
  waitpid(pid_, nullptr, 0);
  // execvp() says "permission denied" of a missing command if some folder in PATH is closed.
  if (!exists(program_)) {
    throw Error(ExitStatus::kNotFound, "cannot run '{}': command not found{}", program_,
                hint_for(program_));
  }
  throw Error(ExitStatus::kCannotExecute, "cannot run '{}': {}", program_,
              error == ENOENT ? "the interpreter that it names is missing" : std::strerror(error));
}

}  // namespace cowherd::recording
