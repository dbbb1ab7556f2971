// A backup: the keys and values of a data folder as one stream of checksummed frames.
#include "store/backup_file.hpp"

#include <xxhash.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "core/fail.hpp"

namespace roost {
namespace {

constexpr std::size_t frame_bytes = std::size_t{2} << 20;

struct FrameHeader {
  std::uint64_t bytes;
  /// Seeded with the frame's number, so that frames cannot be lost or swapped.
  std::uint64_t checksum;
};

void append(std::vector<std::uint8_t>& bytes, const void* data, std::size_t size) {
  const auto* first = static_cast<const std::uint8_t*>(data);
  bytes.insert(bytes.end(), first, first + size);
}

std::string_view take_string(std::string_view& frame) {
  std::uint32_t size = 0;
  if (frame.size() >= sizeof size) std::memcpy(&size, frame.data(), sizeof size);
  if (frame.size() < sizeof size + size) damaged("a frame of the backup is malformed");
  const std::string_view taken = frame.substr(sizeof size, size);
  frame.remove_prefix(sizeof size + size);
  return taken;
}

}  // namespace

void append_key(std::vector<std::uint8_t>& body, std::string_view key, std::string_view value) {
  for (const std::string_view text : {key, value}) {
    const auto size = static_cast<std::uint32_t>(text.size());
    append(body, &size, sizeof size);
    append(body, text.data(), size);
  }
}

void for_keys_in(std::string_view body,
                 const std::function<void(std::string_view key, std::string_view value)>& use) {
  while (!body.empty()) {
    const std::string_view key = take_string(body);
    use(key, take_string(body));
  }
}

std::string_view body_of(const Tensor& frame) {
  return text_of(frame).substr(sizeof(FrameHeader));
}

BackupWriter::BackupWriter() : frame_(sizeof(FrameHeader)) {
  const std::string line = format_line();
  pieces_.emplace_back(std::vector<std::uint8_t>(line.begin(), line.end()));
}

void BackupWriter::put(std::string_view key, std::string_view value) {
  append_key(frame_, key, value);
  if (frame_.size() >= frame_bytes) end_frame();
}

void BackupWriter::erase(std::string_view /*key*/) {
  fail(ErrorKind::internal, "a backup cannot erase");
}

void BackupWriter::erase_range(std::string_view begin, std::string_view /*end*/) {
  erase(begin);
}

void BackupWriter::finish() {
  if (frame_.size() > sizeof(FrameHeader)) end_frame();
  end_frame();
}

Tensor BackupWriter::take_piece() {
  Tensor piece = std::move(pieces_.front());
  pieces_.pop_front();
  return piece;
}

void BackupWriter::end_frame() {
  const std::size_t bytes = frame_.size() - sizeof(FrameHeader);
  const FrameHeader header{
      bytes, XXH3_64bits_withSeed(frame_.data() + sizeof(FrameHeader), bytes, frames_++)};
  std::memcpy(frame_.data(), &header, sizeof header);
  pieces_.emplace_back(std::exchange(frame_, std::vector<std::uint8_t>(sizeof header)));
}

void read_backup(const std::filesystem::path& file, KeySink& sink) {
  std::ifstream stream(file, std::ios::binary);
  std::string frame(64, 0);
  stream.getline(frame.data(), std::ssize(frame));
  check_format_line(frame);
  const std::uintmax_t file_bytes = std::filesystem::file_size(file);
  for (std::uint64_t number = 0; !frame.empty(); ++number) {
    FrameHeader header{};
    stream.read(reinterpret_cast<char*>(&header), sizeof header);
    frame.resize(std::min(header.bytes, file_bytes));
    if (!stream.read(frame.data(), std::ssize(frame))) damaged("the backup is cut short");
    if (XXH3_64bits_withSeed(frame.data(), frame.size(), number) != header.checksum) {
      damaged(fmt::format("frame {} of the backup fails its checksum", number));
    }
    for_keys_in(frame, [&](std::string_view key, std::string_view value) { sink.put(key, value); });
  }
}

std::string format_line() {
  return fmt::format("roost {}\n", format_version);
}

void check_format_line(const std::string& line) {
  std::string program;
  int version = 0;
  std::istringstream(line) >> program >> version;
  if (program != "roost" || version < 1) damaged("its format version cannot be read");
  if (version > format_version) {
    fail(ErrorKind::unsupported, "it has format {}, but this Roost reads up to {}; upgrade Roost",
         version, format_version);
  }
}

}  // namespace roost
