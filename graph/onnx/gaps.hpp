// Collects all that a model needs and Roost lacks, to report it at once.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "roost/dtype.hpp"

namespace roost::onnx {

class Gaps {
 public:
  /// `name` may be anything that was in the file.
  void add_operator(std::string_view name);
  void add_feature(std::string feature);
  /// Adds the type if Roost lacks it.
  std::optional<DType> dtype(std::int64_t code);
  void add_embedding_bag_advice() { has_embedding_bag_ = true; }

  /// Throws `unsupported` if anything was added.
  void check() const;

 private:
  std::set<std::string> operators_;
  std::set<std::string> types_;
  std::set<std::string> features_;
  bool has_embedding_bag_ = false;
};

}  // namespace roost::onnx
