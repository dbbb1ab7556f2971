// The named calls of `Client` and `Table`, each of which is one request.
#include "roost/client.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "roost/onnx.hpp"

namespace roost {
namespace {

ObjectInfo table_info(const Client& client, const std::string& name) {
  ObjectInfo info = client.info(name);
  if (info.table) return info;
  fail(ErrorKind::conflict, "{} is a {}, not a table", quote(name), to_string(info.kind));
}

template <class Wanted>
Wanted fetch(const Client& client, const std::string& name, GetOptions options) {
  Value value = client.call(Get{name, std::move(options)}).value;
  if (auto* wanted = std::get_if<Wanted>(&value)) return std::move(*wanted);
  if (std::holds_alternative<Tuple>(value)) {
    fail(ErrorKind::conflict, "{} is a tuple; name a field, or use get_tuple", quote(name));
  }
  if (std::holds_alternative<Sparse>(value)) {
    fail(ErrorKind::conflict, "{} is a sparse tensor; use get_sparse", quote(name));
  }
  fail(ErrorKind::conflict, "the value of {} is a tensor; use {}", quote(name),
       std::holds_alternative<Tensor>(value) ? "get" : "get_gpu");
}

}  // namespace

Deadline deadline_after(Seconds timeout) {
  if (!(timeout.count() >= 0)) invalid("the timeout is {}, but must be 0 or more", timeout.count());
  return std::chrono::steady_clock::now() + std::chrono::duration_cast<Deadline::duration>(
                                                std::min<Seconds>(timeout, Limits::longest_time));
}

Client Client::with_timeout(Seconds timeout) const {
  deadline_after(timeout);
  Client client = *this;
  client.timeout_ = timeout;
  return client;
}

std::uint64_t Client::put(std::string name, Tensor tensor, PutOptions options) const {
  return call(Put{std::move(name), std::move(tensor), std::move(options)}).version;
}

std::uint64_t Client::put_tuple(std::string name, Tuple fields, PutOptions options) const {
  return call(Put{std::move(name), std::move(fields), std::move(options)}).version;
}

std::uint64_t Client::put_gpu(std::string name, GpuTensor tensor, PutOptions options) const {
  return call(Put{std::move(name), std::move(tensor), std::move(options)}).version;
}

std::uint64_t Client::put_sparse(std::string name, Sparse tensor, PutOptions options) const {
  return call(Put{std::move(name), std::move(tensor), std::move(options)}).version;
}

Tensor Client::get(const std::string& name, GetOptions options) const {
  return fetch<Tensor>(*this, name, std::move(options));
}

Tuple Client::get_tuple(const std::string& name, GetOptions options) const {
  return fetch<Tuple>(*this, name, std::move(options));
}

Sparse Client::get_sparse(const std::string& name) const {
  return fetch<Sparse>(*this, name, {});
}

GpuTensor Client::get_gpu(const std::string& name, int gpu, GetOptions options) const {
  options.gpu = gpu;
  return fetch<GpuTensor>(*this, name, std::move(options));
}

std::uint64_t Client::wait(std::string name, Seconds timeout, std::uint64_t newer_than) const {
  return with_timeout(timeout).call(Wait{std::move(name), newer_than}).version;
}

ObjectInfo Client::info(std::string name) const {
  return call(Info{std::move(name)});
}

Strings Client::list(std::string prefix) const {
  return call(List{std::move(prefix)}).names;
}

void Client::remove(std::string name) const {
  call(Delete{std::move(name)});
}

Stats Client::stats() const {
  return call(GetStats{});
}

Table Client::create_table(std::string name, TableSpec spec, bool exist_ok,
                           std::optional<std::int64_t> replicas) const {
  call(CreateTable{name, std::move(spec), exist_ok, replicas});
  return {*this, std::move(name)};
}

Table Client::table(std::string name) const {
  table_info(*this, name);
  return {*this, std::move(name)};
}

std::uint64_t Client::put_graph(std::string name, GraphSpec graph, GraphOptions options) const {
  return call(PutGraph{std::move(name), std::move(graph), std::move(options)}).version;
}

std::uint64_t Client::put_graph(std::string name, const std::filesystem::path& onnx_file,
                                GraphOptions options) const {
  return put_graph(std::move(name), load_onnx(onnx_file), std::move(options));
}

Outputs Client::run(GraphRef graph, Arguments inputs, RunOptions options) const {
  return call(Run{std::move(graph), std::move(inputs), std::move(options)});
}

Explanation Client::explain(GraphRef graph, Arguments inputs, RunOptions options,
                            bool profile) const {
  return call(Explain{{std::move(graph), std::move(inputs), std::move(options)}, profile});
}

std::int64_t Table::size() const {
  return table_info(client_, name_).shape.at(0);
}

std::int64_t Table::upsert(Tensor ids, Tensor vectors, std::vector<Column> columns) const {
  return client_.call(Upsert{name_, std::move(ids), std::move(vectors), std::move(columns)}).count;
}

std::int64_t Table::update(Tensor ids, std::vector<Column> columns) const {
  return client_.call(Update{name_, std::move(ids), std::move(columns)}).count;
}

std::int64_t Table::remove(Tensor ids) const {
  return client_.call(DeleteRows{name_, {.ids = std::move(ids)}}).count;
}

std::int64_t Table::remove_where(Condition where) const {
  return client_.call(DeleteRows{name_, {.where = std::move(where)}}).count;
}

Rows Table::get(Tensor ids) const {
  return client_.call(GetRows{name_, std::move(ids)});
}

Hits Table::search(Tensor queries, SearchOptions options) const {
  return client_.call(Search{name_, std::move(queries), std::move(options)});
}

DistanceMatrix Table::distances(Tensor queries, Selection rows) const {
  return client_.call(Distances{name_, std::move(queries), std::move(rows)});
}

}  // namespace roost
