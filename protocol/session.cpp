// The server's side of one connection: turns calls into requests, and keeps its transfers.
#include "protocol/session.hpp"

#include <roost.capnp.h>

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include "core/fail.hpp"
#include "protocol/codec.hpp"
#include "protocol/errors.hpp"
#include "protocol/frames.hpp"
#include "roost/limits.hpp"

namespace roost::protocol {
namespace {

using capnp::DynamicStruct;
using Context = capnp::CallContext<DynamicStruct, DynamicStruct>;

// Sends what `body` throws to the caller, with its kind.
template <class Body>
kj::Promise<void> guarded(Body body) {
  try {
    return body();
  } catch (...) {
    return to_exception(current_message_error());
  }
}

void keep_until_written(const std::shared_ptr<Frames>& frames, std::shared_ptr<void> owner) {
  frames->flushed().attach(kj::cp(frames), std::move(owner)).detach([](kj::Exception&&) {});
}

class Chunks final : public wire::Chunks::Server {
 public:
  Chunks(std::shared_ptr<Frames> frames, Tensor bytes)
      : frames_(std::move(frames)), bytes_(std::move(bytes)) {}

 protected:
  kj::Promise<void> read(ReadContext context) override {
    return guarded([&] {
      const std::uint64_t offset = context.getParams().getOffset();
      const std::uint64_t asked = context.getParams().getSize();
      if (offset > bytes_.bytes()) {
        invalid("offset {} is past the end of a download of {} bytes", offset, bytes_.bytes());
      }
      const std::size_t size = std::min(asked, bytes_.bytes() - offset);
      if (size > Limits::read_bytes) {
        invalid("a read asks for {} bytes; the limit is {}", asked, Limits::read_bytes);
      }
      auto results = context.getResults(capnp::MessageSize{8, 0});
      results.adoptData(lend_chunk(context.getResultsOrphanage(), bytes_, offset, size));
      // The client may release this object while the answer still waits to be written.
      keep_until_written(frames_, std::make_shared<Tensor>(bytes_));
      return kj::READY_NOW;
    });
  }

 private:
  std::shared_ptr<Frames> frames_;
  Tensor bytes_;
};

// The uploads that a connection has begun and not yet used.
class Uploads {
 public:
  explicit Uploads(TransferBudget& budget) : budget_(budget) {}

  void append(wire::Uploads::UploadParams::Reader chunk) {
    const std::uint64_t id = chunk.getId();
    // It is put back only if this chunk is good.
    auto known = open_.extract(id);
    if (open_.size() >= Limits::uploads) {
      fail(ErrorKind::overloaded, "this connection has {} uploads; use or discard some",
           open_.size());
    }
    const std::size_t received = known ? known.mapped().received : 0;
    if (chunk.getOffset() != received) {
      invalid("upload {} has {} bytes, but a chunk starts at {}", id, received, chunk.getOffset());
    }
    Tensor bytes = known ? std::move(known.mapped().bytes) : budget_.allocate(chunk.getSize());
    const auto data = chunk.getData();
    if (chunk.getSize() != bytes.bytes()) {
      invalid("the size of upload {} changed from {} to {}", id, bytes.bytes(), chunk.getSize());
    }
    if (data.size() > bytes.bytes() - received) {
      invalid("a chunk ends at {}, past the {} bytes of upload {}", received + data.size(),
              bytes.bytes(), id);
    }
    std::copy(data.begin(), data.end(), reinterpret_cast<kj::byte*>(bytes.data()) + received);
    open_.emplace(id, Upload{std::move(bytes), received + data.size()});
  }

  void discard(std::uint64_t id) { open_.erase(id); }

  Tensor take(std::uint64_t id) {
    auto known = open_.extract(id);
    if (!known) invalid("there is no upload {}", id);
    auto& [bytes, received] = known.mapped();
    if (received < bytes.bytes()) {
      invalid("upload {} has only {} of its {} bytes", id, received, bytes.bytes());
    }
    return std::move(bytes);
  }

