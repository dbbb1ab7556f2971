// The client's side of one connection: sends requests in order, and gathers their replies.
#include "protocol/link.hpp"

#include <kj/function.h>
#include <roost.capnp.h>

#include <algorithm>
#include <deque>
#include <list>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "protocol/codec.hpp"
#include "protocol/errors.hpp"
#include "protocol/frames.hpp"
#include "roost/limits.hpp"

namespace roost::protocol {
namespace {

using capnp::DynamicStruct;
using Message = capnp::Request<DynamicStruct, DynamicStruct>;

// A chunk stays in the cache between the socket and its tensor.
constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
constexpr std::size_t chunks_in_flight = 8;

struct Chunking {
  std::size_t size;
  kj::Function<kj::Promise<void>(std::size_t offset, std::size_t size)> move;
  std::size_t offset = 0;

  kj::Promise<void> next() {
    if (offset == size) return kj::READY_NOW;
    const std::size_t start = std::exchange(offset, std::min(size, offset + chunk_bytes));
    return move(start, offset - start).then([this] { return next(); });
  }
};

// Moves each chunk in order, several at a time. Even on failure it waits for those in flight.
kj::Promise<void> in_chunks(std::size_t size, decltype(Chunking::move) move) {
  auto chunking = kj::heap<Chunking>(Chunking{size, std::move(move)});
  auto lanes = kj::heapArrayBuilder<kj::Promise<void>>(chunks_in_flight);
  while (!lanes.isFull()) lanes.add(chunking->next());
  return kj::joinPromises(lanes.finish()).attach(kj::mv(chunking));
}

kj::Promise<void> download(wire::Chunks::Client chunks, Tensor bytes) {
  return in_chunks(bytes.bytes(), [chunks, bytes](std::size_t offset, std::size_t size) mutable {
    auto read = chunks.readRequest(capnp::MessageSize{4, 0});
    read.setOffset(offset);
    read.setSize(size);
    return read.send().then([to = bytes.data() + offset, size](auto&& response) {
      const capnp::Data::Reader data = response.getData();
      if (data.size() != size) {
        fail(ErrorKind::unavailable, "the node sent {} bytes of a chunk of {}", data.size(), size);
      }
      std::copy(data.begin(), data.end(), reinterpret_cast<kj::byte*>(to));
    });
  });
}

struct Call {
  Request request;
  Deadline deadline;
  Callback done;
  std::vector<std::pair<std::uint64_t, Tensor>> uploads;
  Reply reply;
};

// The objects of one RPC connection, in the order in which they depend on each other.
struct Rpc {
  explicit Rpc(kj::Own<kj::AsyncIoStream> stream)
      : frames(kj::mv(stream), Frames::Side::CLIENT),
        network(frames, Frames::Side::CLIENT, Frames::reader_options()),
        system(capnp::makeRpcClient(network)),
        node(bootstrap()) {}

  wire::Roost::Client bootstrap() {
    capnp::MallocMessageBuilder message;
    auto server = message.initRoot<capnp::rpc::twoparty::VatId>();
    server.setSide(Frames::Side::SERVER);
    return system.bootstrap(server).castAs<wire::Roost>();
  }

  Frames frames;
  capnp::TwoPartyVatNetwork network;
  capnp::RpcSystem<capnp::rpc::twoparty::VatId> system;
  wire::Roost::Client node;
};

}  // namespace

class Link::Impl final : kj::TaskSet::ErrorHandler {
 public:
  Impl(kj::Own<kj::AsyncIoStream> stream, std::string peer)
      : peer_(std::move(peer)),
        rpc_(kj::heap<Rpc>(kj::mv(stream))),
        tasks_(kj::heap<kj::TaskSet>(static_cast<ErrorHandler&>(*this))) {
    tasks_->add(rpc_->network.onDisconnect().then([this] { broken_ = true; }));
  }

  void abandon() {
    tasks_ = nullptr;
    rpc_ = nullptr;
    const Error lost(ErrorKind::unavailable,
                     fmt::format("the connection to the node at {} was lost", peer_));
    for (Call& call : calls_) call.done(lost);
  }

  void submit(Request request, Deadline deadline, Callback done) {
    unsent_.push_back(calls_.insert(calls_.end(), {std::move(request), deadline, std::move(done)}));
    send_next();
  }

  [[nodiscard]] bool broken() const { return broken_; }

 private:
  using CallRef = std::list<Call>::iterator;

  void send_next() {
    while (!paused_ && !broken_ && !unsent_.empty()) {
      if (rpc_->network.getCurrentQueueSize() > Limits::inline_bytes) {
        return pause_until(rpc_->frames.flushed());
      }
      const CallRef call = unsent_.front();
      unsent_.pop_front();
      try {
        start(call);
      } catch (...) {
        finish(call, current_message_error());
      }
    }
  }

  void pause_until(kj::Promise<void> event) {
    paused_ = true;
    tasks_->add(event.then([this] {
      paused_ = false;
      send_next();
    }));
  }

