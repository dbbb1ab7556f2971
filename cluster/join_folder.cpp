// The folder whose holder may be a member of a cluster: where etcd is, and the keys to get in.
#include "cluster/join_folder.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "cluster/certificates.hpp"
#include "cluster/host_port.hpp"
#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_name = "cluster.json";
constexpr std::string_view scheme = "https://";
constexpr std::uintmax_t most_file_bytes = 1 << 16;
constexpr Seconds longest_repair_after{1e9};

void check(const JoinFolder& join) {
  check_name("cluster id", join.id);
  if (join.id.find('/') != std::string::npos) invalid("the id {} has a slash", quote(join.id));
  if (join.etcd.empty()) invalid("it names no member of etcd");
  for (const std::string& url : join.etcd) {
    if (!url.starts_with(scheme) || parse_host_port(url.substr(scheme.size())).port == 0)
      invalid("{} is not https://HOST:PORT", quote(url));
  }
  if (!(join.repair_after.count() >= 0 &&
        join.repair_after.count() <= longest_repair_after.count()))
    invalid("repair_after_seconds must be from 0 to {}", longest_repair_after.count());
}

JoinFolder parse(const fs::path& folder) {
  std::ifstream file(folder / file_name);
  if (!file) invalid("it cannot be read");
  if (fs::file_size(folder / file_name) > most_file_bytes) invalid("it is too large");
  const auto fields = nlohmann::json::parse(file);
  if (!fields.is_object()) invalid("it is not a JSON object");
  JoinFolder join{.path = folder};
  for (const auto& [name, value] : fields.items()) {
    if (name == "id") {
      value.get_to(join.id);
    } else if (name == "etcd") {
      value.get_to(join.etcd);
    } else if (name == "trusted_fabric") {
      value.get_to(join.trusted_fabric);
    } else if (name == "repair_after_seconds") {
      join.repair_after = Seconds(value.get<double>());
    } else {
      invalid("{} is not one of its fields", quote(name));
    }
  }
  check(join);
  return join;
}

}  // namespace

std::string JoinFolder::etcd_host() const {
  return parse_host_port(etcd.at(0).substr(scheme.size())).host;
}

JoinFolder read_join_folder(const fs::path& folder) {
  std::error_code error;
  fs::path path = fs::absolute(folder, error);
  if (fs::is_regular_file(path / "join" / file_name, error)) path /= "join";
  if (!fs::is_regular_file(path / file_name, error)) {
    invalid("{} is not a cluster's folder: it has no readable {} or join/{}",
            quote(folder.string()), file_name, file_name);
  }
  JoinFolder join;
  try {
    join = parse(path);
  } catch (const nlohmann::json::exception& fault) {
    invalid("cannot use {}: {}", quote((path / file_name).string()), quote(fault.what()));
  } catch (const std::runtime_error& fault) {
    invalid("cannot use {}: {}", quote((path / file_name).string()), fault.what());
  }
  check_certificate(join.authority(), join.certificate(), join.key());
  return join;
}

void write_join_folder(const JoinFolder& join) {
  check(join);
  const nlohmann::json fields{{"id", join.id},
                              {"etcd", join.etcd},
                              {"trusted_fabric", join.trusted_fabric},
                              {"repair_after_seconds", join.repair_after.count()}};
  const std::string text = fields.dump(2) + '\n';
  make_private_folder(join.path);
  NewFile file(join.path / file_name);
  file.append(std::as_bytes(std::span(text)));
  file.publish();
}

}  // namespace roost::cluster
