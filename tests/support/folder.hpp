// A folder that goes with its scope.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace roost::test {

class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "roost-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace roost::test