  void start(CallRef call) {
    Message message = build(*call);
    if (call->uploads.empty()) return send(call, kj::mv(message));
    // Later requests wait, or they would overtake this one.
    kj::Promise<void> uploaded = kj::READY_NOW;
    for (const auto& entry : call->uploads) {
      uploaded = uploaded.then([this, &entry] { return upload(entry.first, entry.second); });
    }
    pause_until(uploaded.then(
        [this, call, message = kj::mv(message)]() mutable { send(call, kj::mv(message)); },
        [this, call](kj::Exception&& exception) { refuse(call, exception); }));
  }

  Message build(Call& call) {
    const auto method = capnp::Schema::from<wire::Roost>().getMethods()[call.request.index()];
    Message message =
        capnp::DynamicCapability::Client(wire::Roost::Client(rpc_->node)).newRequest(method);
    encode(call.request, message, {[&](DynamicStruct::Builder holder, Tensor bytes) {
             if (call.uploads.size() == Limits::uploads) {
               invalid("the request has more than {} large values", Limits::uploads);
             }
             holder.set("upload", next_upload_);
             call.uploads.emplace_back(next_upload_++, std::move(bytes));
           }});
    encode_deadline(call.deadline, message);
    // The node would end the connection, and other requests with it. Half leaves room for framing.
    const std::size_t bytes = message.totalSize().wordCount * sizeof(capnp::word);
    if (bytes > Limits::message_bytes / 2) {
      invalid("the request's names and conditions take {} bytes; the limit is {}", bytes,
              Limits::message_bytes / 2);
    }
    return message;
  }

  kj::Promise<void> upload(std::uint64_t id, const Tensor& bytes) {
    return in_chunks(bytes.bytes(), [this, id, &bytes](std::size_t offset, std::size_t size) {
      auto chunk = rpc_->node.uploadRequest(capnp::MessageSize{16, 0});
      chunk.setId(id);
      chunk.setSize(bytes.bytes());
      chunk.setOffset(offset);
      const auto message =
          capnp::Orphanage::getForMessageContaining<wire::Uploads::UploadParams::Builder>(chunk);
      chunk.adoptData(lend_chunk(message, bytes, offset, size));
      return chunk.send().ignoreResult();
    });
  }

  void send(CallRef call, Message message) {
    tasks_->add(message.send()
                    .then([call](auto&& results) { return receive(*call, results); })
                    .then([this, call] { finish(call, std::move(call->reply)); },
                          [this, call](kj::Exception&& exception) { refuse(call, exception); }));
  }

  static kj::Promise<void> receive(Call& call, DynamicStruct::Reader results) {
    kj::Promise<void> downloaded = kj::READY_NOW;
    const auto fetch = [&](DynamicStruct::Reader holder) {
      const auto offer = holder.get("download").as<wire::Download>();
      Tensor bytes(DType::uint8, {static_cast<std::int64_t>(offer.getSize())});
      downloaded = downloaded.then([chunks = offer.getChunks(), bytes]() mutable {
        return download(kj::mv(chunks), bytes);
      });
      return bytes;
    };
    try {
      auto rest = decode_reply(call.request.index(), results, {fetch}, call.reply);
      return downloaded.then(std::move(rest));
    } catch (...) {
      // The request was carried out, so a reply that makes no sense must not be `invalid`.
      const Error error = current_message_error();
      if (error.kind() == ErrorKind::exhausted) return to_exception(error);
      return to_exception({ErrorKind::unavailable, fmt::format("bad reply: {}", error.what())});
    }
  }

  void refuse(CallRef call, const kj::Exception& exception) {
    if (exception.getType() == kj::Exception::Type::DISCONNECTED) {
      broken_ = true;
      return;
    }
    for (const auto& entry : call->uploads) {
      auto discard = rpc_->node.discardRequest();
      discard.setId(entry.first);
      tasks_->add(discard.send().ignoreResult());
    }
    finish(call, to_error(exception));
  }

  void finish(CallRef call, Reply reply) {
    const Callback done = std::move(call->done);
    calls_.erase(call);
    done(std::move(reply));
  }

  void taskFailed(kj::Exception&& /*exception*/) override { broken_ = true; }

  std::string peer_;
  std::list<Call> calls_;
  std::deque<CallRef> unsent_;
  std::uint64_t next_upload_ = 0;
  bool paused_ = false;
  bool broken_ = false;
  kj::Own<Rpc> rpc_;
  kj::Own<kj::TaskSet> tasks_;
};

Link::Link(kj::Own<kj::AsyncIoStream> stream, std::string peer)
    : impl_(std::make_unique<Impl>(kj::mv(stream), std::move(peer))) {}

Link::~Link() {
  impl_->abandon();
}

void Link::submit(Request request, Deadline deadline, Callback done) {
  impl_->submit(std::move(request), deadline, std::move(done));
}

bool Link::broken() const {
  return impl_->broken();
}

}  // namespace roost::protocol
