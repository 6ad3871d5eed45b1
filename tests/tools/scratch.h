// A folder that lasts for one test, and a shell in it that has `cowherd` on its path.
#pragma once

#include <cstdlib>
#include <stdexcept>

#include "tests/support/subprocess.h"
#include "tools/support/file.h"

namespace cowherd::testing {

class Scratch {
 public:
  Scratch() {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("no temporary folder");
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { run_program({"rm", "-rf", folder_}); }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + '/' + name; }

  std::string write(const std::string& name, std::string_view contents) const {
    replace_file(path(name), contents, Readers::kAnyone);
    return path(name);
  }

  Outcome shell(const std::string& script) const {
    return run_program({"bash", "-c", "cd " + folder_ + "; PATH=$BIN:$PATH\n" + script},
                       {"BIN=" COWHERD_BUILD_DIR "/bin", "SOURCE=" COWHERD_SOURCE_DIR, "COLUMNS="});
  }

 private:
  std::string folder_ = "/tmp/cowherd-test-XXXXXX";
};

}  // namespace cowherd::testing
