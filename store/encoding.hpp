// Objects as keys and values: format 1, which docs/storage.md describes.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "store/record.hpp"

namespace roost {

inline constexpr int format_version = 1;

inline constexpr std::string_view node_key = "n";
inline constexpr std::string_view record_prefix = "o";
inline constexpr std::string_view data_prefix = "d";
inline constexpr std::size_t chunk_bytes = std::size_t{1} << 20;
/// Of a ring. A disk writes no less for any append.
inline constexpr std::size_t page_bytes = 4096;

/// What is kept about the node itself.
struct FolderState {
  /// Versions since the last start are above this.
  std::uint64_t first_version = 0;
  Strings devices;
};

class KeySink {
 public:
  virtual ~KeySink() = default;
  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual void erase(std::string_view key) = 0;
  virtual void erase_range(std::string_view begin, std::string_view end) = 0;
};

void encode(const Change& change, KeySink& sink);
/// The data of a binding, without its record.
void encode_data(const Binding& binding, KeySink& sink);
/// The data of one field, or of one shard of a split tensor.
void encode_field(std::uint64_t version, std::uint32_t field, const Tensor& data, KeySink& sink);
std::string encode(const Record& record);
std::string encode(const FolderState& state);
/// The fields and the description of a graph, with which its record ends.
std::string encode_graph(const Record& record);

/// What `encode` writes, nearly.
std::size_t encoded_bytes(const Change& change);

/// All keys of an object's data begin with this, and those of a field or shard with the next.
std::string data_key(std::uint64_t version);
std::string part_key(std::uint64_t version, std::uint32_t part);
std::string chunk_key(std::uint64_t version, std::uint32_t field, std::uint64_t chunk);
std::uint64_t version_in(std::string_view key);
std::uint64_t chunk_in(std::string_view key);

// What does not decode throws through this.
[[noreturn]] void damaged(std::string_view what);

Record decode_record(std::string_view key, std::string_view value);
void decode_graph(std::string_view bytes, Record& record);
FolderState decode_folder_state(std::string_view value);

/// Gathers the keys of a shard, in order, into upserts.
class RowDecoder {
 public:
  RowDecoder(const Record& table, std::size_t batch_rows);

  /// Whether the batch is full.
  bool add(std::string_view key, std::string_view value);
  Upsert take();

 private:
  void add_columns(std::string_view value);

  const Record& table_;
  std::size_t batch_rows_;
  std::vector<std::int64_t> ids_;
  bool awaits_columns_ = false;
  Upsert batch_;
};

}  // namespace roost
