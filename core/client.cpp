// The named calls of `Client` and `Table`, each of which is one request.
#include "roost/client.hpp"

#include "core/fail.hpp"
#include "core/spin.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

ObjectInfo table_info(const Client& client, const std::string& name) {
  ObjectInfo info = client.info(name);
  if (!info.table) fail(ErrorKind::conflict, "{} is a tensor, not a table", quote(name));
  return info;
}

}  // namespace

Reply Endpoint::call(Request request) {
  Awaited<Reply> reply;
  submit(std::move(request), [&](Reply value) { reply.set(std::move(value)); });
  return reply.wait();
}

std::uint64_t Client::put(std::string name, Tensor tensor, PutOptions options) const {
  return call(Put{std::move(name), std::move(tensor), std::move(options)}).version;
}

Tensor Client::get(std::string name) const {
  return call(Get{std::move(name)});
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

Table Client::create_table(std::string name, TableSpec spec, bool exist_ok) const {
  call(CreateTable{name, std::move(spec), exist_ok});
  return {*this, std::move(name)};
}

Table Client::table(std::string name) const {
  table_info(*this, name);
  return {*this, std::move(name)};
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
