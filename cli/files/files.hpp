// Opens the files that a command line names, as FILE or FILE:NAME.
#pragma once

#include <map>

#include "cli/files/container.hpp"

namespace roost::cli {

/// Reads each file once, however many of its parts are named.
class Files {
 public:
  struct Part {
    Container& file;
    std::string name;  ///< Empty if there is none.
  };

  explicit Files(CsvOptions csv = {}) : csv_(std::move(csv)) {}

  Part locate(const std::string& reference);

  Array tensor(const std::string& reference);
  Array vectors(const std::string& reference);
  Array ids(const std::string& reference);

 private:
  CsvOptions csv_;
  std::map<std::string, std::unique_ptr<Container>> open_;
};

}  // namespace roost::cli