 private:
  struct Upload {
    Tensor bytes;
    std::size_t received = 0;
  };

  TransferBudget& budget_;
  std::unordered_map<std::uint64_t, Upload> open_;
};

class Session final : public capnp::DynamicCapability::Server {
 public:
  Session(std::shared_ptr<Frames> frames, const Ask& ask, TransferBudget& budget)
      : Server(capnp::Schema::from<wire::Roost>()),
        frames_(std::move(frames)),
        ask_(ask),
        budget_(budget),
        uploads_(budget) {}

  // Calls arrive here in the order sent, and each is submitted before the next.
  kj::Promise<void> call(capnp::InterfaceSchema::Method method, Context context) override {
    return guarded([&]() -> kj::Promise<void> {
      const DynamicStruct::Reader params = context.getParams();
      if (method.getContainingInterface() == getSchema()) return request(method, params, context);
      if (method.getProto().getName() == "upload") {
        uploads_.append(params.as<wire::Uploads::UploadParams>());
      } else {
        uploads_.discard(params.as<wire::Uploads::DiscardParams>().getId());
      }
      return kj::READY_NOW;
    });
  }

 private:
  kj::Promise<void> request(capnp::InterfaceSchema::Method method, DynamicStruct::Reader params,
                            Context context) {
    Request request =
        decode_request(method.getOrdinal(), params, {[this](auto holder) {
                         if (!holder.has("upload")) invalid("a request cannot hold a download");
                         return uploads_.take(holder.get("upload").template as<std::uint64_t>());
                       }});
    const Deadline deadline = decode_deadline(params);
    context.releaseParams();
    return ask_(std::move(request), deadline).then([this, context](kj::Own<Reply> reply) mutable {
      if (const auto* error = std::get_if<Error>(reply.get())) {
        return kj::Promise<void>(to_exception(*error));
      }
      return guarded([&] { return answer(*reply, context.getResults()); });
    });
  }

  kj::Promise<void> answer(const Reply& reply, DynamicStruct::Builder results) {
    const std::size_t bytes = encode(reply, results, {std::bind_front(&Session::offer, this)});
    // Answers pile up for a client that reads slowly. Those to writes are small, and never refused.
    constexpr std::size_t free_bytes = std::size_t{64} << 10;
    if (bytes > free_bytes) keep_until_written(frames_, budget_.charge(bytes));
    return kj::READY_NOW;
  }

  void offer(DynamicStruct::Builder holder, Tensor bytes) {
    auto download = holder.init("download").as<wire::Download>();
    download.setSize(bytes.bytes());
    download.setChunks(kj::heap<Chunks>(frames_, budget_.hold(std::move(bytes))));
  }

  std::shared_ptr<Frames> frames_;
  const Ask& ask_;
  TransferBudget& budget_;
  Uploads uploads_;
};

struct Connection {
  Connection(kj::Own<kj::AsyncIoStream> stream, const Ask& ask, TransferBudget& budget)
      : frames(std::make_shared<Frames>(kj::mv(stream), Frames::Side::SERVER)),
        network(*frames, Frames::Side::SERVER, Frames::reader_options()),
        rpc(capnp::makeRpcServer(network, kj::heap<Session>(frames, ask, budget))) {
    // Reading pauses while unanswered calls hold this much.
    rpc.setFlowLimit(Limits::message_bytes / sizeof(capnp::word));
  }

  std::shared_ptr<Frames> frames;
  capnp::TwoPartyVatNetwork network;
  capnp::RpcSystem<capnp::rpc::twoparty::VatId> rpc;
};

}  // namespace

kj::Promise<void> serve_session(kj::Own<kj::AsyncIoStream> stream, const Ask& ask,
                                TransferBudget& budget) {
  auto connection = kj::heap<Connection>(kj::mv(stream), ask, budget);
  auto ended = connection->network.onDisconnect();
  return ended.attach(kj::mv(connection));
}

}  // namespace roost::protocol
