// `roost load`: checks files of any size, then streams them into a table.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/npy.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "core/convert.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

constexpr std::size_t batch_bytes = std::size_t{16} << 20;

// The files of one load, whose rows line up.
class Source {
 public:
  explicit Source(const LoadArgs& args) : vectors_(args.file) {
    if (vectors_.shape().size() != 2 || vectors_.dtype() == DType::string) {
      invalid("{} holds {} {}; vectors are numbers of shape [rows, width]", vectors_.name(),
              to_string(vectors_.dtype()), to_string(vectors_.shape()));
    }
    row_bytes_ += vectors_.shape()[1] * std::max(vectors_.item_bytes(), sizeof(float));
    if (!args.ids_file.empty()) ids_ = open_list(args.ids_file);
    for (const std::string& column : args.columns) {
      const std::size_t sign = column.find('=');
      if (sign == std::string::npos) invalid("--column {} is not NAME=FILE.npy", quote(column));
      if (!columns_.emplace(column.substr(0, sign), open_list(column.substr(sign + 1))).second) {
        invalid("--column {} is given twice", quote(column.substr(0, sign)));
      }
    }
  }

  [[nodiscard]] std::int64_t rows() const { return vectors_.shape()[0]; }

  [[nodiscard]] std::int64_t batch_rows() const {
    return static_cast<std::int64_t>(batch_bytes / row_bytes_) + 1;
  }

  /// The table that these files imply.
  [[nodiscard]] TableSpec spec() const {
    TableSpec spec{.dim = vectors_.shape()[1]};
    for (const auto& [name, file] : columns_) spec.columns.push_back({name, file.dtype()});
    return spec;
  }

  void check_fits(const TableSpec& spec) const {
    if (spec.dim != vectors_.shape()[1]) {
      invalid("the vectors in {} have width {}, and the table's have {}", vectors_.name(),
              vectors_.shape()[1], spec.dim);
    }
    for (const ColumnSpec& column : spec.columns) {
      if (!columns_.contains(column.name)) {
        invalid("the table's column {} needs a --column NAME=FILE.npy", quote(column.name));
      }
    }
  }

  /// The batch that starts at row `first`, checked and in the table's types. Without a file of
  /// ids, row 0 has `first_id`.
  [[nodiscard]] Upsert read(const std::string& table, const TableSpec& spec, std::int64_t first,
                            std::int64_t first_id) const {
    const std::int64_t count = std::min(batch_rows(), rows() - first);
    Upsert batch{table, read_ids(first, count, first_id),
                 read_as(vectors_, spec.dtype, first, count)};
    check_rows(batch.vectors, spec.metric != Metric::cosine, describe(vectors_, first));
    for (const auto& [name, file] : columns_) {
      const DType dtype = column_type(spec, name);
      if (dtype != DType::string) {
        batch.columns.push_back({name, read_as(file, dtype, first, count)});
      } else if (file.dtype() == DType::string) {
        batch.columns.push_back({name, file.read_strings(first, count)});
      } else {
        invalid("{} holds numbers, and column {} holds text", file.name(), quote(name));
      }
    }
    return batch;
  }

 private:
  NpyFile open_list(const std::string& path) {
    NpyFile file(path);
    if (file.shape() != Shape{rows()}) {
      invalid("{} has shape {}; it needs one value for each vector: [{}]", file.name(),
              to_string(file.shape()), rows());
    }
    row_bytes_ += file.item_bytes();
    return file;
  }

  static Describe describe(const NpyFile& file, std::int64_t first, std::size_t width = 1) {
    return [&file, first, width](std::size_t index) {
      return fmt::format("row {} of {}", first + index / width, file.name());
    };
  }

  static Tensor read_as(const NpyFile& file, DType dtype, std::int64_t first, std::int64_t count) {
    const Tensor values = file.read_rows(first, count);
    return convert(values, dtype, describe(file, first, values.size() / count));
  }

  [[nodiscard]] Tensor read_ids(std::int64_t first, std::int64_t count,
                                std::int64_t first_id) const {
    if (!ids_) {
      std::vector<std::int64_t> ids(count);
      std::iota(ids.begin(), ids.end(), first_id + first);
      return ids;
    }
    if (is_float(ids_->dtype()) || ids_->dtype() == DType::boolean) {
      invalid("{} holds {}; ids are integers", ids_->name(), to_string(ids_->dtype()));
    }
    Tensor ids = read_as(*ids_, DType::int64, first, count);
    const auto values = ids.values<std::int64_t>();
    const auto lowest = std::ranges::find(values, std::numeric_limits<std::int64_t>::min());
    if (lowest != values.end()) {
      invalid("{} holds the lowest int64, which no row may have as its id",
              describe(*ids_, first)(lowest - values.begin()));
    }
    return ids;
  }

  NpyFile vectors_;
  std::optional<NpyFile> ids_;
  std::map<std::string, NpyFile> columns_;
  std::size_t row_bytes_ = sizeof(std::int64_t);
};

