// The handle through which a program uses a node, embedded or remote.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "roost/limits.hpp"
#include "roost/request.hpp"

namespace roost {

/// Runs once, on any thread, possibly before `submit` returns. It must be brief, must not throw,
/// and must not wait for or close the client that calls it.
using Callback = std::function<void(Reply)>;

using Seconds = std::chrono::duration<double>;
using Deadline = std::chrono::steady_clock::time_point;

/// Throws `invalid` if `timeout` is negative or NaN. One past `Limits::longest_time` is cut to it.
Deadline deadline_after(Seconds timeout);

struct CallOptions {
  /// The reply is `timeout` then, unless the node is at work on memory that the request borrows
  /// (`Tensor::view`), which it must finish first.
  Deadline deadline = deadline_after(Limits::default_timeout);
  /// Requests from one source for one name take effect in the order in which they were submitted.
  /// A server gives each connection a number of its own, so that a read waits for no one else's
  /// write to reach the disk.
  std::uint64_t source = 0;
  /// `call` asks this on its own thread, about every 50 ms while it waits. True moves the deadline
  /// to now.
  std::function<bool()> interrupted;
};

/// What a `Client` talks to. Threads may share it, and a failure is a reply that holds an `Error`.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  virtual void submit(Request request, const CallOptions& options, Callback done) = 0;

  /// Waits for the reply, and may put the waiting thread to work.
  virtual Reply call(Request request, const CallOptions& options) = 0;

  /// Answers what is pending. Later requests are `unavailable`.
  virtual void close() = 0;
};

class Ring;
class Stream;
class Table;

/// Copies share one endpoint, which closes with the last of them. Every failure throws `Error`.
class Client {
 public:
  explicit Client(std::shared_ptr<Endpoint> endpoint) : endpoint_(std::move(endpoint)) {}

  /// A client of the same endpoint whose calls, and whose tables' calls, each have this long.
  [[nodiscard]] Client with_timeout(Seconds timeout) const;
  [[nodiscard]] Endpoint& endpoint() const { return *endpoint_; }

  std::uint64_t put(std::string name, Tensor tensor, PutOptions options = {}) const;
  std::uint64_t put_tuple(std::string name, Tuple fields, PutOptions options = {}) const;
  std::uint64_t put_gpu(std::string name, GpuTensor tensor, PutOptions options = {}) const;
  std::uint64_t put_sparse(std::string name, Sparse tensor, PutOptions options = {}) const;
  /// A tensor, or the field of a tuple that `options` names.
  [[nodiscard]] Tensor get(const std::string& name, GetOptions options = {}) const;
  [[nodiscard]] Tuple get_tuple(const std::string& name, GetOptions options = {}) const;
  [[nodiscard]] Sparse get_sparse(const std::string& name) const;
  [[nodiscard]] GpuTensor get_gpu(const std::string& name, int gpu, GetOptions options = {}) const;
  /// Returns the version, once the name holds one above `newer_than`.
  std::uint64_t wait(std::string name, Seconds timeout, std::uint64_t newer_than = 0) const;
  [[nodiscard]] ObjectInfo info(std::string name) const;
  [[nodiscard]] Strings list(std::string prefix = "") const;
  void remove(std::string name) const;
  [[nodiscard]] Stats stats() const;
  [[nodiscard]] Nodes nodes() const { return call(GetNodes{}); }
  void manage(std::string node, NodeAction action) const {
    call(ManageNode{std::move(node), action});
  }

  Table create_table(std::string name, TableSpec spec, bool exist_ok = false,
                     std::optional<std::int64_t> replicas = {}) const;
  [[nodiscard]] Table table(std::string name) const;

  std::uint64_t put_graph(std::string name, GraphSpec graph, GraphOptions options = {}) const;
  /// Reads an ONNX file on this machine, as `load_onnx` does.
  std::uint64_t put_graph(std::string name, const std::filesystem::path& onnx_file,
                          GraphOptions options = {}) const;
  Outputs run(GraphRef graph, Arguments inputs = {}, RunOptions options = {}) const;
  [[nodiscard]] Explanation explain(GraphRef graph, Arguments inputs = {}, RunOptions options = {},
                                    bool profile = false) const;

