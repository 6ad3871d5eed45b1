// Choosing the library that serves libgc's interface, and checking that a program can run on ours.
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <sstream>

#include "tools/record/record.h"
#include "tools/support/error.h"
#include "tools/support/text.h"

namespace cowherd {
namespace {

constexpr std::string_view kSoname = "libgc.so.1";

bool is_program(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

/// Empty if there is none.
std::string locate(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? name : "";
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : split(folders != nullptr ? folders : "/bin:/usr/bin", ':')) {
    std::string path = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    if (is_program(path)) return path;
  }
  return "";
}

/// The program itself, or the interpreter that its first line names.
std::string what_runs(const std::string& program) {
  char line[256] = {};
  std::ifstream(program).getline(line, sizeof line);
  if (!std::string_view(line).starts_with("#!")) return program;
  std::istringstream words(line + 2);
  std::string word;
  words >> word;
  if (base_name(word) == "env") {
    while (words >> word && (word.starts_with('-') || word.find('=') != std::string::npos)) {
    }
  }
  return locate(word);
}

std::string output_of(const std::vector<std::string>& command) {
  const std::string line = shell_line(command) + " 2>&1 </dev/null";
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(line.c_str(), "re"), pclose);
  std::string output;
  for (int byte = 0; pipe && (byte = std::fgetc(pipe.get())) != EOF;) output.push_back(byte);
  return output;
}

/// The loader itself is asked, so that every library of the program's is looked at too.
std::set<std::string> missing_imports(const std::string& program, const std::string& library) {
  constexpr std::string_view kComplaint = "undefined symbol: ";
  const char* folders = std::getenv("LD_LIBRARY_PATH");
  const std::string report =
      output_of({"env",
                 fmt::format("LD_LIBRARY_PATH={}{}{}", library.substr(0, library.rfind('/')),
                             folders != nullptr ? ":" : "", folders != nullptr ? folders : ""),
                 fmt::format("LD_PRELOAD={}", kSoname), "LC_ALL=C", "ldd", "-r", "--", program});
  std::set<std::string> missing;
  for (std::string_view line : split(report, '\n')) {
    if (!line.starts_with(kComplaint)) continue;
    line.remove_prefix(kComplaint.size());
    if (line.starts_with("GC_")) missing.emplace(line.substr(0, line.find_first_of(",\t")));
  }
  return missing;
}

}  // namespace

std::vector<std::string> find_gc(const std::string& choice, const std::string& command) {
  if (choice == "system") return {};
  if (choice != "cowherd") {
    throw Error(ExitStatus::kUsage, "gc is system or cowherd, not '{}'", choice);
  }
  const std::string library = own_library(fmt::format("cowherd/boehm/{}", kSoname));
  const std::string program = what_runs(locate(command));
  if (program.empty()) return {library};  // Starting it will say what is wrong.
  if (output_of({"ldd", "--", program}).find(kSoname) == std::string::npos) {
    fmt::print(stderr,
               "cowherd: {} does not link {}; only what it starts or loads can use cowherd's "
               "collector, and that is not checked\n",
               printable(program), kSoname);
  } else if (const auto missing = missing_imports(program, library); !missing.empty()) {
    throw Error(ExitStatus::kCannotProfile, "{} cannot run on cowherd's collector, which lacks {}",
                program, fmt::join(missing, ", "));
  }
  return {library};
}

}  // namespace cowherd
