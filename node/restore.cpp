// Writes the objects of a backup, or of a lone node's data folder, through any client.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "cluster/identity.hpp"
#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "device/open_devices.hpp"
#include "roost/roost.hpp"
#include "store/disk.hpp"
#include "store/row_shards.hpp"
#include "store/store.hpp"

namespace roost {
namespace {

namespace fs = std::filesystem;

/// Opening a backup turns it into a data folder, so that is done to a link to it.
std::shared_ptr<const fs::path> readable(const fs::path& folder) {
  if (fs::exists(folder / "FORMAT")) return std::make_shared<const fs::path>(folder);
  if (!fs::exists(folder / backup_file_name)) invalid("it is neither a backup nor a data folder");
  std::string scratch = fs::temp_directory_path() / "roost-restore-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) {
    throw fs::filesystem_error("mkdtemp", scratch, {errno, std::generic_category()});
  }
  std::shared_ptr<const fs::path> made(new fs::path(scratch), [](const fs::path* path) {
    std::error_code ignored;
    fs::remove_all(*std::unique_ptr<const fs::path>(path), ignored);
  });
  fs::create_symlink(fs::absolute(folder / backup_file_name), *made / backup_file_name);
  return made;
}

class Restorer {
 public:
  Restorer(const Client& client, Disk& disk, const std::function<void(std::uint64_t)>& progress)
      : client_(client), disk_(disk), progress_(progress) {
    for (const NodeInfo& node : client.nodes().nodes) nodes_ += node.state == NodeState::up ? 1 : 0;
    for (Record& record : disk.records()) {
      if (record.name == cluster::identity_name)
        invalid("it holds one member's part of a cluster's data");
      if (!record.has_expired()) left_.emplace(record.name, std::move(record));
    }
  }

  std::uint64_t write_all() {
    for (const std::string& name : client_.list()) {
      if (left_.contains(name))
        fail(ErrorKind::conflict, "there is an object named {} already", quote(name));
    }
    try {
      // A padded graph is checked against what it uses, so that goes first.
      for (Strings next; !left_.empty();) {
        if (next.empty()) next.push_back(left_.begin()->first);
        const std::string name = next.back();
        const auto found = left_.find(name);
        if (found != left_.end() && found->second.graph && opened_.insert(name).second) {
          std::ranges::copy_if(found->second.graph->uses, std::back_inserter(next),
                               [&](const std::string& used) { return !opened_.contains(used); });
          continue;
        }
        next.pop_back();
        if (found != left_.end()) write(left_.extract(found).mapped());
      }
    } catch (...) {
      for (const std::string& name : written_) attempt_to_delete(name);
      throw;
    }
    return written_.size();
  }

 private:
  void write(const Record& record) {
    if (record.kind == ObjectKind::table) return write_table(record);
    if (record.kind == ObjectKind::ring) return write_ring(record);
    std::vector<Tensor> fields;
    for (std::uint32_t field = 0; field < record.fields.size(); ++field) {
      fields.push_back(disk_.read_field(record, field));
    }
    record.graph ? write_graph(record, fields) : write_value(record, fields);
    count(record.field_bytes());
  }

  void write_value(const Record& record, const std::vector<Tensor>& fields) {
    Put put{record.name,
            Tuple(),
            {.place = record.place, .if_version = 0, .replicas = replicas_of(record)}};
    if (record.kind == ObjectKind::tensor) {
      put.value = join_rows(fields);
      put.options.shards = std::ssize(fields);
    } else if (record.kind == ObjectKind::sparse) {
      put.value = Sparse{fields[0], fields[1], record.dense_shape};
    } else {
      for (std::size_t i = 0; i < fields.size(); ++i) {
        std::get<Tuple>(put.value).push_back({record.fields[i].name, fields[i]});
      }
    }
    if (record.expires)
      put.options.ttl_seconds = Seconds(*record.expires - Record::Clock::now()).count();
    if (put.options.ttl_seconds.value_or(1) <= 0) return;
    client_.call(std::move(put));
    written_.push_back(record.name);
  }

  void write_graph(const Record& record, const std::vector<Tensor>& weights) {
    GraphSpec spec = record.graph->spec;
    for (std::size_t i = 0; i < weights.size(); ++i)
      spec.constants.push_back({record.fields[i].name, weights[i]});
    client_.put_graph(record.name, std::move(spec),
                      {.settings = record.graph->settings,
                       .place = record.place,
                       .if_version = 0,
                       .replicas = replicas_of(record)});
    written_.push_back(record.name);
  }

  void write_table(const Record& record) {
    client_.create_table(record.name, record.table, false, replicas_of(record));
    written_.push_back(record.name);
    std::future<Count> sent;
    for (std::uint32_t shard = 0; shard < record.table.shards; ++shard) {
      disk_.read_rows(record, shard, [&](Upsert rows) {
        if (sent.valid()) sent.get();
        count(rows.vectors.bytes());
        rows.name = record.name;
        sent = client_.async(std::move(rows));
      });
    }
    sent.get();
  }

  void write_ring(const Record& record) {
    HostBudget host(0);
    Store store(std::move(open_devices({"cpu:0"}, std::nullopt)[0]), host);
    store.load(disk_, record, 0);
    const ShardCall call{std::make_shared<const Request>(Get{record.name}),
                         std::make_shared<const Record>(record)};
    const Reply reply = store.execute({&call, 1})[0].reply;
    if (const auto* error = std::get_if<Error>(&reply)) throw *error;
    const auto& rows = std::get<Tensor>(std::get<Fetched>(reply).value);
    const Ring ring =
        client_.create_ring(record.name, record.ring, {.replicas = replicas_of(record)});
    written_.push_back(record.name);
    ring.append(rows);
    count(rows.bytes());
  }

  /// As many as it had, if that many nodes are there.
  std::optional<std::int64_t> replicas_of(const Record& record) {
    const std::optional<std::int64_t> had = disk_.replicas(record);
    return had && *had <= nodes_ ? had : std::nullopt;
  }

  void count(std::size_t bytes) {
    bytes_ += bytes;
    if (progress_) progress_(bytes_);
  }

  void attempt_to_delete(const std::string& name) const {
    client_.endpoint().call(Delete{name}, {deadline_after(Limits::failover_time)});
  }

  const Client& client_;
  Disk& disk_;
  const std::function<void(std::uint64_t)>& progress_;
  std::map<std::string, Record> left_;
  std::set<std::string> opened_;
  Strings written_;
  std::int64_t nodes_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace

std::uint64_t restore(const Client& client, const fs::path& folder,
                      const std::function<void(std::uint64_t)>& progress) {
  try {
    const std::shared_ptr<const fs::path> source = readable(folder);
    Disk disk(*source);
    return Restorer(client, disk, progress).write_all();
  } catch (const fs::filesystem_error& error) {
    invalid("cannot restore {}: {}", quote(folder.string()), error.code().message());
  } catch (const Error& error) {
    fail(error.kind(), "cannot restore {}: {}", quote(folder.string()), error.what());
  }
}

}  // namespace roost
