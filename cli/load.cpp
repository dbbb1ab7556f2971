// `roost load`: checks files of any size, then streams them into a table.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/access.hpp"
#include "cli/files/words.hpp"
#include "cli/interruption.hpp"
#include "cli/load_source.hpp"
#include "cli/numbering.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

std::optional<TableSpec> find_table(const Client& client, const LoadArgs& args) {
  try {
    const ObjectInfo info = client.info(args.name);
    if (info.table && !info.copies.empty() &&
        args.replicas.value_or(info.replicas) != info.replicas) {
      fail(ErrorKind::conflict, "{} exists with --replicas {}", quote(args.name), info.replicas);
    }
    return table_spec(info);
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
                const LoadSource& source, std::optional<Numbering>& numbering,
                std::int64_t first_id) {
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
  const Client client = connect(common);
  const std::optional<TableSpec> existing = find_table(client, args);
  const LoadSource source(args, existing);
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
  if (!source.has_ids()) numbering.emplace(client, args.name);
  const Table table = client.create_table(args.name, spec, true, args.replicas);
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
  if (!existing && size < source.rows()) {
    print_note(
        fmt::format("{} rows were replaced by later ones with the same id", source.rows() - size));
  }
  std::string columns = existing ? "" : fmt::format("\nvectors: width {}", spec.dim);
  if (!existing && !source.vector_names().empty()) {
    columns += ", from " + list_names(source.vector_names());
  }
  for (const ColumnSpec& column : existing ? std::vector<ColumnSpec>() : spec.columns) {
    columns += fmt::format("\ncolumn {}: {}", printable(column.name), to_string(column.dtype));
  }
  print_result(common, json,
               fmt::format("loaded {} rows{} into {}{}, which has {}{}", source.rows(), ids,
                           existing ? "" : "the new table ", printable(args.name), size, columns));
}

}  // namespace roost::cli
