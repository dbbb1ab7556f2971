// The operator's TOML file of hosts.
#include "cluster/launch/hosts_file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "cluster/launch/disk.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

// The parser recurses into the parts of a dotted key, so a file's size also bounds its stack.
constexpr std::size_t most_file_bytes = 32 << 10;

// One key of the file, and its value.
class Entry {
 public:
  Entry(std::string_view key, const toml::node& value) : key_(key), value_(value) {}

  [[nodiscard]] bool is(std::string_view key) const { return key_ == key; }

  [[noreturn]] void refuse(std::string_view why) const {
    invalid("line {}: {} {}", value_.source().begin.line, quote(key_), why);
  }

  [[nodiscard]] std::string text() const {
    std::string text = value_.value_exact<std::string>().value_or("");
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 127; };
    if (text.empty() || std::ranges::any_of(text, is_control)) refuse("must be one line of text");
    return text;
  }

  // `ssh` may put a host's or a user's name into a proxy's command line, and `srun` expands lists.
  [[nodiscard]] std::string name() const {
    std::string name = text();
    const auto is_plain = [](unsigned char c) {
      return c < 128 && (std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-' || c == ':');
    };
    if (!std::ranges::all_of(name, is_plain) || name[0] == '-' || name[0] == '.') {
      refuse("may have letters, digits and . _ - :, and begins with neither - nor a dot");
    }
    return name;
  }

  [[nodiscard]] std::string absolute_path() const {
    std::string path = text();
    if (!path.starts_with('/')) refuse("must be an absolute path");
    return path;
  }

  [[nodiscard]] std::string program() const {
    return text().find('/') != std::string::npos ? absolute_path() : name();
  }

  [[nodiscard]] std::uint64_t number(std::int64_t least, std::int64_t most) const {
    const std::int64_t number = value_.value_exact<std::int64_t>().value_or(-1);
    if (number < least || number > most) {
      refuse(fmt::format("must be a whole number from {} to {}", least, most));
    }
    return number;
  }

  [[nodiscard]] std::uint16_t port() const {
    return static_cast<std::uint16_t>(number(0, UINT16_MAX));
  }

  [[nodiscard]] std::uint64_t size() const {
    if (value_.is_integer()) return number(0, INT64_MAX);
    const std::string text = value_.value_exact<std::string>().value_or("");
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    std::string unit(end);
    std::erase(unit, ' ');
    std::uint64_t decimal = 1;
    std::uint64_t binary = 1;
    for (const std::string prefix : {"K", "M", "G", "T"}) {
      decimal *= 1000;
      binary *= 1024;
      const std::uint64_t scale = unit == prefix + "iB"                    ? binary
                                  : unit == prefix || unit == prefix + 'B' ? decimal
                                                                           : 0;
      if (error == std::errc() && scale != 0 && count <= INT64_MAX / scale) return count * scale;
    }
    refuse(R"(must be a number of bytes, or such as "512MB" or "8GiB")");
  }

  template <class T>
  [[nodiscard]] T value(std::string_view kind) const {
    const std::optional<T> value = value_.value<T>();
    if (!value || value_.is_boolean() != std::is_same_v<T, bool>) {
      refuse(fmt::format("must be {}", kind));
    }
    return *value;
  }

  [[nodiscard]] std::vector<Entry> items() const {
    if (!value_.is_array()) refuse("must be a list");
    std::vector<Entry> items;
    for (const toml::node& item : *value_.as_array()) items.emplace_back(key_, item);
    return items;
  }

  [[nodiscard]] const toml::table* table() const { return value_.as_table(); }

 private:
  std::string_view key_;
  const toml::node& value_;
};

// What may be said of one host, or at the top of the file for all.
struct Description {
  ListedHost listed;
  std::string data;
  std::string user;
  std::string ssh_config;
  std::uint16_t ssh_port = 0;
};