// Holds SIGINT and SIGTERM back, so that a load stops between batches and says how far it came.
class Interruption {
 public:
  Interruption() {
    struct sigaction action {};
    action.sa_handler = [](int number) { received = number; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;  // The second signal does not wait.
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    if (received != 0) std::raise(received);
  }

  [[nodiscard]] static bool pending() { return received != 0; }

 private:
  static inline volatile std::sig_atomic_t received = 0;
};

// Two loads that numbered one table's rows at once would give out the same ids. So each holds a
// marker, a tensor that only one of them can create.
class Numbering {
 public:
  Numbering(Client client, const std::string& table)
      : client_(std::move(client)), table_(table), marker_(table + ":loading") {
    try {
      client_.put(marker_, Tensor(), {.place = Place::host, .if_version = 0});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::conflict) throw;
      fail(ErrorKind::conflict,
           "another load is numbering the rows of {}; wait, or give --ids. If that load was "
           "killed, the table holds part of it, and `roost rm {}` lets loads go on",
           quote(table), quote(marker_));
    }
  }
  Numbering(const Numbering&) = delete;
  Numbering& operator=(const Numbering&) = delete;
  ~Numbering() {
    try {
      client_.remove(marker_);
    } catch (const Error& error) {
      print_note(fmt::format("{} was not removed: {}", quote(marker_), error.what()));
    }
  }

  /// The first of `count` ids above all that the table holds.
  [[nodiscard]] std::int64_t first_id(std::int64_t count) const {
    const ObjectInfo info = client_.info(table_);
    const Table table(client_, table_);
    const Tensor query = std::vector<float>(info.shape[1], 1);
    const Tensor above = table.distances(query, {.where = table["id"] >= info.shape[0]}).ids;
    if (above.size() == 0) return info.shape[0];
    const std::int64_t largest = above.values<std::int64_t>().back();
    if (largest >= std::numeric_limits<std::int64_t>::max() - count) {
      invalid("no {} ids are left above {} in {}; give --ids", count, largest, quote(table_));
    }
    return largest + 1;
  }

 private:
  Client client_;
  std::string table_;
  std::string marker_;
};

std::optional<TableSpec> find_table(const Client& client, const std::string& name) {
  try {
    return table_spec(client.info(name));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    return std::nullopt;
  }
}

TableSpec apply_options(TableSpec spec, const LoadArgs& args) {
  if (!args.metric.empty()) spec.metric = parse_metric(args.metric);
  if (!args.dtype.empty()) spec.dtype = parse_dtype(args.dtype);
  spec.shards = args.shards.value_or(spec.shards);
  return spec;
}

std::string describe_options(const TableSpec& spec) {
  return fmt::format("--metric {} --dtype {} --shards {}", to_string(spec.metric),
                     to_string(spec.dtype), spec.shards);
}

// Reads each batch while the node stores the one before.
void write_rows(const Client& client, const std::string& name, const TableSpec& spec,
                const Source& source, std::int64_t first_id) {
  std::int64_t written = 0;
  const auto extent = [&] {
    return fmt::format("the load stopped with the first {} of its {} rows in {}", written,
                       source.rows(), quote(name));
  };
  try {
    Progress progress("loaded", source.rows());
    const auto read = [&](std::int64_t first) {
      return first < source.rows() ? source.read(name, spec, first, first_id) : Upsert{};
    };
    for (Upsert batch = read(0); written < source.rows() && !Interruption::pending();) {
      const std::int64_t end = written + batch.ids.shape()[0];
      auto next = std::async(std::launch::async, read, end);
      client.call(std::move(batch));
      progress.update(written = end);
      batch = next.get();
    }
  } catch (const Error& error) {
    const bool unsure =
        error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::timeout;
    fail(error.kind(), "{}; {}{}", error.what(), extent(),
         unsure ? ", and perhaps one more batch" : "");
  }
  if (Interruption::pending()) print_note("interrupted; " + extent());
}

}  // namespace

void run(const Common& common, const LoadArgs& args) {
  const Source source(args);
  const Client client = connect(common.address);
  const std::optional<TableSpec> existing = find_table(client, args.name);
  const TableSpec spec = apply_options(existing.value_or(source.spec()), args);
  if (existing && describe_options(*existing) != describe_options(spec)) {
    fail(ErrorKind::conflict, "{} exists with {}", quote(args.name), describe_options(*existing));
  }
  source.check_fits(spec);
  {
    Progress progress("checked", source.rows());
    for (std::int64_t row = 0; row < source.rows(); progress.update(row)) {
      row += source.read(args.name, spec, row, 0).ids.shape()[0];
    }
  }

  const Interruption interruption;
  std::optional<Numbering> numbering;
  if (args.ids_file.empty()) numbering.emplace(client, args.name);
  const Table table = client.create_table(args.name, spec, true);
  const std::int64_t first_id = numbering ? numbering->first_id(source.rows()) : 0;
  write_rows(client, args.name, spec, source, first_id);
  if (Interruption::pending()) return;

  const std::int64_t size = table.size();
  Json json{{"name", args.name}, {"created", !existing}, {"loaded", source.rows()}, {"rows", size}};
  std::string ids;
  if (numbering && source.rows() > 0) {
    json["first_id"] = first_id;
    ids = fmt::format(" with ids {} to {}", first_id, first_id + source.rows() - 1);
  }
  print_result(common, json,
               fmt::format("loaded {} rows{} into {}{}, which has {}", source.rows(), ids,
                           existing ? "" : "the new table ", printable(args.name), size));
}

}  // namespace roost::cli
