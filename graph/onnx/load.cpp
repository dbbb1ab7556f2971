// Parses an ONNX file within a bound on memory.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <fstream>
#include <functional>

#include "core/expendable.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/onnx/flatten.hpp"
#include "graph/stored.hpp"
#include "roost/onnx.hpp"

namespace roost {
namespace {

namespace protobuf = google::protobuf;

/// Fills a buffer with the next bytes of a model.
using Source = std::function<void(char* buffer, std::size_t bytes)>;

/// Two bytes of a file can ask for a message of hundreds, so the input ends once the messages have
/// outgrown their budget.
class MeteredInput : public protobuf::io::CopyingInputStream {
 public:
  MeteredInput(Source read, std::size_t bytes, const protobuf::Arena& arena,
               std::size_t budget_bytes)
      : read_(std::move(read)), left_(bytes), arena_(arena), budget_bytes_(budget_bytes) {}

  int Read(void* buffer, int size) override {
    if (is_over_budget()) return -1;
    const std::size_t count = std::min<std::size_t>(size, left_);
    if (count != 0) read_(static_cast<char*>(buffer), count);
    left_ -= count;
    return static_cast<int>(count);
  }

  [[nodiscard]] bool is_over_budget() const { return arena_.SpaceAllocated() > budget_bytes_; }

 private:
  Source read_;
  std::size_t left_;
  const protobuf::Arena& arena_;
  std::size_t budget_bytes_;
};

GraphSpec parse(Source read, std::size_t bytes, onnx::Folder* folder) {
  constexpr int block_bytes = 1 << 16;
  if (bytes > INT_MAX) invalid("an ONNX file is under 2 GiB; larger weights go in external files");
  const std::size_t budget_bytes = (std::size_t{256} << 20) + 4 * bytes;
  protobuf::Arena arena;
  auto& model = *protobuf::Arena::CreateMessage<onnx::ModelProto>(&arena);
  MeteredInput input(std::move(read), bytes, arena, budget_bytes);
  protobuf::io::CopyingInputStreamAdaptor stream(&input, block_bytes);
  const bool is_parsed = model.ParseFromZeroCopyStream(&stream);
  if (input.is_over_budget()) invalid("the model has far too many parts for its size");
  if (!is_parsed || !model.has_graph() || model.opset_import().empty()) {
    invalid("this is not an ONNX model, or it is cut short");
  }
  return onnx::flatten(model, folder, budget_bytes);
}

}  // namespace

GraphSpec load_onnx(std::span<const std::byte> bytes) {
  return graph::import_onnx(
      Tensor::view(DType::uint8, {static_cast<std::int64_t>(bytes.size())}, bytes.data()));
}

GraphSpec load_onnx(const std::filesystem::path& path) {
  const std::string name = quote(path.string());
  try {
    if (!std::filesystem::exists(path)) fail(ErrorKind::not_found, "there is no file {}", name);
    if (!std::filesystem::is_regular_file(path)) invalid("{} is not a file", name);
    std::ifstream file(path, std::ios::binary);
    const auto read = [&](char* buffer, std::size_t count) {
      if (!file.read(buffer, count)) invalid("cannot read {}", name);
    };
    onnx::Folder folder(path);
    return parse(read, std::filesystem::file_size(path), &folder);
  } catch (const std::filesystem::filesystem_error& error) {
    invalid("cannot read {}: {}", name, error.code().message());
  }
}

GraphSpec graph::import_onnx(const Tensor& file) {
  const bool discards = is_expendable(file);
  std::size_t done = 0;
  const auto read = [&](char* buffer, std::size_t count) {
    std::memcpy(buffer, file.data() + done, count);
    done += count;
    if (discards && done % discard_step_bytes < count) discard_front(file, done);
  };
  return parse(read, file.bytes(), nullptr);
}

}  // namespace roost
