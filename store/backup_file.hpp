// A backup: the keys and values of a data folder as one stream of checksummed frames.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>

#include "store/encoding.hpp"

namespace roost {

/// A backup only adds keys, so it takes no change that erases one.
class BackupWriter final : public KeySink {
 public:
  BackupWriter();

  void put(std::string_view key, std::string_view value) override;
  void erase(std::string_view key) override;
  void erase_range(std::string_view begin, std::string_view end) override;

  /// Adds the mark without which a reader takes the file for one cut short.
  void finish();

  [[nodiscard]] bool has_piece() const { return !pieces_.empty(); }
  Tensor take_piece();

 private:
  void end_frame();

  std::vector<std::uint8_t> frame_;
  std::uint64_t frames_ = 0;
  std::deque<Tensor> pieces_;
};

/// In a cluster's backup, of one byte: the copies that the object of that version had.
inline std::string replicas_key(std::uint64_t version) {
  return 'r' + data_key(version).substr(data_prefix.size());
}

// The body of a frame is keys and values. Each piece of a backup but the first is one frame.
void append_key(std::vector<std::uint8_t>& body, std::string_view key, std::string_view value);
void for_keys_in(std::string_view body,
                 const std::function<void(std::string_view key, std::string_view value)>& use);
std::string_view body_of(const Tensor& frame);

inline std::string_view text_of(const Tensor& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.bytes()};
}

/// Gives `sink` all that a backup holds. Throws if the file is damaged, cut short or too new.
void read_backup(const std::filesystem::path& file, KeySink& sink);

/// The first line of a backup, and all of a data folder's FORMAT file.
std::string format_line();

/// Throws `unsupported` for a newer format.
void check_format_line(const std::string& line);

}  // namespace roost
