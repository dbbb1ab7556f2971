// Reads heads, and bodies of a known length or in chunks, within their limits.
#include "protocol/http/intake.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "protocol/errors.hpp"

namespace roost::protocol::http {
namespace {

constexpr std::size_t turn_bytes = std::size_t{512} << 10;
constexpr std::string_view line_end = "\r\n";

// What these say is ignored. But a proxy may take a lone CR or LF for the end of a line, and so
// find the end of the body elsewhere.
void check_line_ends(kj::ArrayPtr<char> text) {
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    if ((text[i] == '\r') != (text[i + 1] == '\n')) {
      invalid("a chunk's extensions and each trailer must be one line that ends with CR LF");
    }
  }
}

std::uint64_t parse_chunk_size(kj::ArrayPtr<char> line) {
  std::uint32_t bytes = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), bytes, 16);
  const std::string_view rest(end, line.end() - end);
  if (error != std::errc() || (rest != line_end && rest[rest.find_first_not_of(" \t")] != ';')) {
    invalid("a chunk must begin with its size in hexadecimal, under 4 GiB");
  }
  check_line_ends(line);
  return bytes;
}

}  // namespace

kj::Promise<kj::ArrayPtr<char>> Intake::read_through(std::string_view ending) {
  char* const start = buffer_.data() + begin_;
  const std::string_view text(start, std::min(end_ - begin_, Limits::stranger_bytes));
  if (const std::size_t found = text.find(ending); found != std::string_view::npos) {
    begin_ += found + ending.size();
    return kj::arrayPtr(start, found + ending.size());
  }
  if (text.size() == Limits::stranger_bytes) {
    return to_exception(
        {ErrorKind::invalid,
         fmt::format("the headers, the trailers or a chunk's first line have more than {} bytes",
                     Limits::stranger_bytes)});
  }
  std::memmove(buffer_.data(), start, text.size());
  begin_ = 0;
  end_ = text.size();
  return stream_.tryRead(buffer_.data() + end_, 1, buffer_.size() - end_)
      .then([this, ending](std::size_t count) -> kj::Promise<kj::ArrayPtr<char>> {
        if (count == 0) return disconnected("the client has gone");
        end_ += count;
        return read_through(ending);
      });
}

kj::Promise<void> Intake::read_bytes(std::size_t bytes, Blocks& body) {
  while (bytes > 0 && begin_ < end_) {
    const std::span<char> room = body.room();
    const std::size_t count = std::min({bytes, end_ - begin_, room.size()});
    std::memcpy(room.data(), buffer_.data() + begin_, count);
    body.commit(count);
    begin_ += count;
    bytes -= count;
  }
  if (bytes == 0) return kj::READY_NOW;
  const std::span<char> room = body.room();
  const std::size_t wanted = std::min({bytes, room.size(), turn_bytes});
  return stream_.tryRead(room.data(), wanted, wanted)
      .then([=, this, &body](std::size_t count) -> kj::Promise<void> {
        if (count < wanted) return disconnected("the client has gone");
        body.commit(count);
        return guarded([&] { return read_bytes(bytes - count, body); });
      });
}

kj::Promise<void> Intake::end_chunk() {
  return read_through(line_end).then([](kj::ArrayPtr<char> line) -> kj::Promise<void> {
    if (line.size() == line_end.size()) return kj::READY_NOW;
    return to_exception({ErrorKind::invalid, "a chunk is longer than it says"});
  });
}

kj::Promise<void> Intake::read_chunks(const Head& head, Blocks& body) {
  return read_through(line_end).then([this, &head, &body](kj::ArrayPtr<char> line) {
    return guarded([&] {
      const std::uint64_t bytes = parse_chunk_size(line);
      if (bytes == 0) {
        // With this line's end before them, trailers end as a head does, also if there are none.
        begin_ -= line_end.size();
        return read_head().then([](kj::ArrayPtr<char> trailers) {
          return guarded([&]() -> kj::Promise<void> {
            check_line_ends(trailers);
            return kj::READY_NOW;
          });
        });
      }
      head.check_size(body.size() + bytes);
      return read_bytes(bytes, body)
          .then([this] { return end_chunk(); })
          .then([this, &head, &body] { return read_chunks(head, body); });
    });
  });
}

kj::Promise<void> Intake::read_body(const Head& head, Blocks& body) {
  if (!head.body_bytes) return read_chunks(head, body);
  // Binary data begins a block, so that it is aligned and is used where it lies.
  const std::size_t first = std::min(*head.body_bytes, head.json_bytes.value_or(UINT64_MAX));
  if (first > 0) body.reserve(first);
  auto read = read_bytes(first, body);
  const std::size_t rest = *head.body_bytes - first;
  if (rest == 0) return read;
  return read.then([this, rest, &body] {
    return guarded([&] {
      body.reserve(rest);
      return read_bytes(rest, body);
    });
  });
}

}  // namespace roost::protocol::http
