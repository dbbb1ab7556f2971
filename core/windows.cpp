// The named calls of rings and streams, each of which is one request.
#include "core/fail.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "roost/client.hpp"

namespace roost {
namespace {

ObjectInfo ring_info(const Client& client, const std::string& name) {
  ObjectInfo info = client.info(name);
  if (info.ring) return info;
  fail(ErrorKind::conflict, "{} is a {}, not a ring", quote(name), to_string(info.kind));
}

}  // namespace

Get read_ring(std::string name, std::optional<std::int64_t> last) {
  if (last && *last < 0) invalid("last is {}, but must be 0 or more", *last);
  Slice rows;
  if (last) (*last == 0 ? rows.stop : rows.start) = -*last;
  return {std::move(name), {.rows = rows}};
}

Ring Client::create_ring(std::string name, RingSpec spec, RingOptions options) const {
  call(CreateRing{name, std::move(spec), std::move(options)});
  return {*this, std::move(name)};
}

Ring Client::ring(std::string name) const {
  ring_info(*this, name);
  return {*this, std::move(name)};
}

Stream Client::open_stream(GraphRef graph, std::int64_t axis, StreamOptions options) const {
  return {*this, call(OpenStream{std::move(graph), axis, std::move(options)}).stream};
}

std::int64_t Ring::size() const {
  return ring_info(client_, name_).shape.at(0);
}

std::int64_t Ring::append(Tensor rows) const {
  return client_.call(Append{name_, std::move(rows)}).count;
}

Tensor Ring::read(std::optional<std::int64_t> last) const {
  return client_.get(name_, read_ring(name_, last).options);
}

Stream::Stream(Stream&& other) noexcept
    : client_(std::move(other.client_)),
      id_(other.id_),
      sequence_(other.sequence_),
      is_open_(std::exchange(other.is_open_, false)) {}

Stream& Stream::operator=(Stream&& other) noexcept {
  std::swap(client_, other.client_);
  std::swap(id_, other.id_);
  std::swap(sequence_, other.sequence_);
  std::swap(is_open_, other.is_open_);
  return *this;
}

Stream::~Stream() {
  if (is_open_) client_.submit(CloseStream{id_}, [](const Reply&) {});
}

Outputs Stream::push(Arguments inputs) {
  return send(std::move(inputs), false);
}

Outputs Stream::flush() {
  return send({}, true);
}

void Stream::close() {
  if (!std::exchange(is_open_, false)) return;
  try {
    client_.call(CloseStream{id_});
  } catch (const Error& error) {
    // The stream has gone with its node, or will expire there.
    if (error.kind() != ErrorKind::unavailable) throw;
  }
}

Outputs Stream::send(Arguments inputs, bool flush) {
  Outputs outputs = client_.call(PushStream{id_, sequence_, std::move(inputs), flush});
  ++sequence_;
  return outputs;
}

}  // namespace roost