  Ring create_ring(std::string name, RingSpec spec, RingOptions options = {}) const;
  [[nodiscard]] Ring ring(std::string name) const;
  [[nodiscard]] Stream open_stream(GraphRef graph, std::int64_t axis,
                                   StreamOptions options = {}) const;

  /// Writes a snapshot of the node to a new or empty folder on this machine, which `open` accepts.
  /// `progress` is told the bytes written so far, and may throw to give up. Returns those bytes.
  std::uint64_t backup(const std::filesystem::path& folder,
                       const std::function<void(std::uint64_t)>& progress = {}) const;

  void close() const { endpoint_->close(); }

  void submit(Request request, Callback done) const {
    endpoint_->submit(std::move(request), {deadline_after(timeout_)}, std::move(done));
  }

  template <class R>
  typename R::Result call(R request) const {
    return unwrap<R>(endpoint_->call(std::move(request), {deadline_after(timeout_)}));
  }

  /// The asynchronous form of any call, as in `client.async(roost::Get{"w"})`.
  template <class R>
  [[nodiscard]] std::future<typename R::Result> async(R request) const {
    auto promise = std::make_shared<std::promise<typename R::Result>>();
    auto future = promise->get_future();
    submit(std::move(request), [promise](Reply reply) {
      try {
        promise->set_value(unwrap<R>(std::move(reply)));
      } catch (...) {
        promise->set_exception(std::current_exception());
      }
    });
    return future;
  }

 private:
  template <class R>
  static typename R::Result unwrap(Reply reply) {
    if (const auto* error = std::get_if<Error>(&reply)) throw *error;
    return std::get<typename R::Result>(std::move(reply));
  }

  std::shared_ptr<Endpoint> endpoint_;
  Seconds timeout_ = Limits::default_timeout;
};

/// A table's name on a client. Writes return the number of rows that they changed.
class Table {
 public:
  Table(Client client, std::string name) : client_(std::move(client)), name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Client& client() const { return client_; }
  [[nodiscard]] std::int64_t size() const;
  ColumnRef operator[](std::string column) const { return ColumnRef(std::move(column)); }

  std::int64_t upsert(Tensor ids, Tensor vectors, std::vector<Column> columns = {}) const;
  std::int64_t update(Tensor ids, std::vector<Column> columns) const;
  std::int64_t remove(Tensor ids) const;
  std::int64_t remove_where(Condition where) const;
  [[nodiscard]] Rows get(Tensor ids) const;
  [[nodiscard]] Hits search(Tensor queries, SearchOptions options = {}) const;
  [[nodiscard]] DistanceMatrix distances(Tensor queries, Selection rows = {}) const;

 private:
  Client client_;
  std::string name_;
};

/// A ring's name on a client.
class Ring {
 public:
  Ring(Client client, std::string name) : client_(std::move(client)), name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Client& client() const { return client_; }
  [[nodiscard]] std::int64_t size() const;

  /// Returns the number of `rows`.
  std::int64_t append(Tensor rows) const;
  /// All rows, or at most the `last` so many; oldest first.
  [[nodiscard]] Tensor read(std::optional<std::int64_t> last = {}) const;

 private:
  Client client_;
  std::string name_;
};

/// An open stream, for one thread at a time. It closes with its scope.
///
/// After a push or flush that failed as `timeout` or `unavailable`, make the same call again: it
/// takes effect once.
class Stream {
 public:
  Stream(Client client, std::uint64_t id) : client_(std::move(client)), id_(id) {}
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// For `PushStream`, which is the asynchronous form.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// For each later call.
  void set_timeout(Seconds timeout) { client_ = client_.with_timeout(timeout); }

  /// The outputs that this chunk completes, which may be empty.
  Outputs push(Arguments inputs);
  /// Ends the signal, and returns the rest of the outputs.
  Outputs flush();
  /// Unlike the destructor, it waits until the node has freed the stream.
  void close();

 private:
  Outputs send(Arguments inputs, bool flush);

  Client client_;
  std::uint64_t id_;
  std::uint64_t sequence_ = 0;
  bool is_open_ = true;
};

}  // namespace roost
