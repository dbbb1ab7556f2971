// Opens the files that a command line names, by their endings.
#include "cli/files/files.hpp"

#include <filesystem>

#include "cli/files/npy.hpp"
#include "cli/files/words.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

class SingleArray : public Container {
 public:
  SingleArray(const std::string& path, Array array) : Container(path), array_(std::move(array)) {
    names_ = {""};
  }

 private:
  Array open(std::size_t /*part*/, const Wanted& /*wanted*/) override { return array_; }

  Array array_;
};

// The formats of the TEXMEX corpora, such as SIFT1M.
Array open_vecs(const std::shared_ptr<const InputFile>& file, DType dtype) {
  const std::string name = quote(file->path());
  if (file->size() == 0) invalid("{} is empty", name);
  std::int32_t width = 0;
  file->read(0, &width, sizeof(width));
  const std::size_t row_bytes = sizeof(width) + width * size_of(dtype);
  if (width <= 0 || row_bytes > file->size()) {
    invalid(
        "{} is damaged or of another format: its first row has width {}, and the file has {} bytes",
        name, width, file->size());
  }
  const auto rows = static_cast<std::int64_t>(file->size() / row_bytes);
  if (file->size() % row_bytes != 0) {
    invalid("{} is truncated, or its rows differ in width: row {} has {} of its {} bytes", name,
            rows, file->size() % row_bytes, row_bytes);
  }
  Layout layout = plain_layout(dtype, {rows, width});
  layout.has_row_widths = true;
  return {name, file, layout};
}

std::string ending_of(const std::string& path) {
  return name_key(std::filesystem::path(path).extension().string());
}

bool is_csv(std::string_view ending) {
  return is_one_of(ending, {".csv", ".tsv", ".txt"});
}

std::unique_ptr<Container> open_file(const std::string& path, const CsvOptions& csv) {
  const std::string ending = ending_of(path);
  if (is_csv(ending)) return open_csv(path, csv);
  if (ending == ".npz") return open_npz(path);
  if (ending == ".safetensors") return open_safetensors(path);
  const auto file = std::make_shared<const InputFile>(path);
  const auto single = [&](Array array) {
    return std::make_unique<SingleArray>(path, std::move(array));
  };
  if (ending == ".fvecs") return single(open_vecs(file, DType::float32));
  if (ending == ".ivecs") return single(open_vecs(file, DType::int32));
  if (ending == ".bvecs") return single(open_vecs(file, DType::uint8));
  return single(open_npy(file, 0, file->size(), quote(path)));
}

// Paths and names may both hold colons.
std::size_t path_length(const std::string& reference) {
  std::error_code ignored;
  if (std::filesystem::exists(reference, ignored)) return reference.size();
  for (std::size_t at = 0; (at = reference.find(':', at)) != std::string::npos; ++at) {
    const std::string ending = ending_of(reference.substr(0, at));
    if (is_csv(ending) || ending == ".npz" || ending == ".safetensors") return at;
  }
  return reference.size();
}

}  // namespace

Files::Part Files::locate(const std::string& reference) {
  const std::string path = reference.substr(0, path_length(reference));
  if (path.size() + 1 == reference.size())
    invalid("{} has no name after its colon", quote(reference));
  auto& file = open_[std::filesystem::path(path).lexically_normal()];
  if (!file) file = open_file(path, csv_);
  return {*file, reference.substr(std::min(path.size() + 1, reference.size()))};
}

Array Files::tensor(const std::string& reference) {
  const Part part = locate(reference);
  return part.file.tensor(part.name, {});
}

Array Files::vectors(const std::string& reference) {
  const Part part = locate(reference);
  return part.file.vectors(part.name);
}

Array Files::ids(const std::string& reference) {
  const Part part = locate(reference);
  return part.file.list(part.name, "id", {DType::int64, true});
}

}  // namespace roost::cli
