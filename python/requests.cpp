// One function for each kind of request, which fills it in from Python's arguments.
#include "core/text.hpp"
#include "python/binding.hpp"

namespace roost::python {
namespace {

using Arg = nb::handle;

// Reads the arguments that lend their memory to a request.
class Lender {
 public:
  Tensor tensor(Arg array) {
    borrowed_.push_back(nb::borrow(array));
    return view_array(array);
  }

  std::vector<Column> columns(Arg given) {
    std::vector<Column> result;
    for (const auto [key, values] : nb::cast<nb::dict>(given)) {
      std::string name = to_text(key, "a column's name");
      if (nb::isinstance<nb::list>(values)) {
        Strings texts = to_texts(values, "each value of column " + quote(name));
        result.push_back({std::move(name), std::move(texts)});
      } else {
        result.push_back({std::move(name), tensor(values)});
      }
    }
    return result;
  }

  Selection selection(Arg ids, Arg where) {
    Selection rows;
    if (!ids.is_none()) rows.ids = tensor(ids);
    if (!where.is_none()) rows.where = nb::cast<const Condition&>(where);
    return rows;
  }

  Prepared lend_to(Request request) { return {std::move(request), std::move(borrowed_)}; }

 private:
  std::vector<nb::object> borrowed_;
};

std::string to_name(Arg name) {
  return to_text(name, "the name");
}

template <class R>
Prepared by_name(Arg name) {
  return {R{to_name(name)}};
}

Prepared names(Arg prefix) {
  return {List{to_text(prefix, "the prefix")}};
}

Prepared stats() {
  return {GetStats{}};
}

Prepared put(Arg name, Arg array, Arg place, Arg device, Arg if_version) {
  Lender in;
  PutOptions options{parse_place(to_text(place, "place")), to_optional(device, "device", to_text),
                     to_optional(if_version, "if_version", to_unsigned)};
  return in.lend_to(Put{to_name(name), in.tensor(array), std::move(options)});
}

Prepared create_table(Arg name, Arg dim, Arg metric, const nb::dict& columns, Arg dtype, Arg shards,
                      bool exist_ok) {
  TableSpec spec{.dim = to_integer(dim, "dim"),
                 .metric = parse_metric(to_text(metric, "metric")),
                 .dtype = parse_dtype(to_text(dtype, "dtype")),
                 .shards = to_integer(shards, "shards")};
  for (const auto [column, type] : columns) {
    spec.columns.push_back(
        {to_text(column, "a column's name"), parse_dtype(to_text(type, "a column's type"))});
  }
  return {CreateTable{to_name(name), std::move(spec), exist_ok}};
}

Prepared upsert(Arg name, Arg ids, Arg vectors, Arg columns) {
  Lender in;
  return in.lend_to(Upsert{to_name(name), in.tensor(ids), in.tensor(vectors), in.columns(columns)});
}

Prepared update(Arg name, Arg ids, Arg columns) {
  Lender in;
  return in.lend_to(Update{to_name(name), in.tensor(ids), in.columns(columns)});
}

Prepared get_rows(Arg name, Arg ids) {
  Lender in;
  return in.lend_to(GetRows{to_name(name), in.tensor(ids)});
}

Prepared delete_rows(Arg name, Arg ids, Arg where) {
  Lender in;
  return in.lend_to(DeleteRows{to_name(name), in.selection(ids, where)});
}

Prepared search(Arg name, Arg queries, Arg k, Arg ids, Arg where, Arg radius, Arg columns) {
  Lender in;
  Selection rows = in.selection(ids, where);
  SearchOptions options{to_integer(k, "k"), std::move(rows.ids), std::move(rows.where),
                        to_optional(radius, "radius", to_real),
                        to_texts(columns, "each of columns")};
  return in.lend_to(Search{to_name(name), in.tensor(queries), std::move(options)});
}

Prepared distances(Arg name, Arg queries, Arg ids, Arg where) {
  Lender in;
  return in.lend_to(Distances{to_name(name), in.tensor(queries), in.selection(ids, where)});
}

}  // namespace

void bind_requests(nb::module_& scope) {
  const nb::class_<Prepared> request(scope, "Request");
  define(scope, "put", put);
  define(scope, "get", by_name<Get>);
  define(scope, "info", by_name<Info>);
  define(scope, "names", names);
  define(scope, "delete", by_name<Delete>);
  define(scope, "stats", stats);
  define(scope, "create_table", create_table);
  define(scope, "upsert", upsert);
  define(scope, "update", update);
  define(scope, "get_rows", get_rows);
  define(scope, "delete_rows", delete_rows);
  define(scope, "search", search);
  define(scope, "distances", distances);
}

}  // namespace roost::python
