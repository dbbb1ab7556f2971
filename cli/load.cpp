// `roost load`: checks files of any size, then streams them into a table.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/access.hpp"
#include "cli/interruption.hpp"
#include "cli/npy.hpp"
#include "cli/numbering.hpp"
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
      const auto [name, file] = parse_pair("--column", "NAME=FILE.npy", column);
      if (!columns_.emplace(name, open_list(file)).second) {
        invalid("--column {} is given twice", quote(name));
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
  spec.durable = spec.durable && args.durable;
  return spec;
}

std::string describe_options(const TableSpec& spec) {
  return fmt::format("--metric {} --dtype {} --shards {}, and is {}", to_string(spec.metric),
                     to_string(spec.dtype), spec.shards, spec.durable ? "durable" : "not durable");
}

// Reads each batch while the node stores the one before.
void write_rows(const Client& client, const std::string& name, const TableSpec& spec,
                const Source& source, std::optional<Numbering>& numbering, std::int64_t first_id) {
  std::int64_t written = 0;
  const auto extent = [&] {
    return fmt::format("the load stopped with the first {} of its {} rows in {}", written,
                       source.rows(), quote(name));
  };
  try {
    Progress progress("loaded");
    const auto read = [&](std::int64_t first) {
      return first < source.rows() ? source.read(name, spec, first, first_id) : Upsert{};
    };
    for (Upsert batch = read(0); written < source.rows() && !Interruption::pending();) {
      const std::int64_t end = written + batch.ids.shape()[0];
      auto next = std::async(std::launch::async, read, end);
      if (numbering) {
        numbering->write(std::move(batch));
      } else {
        client.call(std::move(batch));
      }
      progress.show_rows(written = end, source.rows());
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
  const Client client = connect(common);
  const std::optional<TableSpec> existing = find_table(client, args.name);
  const TableSpec spec = apply_options(existing.value_or(source.spec()), args);
  if (existing && describe_options(*existing) != describe_options(spec)) {
    fail(ErrorKind::conflict, "{} exists with {}", quote(args.name), describe_options(*existing));
  }
  source.check_fits(spec);
  {
    Progress progress("checked");
    for (std::int64_t row = 0; row < source.rows(); progress.show_rows(row, source.rows())) {
      row += source.read(args.name, spec, row, 0).ids.shape()[0];
    }
  }

  const Interruption interruption;
  std::optional<Numbering> numbering;
  if (args.ids_file.empty()) numbering.emplace(client, args.name);
  const Table table = client.create_table(args.name, spec, true);
  const std::int64_t first_id = numbering ? numbering->first_id(source.rows()) : 0;
  write_rows(client, args.name, spec, source, numbering, first_id);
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
