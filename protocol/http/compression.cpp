// Runs zlib from one list of blocks into another.
#include "protocol/http/compression.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

namespace roost::protocol::http {
namespace {

constexpr std::size_t worthwhile_bytes = 1024;
constexpr std::size_t step_bytes = std::size_t{1} << 30;  // zlib counts in 32 bits.

int window_bits(Coding coding) {
  return coding == Coding::gzip ? MAX_WBITS + 16 : MAX_WBITS;
}

void check_started(int code) {
  if (code != Z_OK) fail(ErrorKind::exhausted, "zlib cannot start: {}", zError(code));
}

// Calls `step` once, and takes from `input` what it has read.
int advance(z_stream& stream, int (*step)(z_streamp, int), int flush, std::string_view& input,
            Blocks& output) {
  const std::span<char> room = output.room();
  const std::size_t offered = std::min(input.size(), step_bytes);
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = room.size();
  const int code = step(&stream, flush);
  input.remove_prefix(offered - stream.avail_in);
  output.commit(room.size() - stream.avail_out);
  return code;
}

}  // namespace

Blocks decompress(Blocks body, const Head& head) {
  if (head.coding == Coding::identity) return body;
  z_stream stream{};
  check_started(inflateInit2(&stream, window_bits(*head.coding)));
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  Blocks plain(body.budget());
  int code = Z_OK;
  // Both codings end with a checksum, so no output is left once all the input has been read.
  for (const Tensor& part : body.parts()) {
    for (std::string_view input = text_of(part); !input.empty();) {
      if (code == Z_STREAM_END) invalid("the body goes on after its compressed data");
      code = advance(stream, inflate, Z_NO_FLUSH, input, plain);
      if (code != Z_OK && code != Z_STREAM_END) {
        invalid("the body does not decompress: {}", stream.msg ? stream.msg : zError(code));
      }
      head.check_size(plain.size());
    }
  }
  if (code != Z_STREAM_END) invalid("the compressed body is cut short");
  return plain;
}

void compress(Response& response, Coding coding, const TransferBudget& budget) {
  if (coding == Coding::identity || response.body_bytes() < worthwhile_bytes) return;
  z_stream stream{};
  check_started(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_bits(coding), MAX_MEM_LEVEL,
                             Z_DEFAULT_STRATEGY));
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> ending(&stream, deflateEnd);
  Blocks packed(budget);
  std::string_view input;
  for (const Tensor& part : response.parts) {
    for (input = text_of(part); !input.empty();)
      advance(stream, deflate, Z_NO_FLUSH, input, packed);
  }
  while (advance(stream, deflate, Z_FINISH, input, packed) == Z_OK) {
  }
  response.parts = packed.parts();
  response.coding = coding;
}

}  // namespace roost::protocol::http