void read_shared(const Entry& entry, Description& to) {
  Host& host = to.listed.host;
  if (entry.is("nodes")) {
    to.listed.nodes = entry.number(0, Limits::cluster_nodes);
  } else if (entry.is("data")) {
    to.data = entry.absolute_path();
  } else if (entry.is("program")) {
    host.program = entry.program();
  } else if (entry.is("etcd_program")) {
    host.etcd_program = entry.program();
  } else if (entry.is("user")) {
    to.user = entry.name();
  } else if (entry.is("ssh_config")) {
    to.ssh_config = entry.text();
  } else if (entry.is("ssh_port")) {
    to.ssh_port = entry.port();
  } else if (entry.is("port")) {
    host.settings.port = entry.port();
  } else if (entry.is("http_port")) {
    host.settings.http_port = entry.port();
  } else if (entry.is("peer_port")) {
    host.settings.peer_port = entry.port();
  } else if (entry.is("etcd_port")) {
    host.settings.etcd_port = entry.port();
  } else if (entry.is("devices")) {
    host.settings.devices.clear();
    for (const Entry& device : entry.items()) host.settings.devices.push_back(device.name());
  } else if (entry.is("device_memory")) {
    host.settings.device_memory = entry.size();
  } else if (entry.is("host_memory")) {
    host.settings.host_memory = entry.size();
  } else if (entry.is("threads")) {
    host.settings.threads = entry.number(1, 1024);
  } else {
    entry.refuse("is not a setting here");
  }
}

ListedHost read_host(const Entry& item, Description all, const fs::path& beside) {
  Host& host = all.listed.host;
  if (item.table() == nullptr) {
    host.name = item.name();
  } else {
    for (const auto& [key, value] : *item.table()) {
      const Entry entry(key.str(), value);
      if (entry.is("name") || entry.is("address")) {
        (entry.is("name") ? host.name : host.address) = entry.name();
      } else {
        read_shared(entry, all);
      }
    }
  }
  if (host.name.empty()) item.refuse("has one without a name");
  if (host.address.empty()) host.address = host.name;
  // Hosts may share a file system.
  if (!all.data.empty()) host.folder = fs::path(all.data) / host.name;
  const auto add = [&](const char* option, const std::string& value) {
    host.ssh_options.insert(host.ssh_options.end(), {option, value});
  };
  if (!all.ssh_config.empty()) add("-F", beside / all.ssh_config);
  if (!all.user.empty()) add("-l", all.user);
  if (all.ssh_port != 0) add("-p", std::to_string(all.ssh_port));
  return all.listed;
}

HostsFile read_table(const toml::table& top, const fs::path& beside) {
  HostsFile file;
  Description all{{{.program = this_program()}}};
  for (const auto& [key, value] : top) {
    const Entry entry(key.str(), value);
    if (entry.is("launcher")) {
      if (entry.text() != "ssh" && entry.text() != "srun") entry.refuse("must be ssh or srun");
      file.reach = entry.text() == "ssh" ? Reach::ssh : Reach::srun;
    } else if (entry.is("trusted_fabric")) {
      file.trusted_fabric = entry.value<bool>("true or false");
    } else if (entry.is("repair_after")) {
      file.repair_after_seconds = entry.value<double>("a number of seconds");
    } else if (!entry.is("hosts")) {
      read_shared(entry, all);
    }
  }
  if (!top.contains("hosts")) invalid("it has no `hosts`");
  Strings names;
  for (const Entry& item : Entry("hosts", top.at("hosts")).items()) {
    const std::string& name = file.hosts.emplace_back(read_host(item, all, beside)).host.name;
    if (contains(names, name)) item.refuse(fmt::format("names {} twice", name));
    names.push_back(name);
  }
  if (names.empty() || names.size() > Limits::cluster_nodes) {
    invalid("it must name 1 to {} hosts", Limits::cluster_nodes);
  }
  return file;
}

}  // namespace

HostsFile read_hosts_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(most_file_bytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad())
    cannot("read " + quote(path.string()));
  text.resize(file.gcount());
  try {
    if (text.size() > most_file_bytes) invalid("it has more than {} bytes", most_file_bytes);
    return read_table(toml::parse(text), fs::absolute(path).parent_path());
  } catch (const toml::parse_error& error) {
    invalid("cannot use {}: line {}: {}", quote(path.string()), error.source().begin.line,
            quote(error.description()));
  } catch (const Error& error) {
    invalid("cannot use {}: {}", quote(path.string()), error.what());
  }
}

}  // namespace roost::cluster::launch
