// Finds the part of a file that a user means.
#include "cli/files/container.hpp"

#include <algorithm>

#include "cli/files/words.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {

bool is_id_name(std::string_view name) {
  return is_one_of(trim(name), {"id", "ids"});
}

std::vector<std::size_t> Container::rest() const {
  std::vector<std::size_t> parts;
  for (std::size_t part = 0; part < names_.size(); ++part) {
    if (!taken_.contains(part)) parts.push_back(part);
  }
  return parts;
}

Array Container::take(std::size_t part, const Wanted& wanted) {
  taken_.insert(part);
  return open(part, wanted);
}

Array Container::vectors(const std::string& name) {
  if (!name.empty() || names_.size() == 1) return tensor(name, {});
  std::vector<std::size_t> matrices;
  for (std::size_t part = 0; part < names_.size() && matrices.size() < 2; ++part) {
    if (open(part, {}).shape().size() == 2) matrices.push_back(part);
  }
  if (matrices.size() != 1) ask_for_name();
  return take(matrices[0]);
}

Array Container::tensor(const std::string& name, std::optional<DType> dtype) {
  if (name.empty() && names_.size() != 1) ask_for_name();
  return take(name.empty() ? 0 : index_of(name), {dtype});
}

Array Container::list(const std::string& name, std::string_view usual, const Wanted& wanted) {
  if (!name.empty()) return take(index_of(name), wanted);
  for (std::size_t part = 0; part < names_.size(); ++part) {
    if (is_id_name(usual) ? is_id_name(names_[part]) : name_key(names_[part]) == name_key(usual)) {
      return take(part, wanted);
    }
  }
  if (names_.size() == 1) return take(0, wanted);
  if (names_.size() - fillers_ != 1 || rest().empty()) ask_for_name();
  return take(rest()[0], wanted);
}

std::optional<std::size_t> Container::find(const std::string& name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) return std::nullopt;
  return found - names_.begin();
}

std::size_t Container::index_of(const std::string& name) const {
  if (const auto part = find(name)) return *part;
  invalid("{} has no {} {}; it has {}", quote(path_), is_text() ? "column" : "array", quote(name),
          list_names(names_));
}

void Container::ask_for_name() const {
  invalid("{} has {}; say which one, as in {}", quote(path_), list_names(names_),
          quote(path_ + ":NAME"));
}

std::string Container::describe(std::size_t part) const {
  return quote(path_ + ':' + names_[part]);
}

}  // namespace roost::cli
