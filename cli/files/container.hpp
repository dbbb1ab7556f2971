// A file of any format, as the named arrays or columns that it holds.
#pragma once

#include <set>

#include "cli/files/array.hpp"
#include "cli/files/csv_options.hpp"

namespace roost::cli {

/// How text is to be read. A binary file has types of its own.
struct Wanted {
  std::optional<DType> dtype;  ///< By default, what the values look like.
  bool is_key = false;         ///< Ids or vectors: plain numbers, of which none may be missing.
};

class Container {
 public:
  explicit Container(std::string path) : path_(std::move(path)) {}
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  virtual ~Container() = default;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// A file that is a single array has one name, which is empty.
  [[nodiscard]] const Strings& names() const { return names_; }
  [[nodiscard]] virtual bool is_text() const { return false; }
  [[nodiscard]] virtual bool lacks_header() const { return false; }
  [[nodiscard]] bool is_archive() const { return !is_text() && names_ != Strings{""}; }

  /// The columns of a text file that `vectors` has read, in their order there.
  [[nodiscard]] const Strings& vector_names() const { return vector_names_; }

  /// The parts that have not been taken.
  [[nodiscard]] std::vector<std::size_t> rest() const;
  Array take(std::size_t part, const Wanted& wanted = {});

  // In these, an empty `name` leaves the choice to the file.

  virtual Array vectors(const std::string& name);
  virtual Array tensor(const std::string& name, std::optional<DType> dtype);
  /// The choice is the only part, or the one that is called `usual`.
  Array list(const std::string& name, std::string_view usual, const Wanted& wanted);

 protected:
  virtual Array open(std::size_t part, const Wanted& wanted) = 0;
  [[nodiscard]] virtual std::optional<std::size_t> find(const std::string& name) const;
  /// Throws `invalid`, listing the names.
  [[nodiscard]] std::size_t index_of(const std::string& name) const;
  [[noreturn]] void ask_for_name() const;
  [[nodiscard]] std::string describe(std::size_t part) const;

  Strings names_;
  Strings vector_names_;
  std::set<std::size_t> taken_;
  std::size_t fillers_ = 0;  ///< Parts that hold no data, and are taken from the start.

 private:
  std::string path_;
};

bool is_id_name(std::string_view name);

std::unique_ptr<Container> open_npz(const std::string& path);
std::unique_ptr<Container> open_safetensors(const std::string& path);
std::unique_ptr<Container> open_csv(const std::string& path, const CsvOptions& options);

}  // namespace roost::cli
