// Chooses each model's versions, and stores them under the names that HTTP looks for.
#include "cli/models.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "core/later.hpp"
#include "core/text.hpp"
#include "graph/triton/config.hpp"
#include "protocol/http/names.hpp"

namespace roost::cli {
namespace {

namespace fs = std::filesystem;
using protocol::http::parse_version;
using protocol::http::versions_infix;

constexpr std::size_t most_config_bytes = std::size_t{1} << 20;

/// In order, without hidden ones.
std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; entry != end; entry.increment(code)) {
    std::error_code unreadable;
    if (entry->is_directory(unreadable) && !entry->path().filename().string().starts_with('.')) {
      folders.push_back(entry->path());
    }
  }
  if (code) {
    fail(code == std::errc::no_such_file_or_directory ? ErrorKind::not_found : ErrorKind::invalid,
         "cannot read the folder {}: {}", quote(folder.string()), code.message());
  }
  std::ranges::sort(folders);
  return folders;
}

triton::Config read_config(const fs::path& folder) {
  const fs::path path = folder / "config.pbtxt";
  std::string text;
  if (fs::exists(path)) {
    if (!fs::is_regular_file(path) || fs::file_size(path) > most_config_bytes) {
      invalid("config.pbtxt is not a file of at most {} bytes", most_config_bytes);
    }
    text.resize(fs::file_size(path));
    if (!std::ifstream(path).read(text.data(), std::ssize(text)))
      invalid("cannot read config.pbtxt");
  }
  triton::Config config = triton::parse_config(text);
  if (config.name.empty()) config.name = folder.filename();
  const std::string& file = config.model_file;
  if (file == ".." || file.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    invalid("default_model_filename {} is not a file's plain name", quote(file));
  }
  return config;
}

std::set<std::uint64_t> choose_versions(const fs::path& folder, const triton::Config& config) {
  std::set<std::uint64_t> found;
  for (const fs::path& each : folders_in(folder)) {
    if (const auto version = parse_version(each.filename().string())) found.insert(*version);
  }
  if (found.empty()) fail(ErrorKind::not_found, "it has no folder for a version, such as 1/");
  if (config.versions) found = *config.versions;
  while (!config.versions && found.size() > config.latest) found.erase(found.begin());
  if (found.empty()) invalid("its version_policy chooses no version");
  return found;
}

void check_replaceable(const Client& node, const std::string& name) {
  try {
    const ObjectInfo info = node.info(name);
    if (info.graph && !info.durable) return;
    fail(ErrorKind::conflict, "{} is a stored {} already; `roost rm` would free the name",
         quote(name), to_string(info.kind));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
  }
}

/// Stands for another graph, without a second copy of its weights.
GraphSpec alias_of(const std::string& name, const GraphInfo& target) {
  GraphSpec alias{.inputs = target.inputs};
  Node call{.op = "Call"};
  Strings results;
  for (const Port& input : target.inputs) call.inputs.push_back(input.name);
  for (const Port& output : target.outputs) {
    results.push_back(output.name);
    call.outputs.push_back(fmt::format("{}:{}", name, results.size()));
    alias.outputs.push_back({output, call.outputs.back()});
  }
  call.attributes = {{"name", name}, {"inputs", call.inputs}, {"outputs", results}};
  alias.nodes.push_back(std::move(call));
  return alias;
}

// The model's own name only calls the highest version, so that a put to it changes no version.
void store(const Client& node, const fs::path& folder, const triton::Config& config,
           const std::set<std::uint64_t>& versions, Strings& stored) {
  const auto put = [&](const std::string& name, GraphSpec graph) {
    node.put_graph(name, std::move(graph), {.settings = config.settings, .durable = false});
    stored.push_back(name);
  };
  const auto read = [&](std::uint64_t version) {
    const fs::path path = folder / std::to_string(version) / config.model_file;
    return load_onnx(fs::is_directory(path) ? path / "model.onnx" : path);
  };
  const std::string prefix = config.name + std::string(versions_infix);
  const Strings earlier = node.list(prefix);
  for (const std::string& name : earlier) check_replaceable(node, name);
  check_replaceable(node, config.name);

  for (const std::uint64_t version : versions) put(prefix + std::to_string(version), read(version));
  const std::string highest = stored.back();
  put(config.name, alias_of(highest, *node.info(highest).graph));
  // In a cluster they outlive the member that loaded them.
  for (const std::string& name : earlier) {
    if (std::ranges::find(stored, name) == stored.end()) node.remove(name);
  }
}

void load_model(const Client& node, const fs::path& folder, std::set<std::string>& taken,
                const Log& log) {
  const triton::Config config = read_config(folder);
  const std::set<std::uint64_t> versions = choose_versions(folder, config);
  if (!taken.insert(config.name).second) {
    fail(ErrorKind::conflict, "another model is called {}", quote(config.name));
  }
  Strings stored;
  try {
    store(node, folder, config, versions, stored);
  } catch (...) {
    // A model is served with all of its versions, or not at all.
    for (const std::string& name : stored) node.remove(name);
    throw;
  }
  log.info("model_loaded",
           {{"model", config.name}, {"versions", fmt::to_string(fmt::join(versions, ","))}});
  if (config.ignored.empty()) return;
  log.warn("config_ignored",
           {{"model", config.name}, {"fields", fmt::to_string(fmt::join(config.ignored, ","))}});
}

}  // namespace

Repository::Repository(const fs::path& folder) : models_(folders_in(folder)) {
  if (models_.empty()) {
    invalid("{} holds no models; each is a folder, as in NAME/1/model.onnx",
            quote(folder.string()));
  }
}

void Repository::load(const Client& node, const Log& log) const {
  std::set<std::string> taken;
  for (const fs::path& folder : models_) {
    const Failure failure = attempt([&] { load_model(node, folder, taken, log); });
    if (!failure) continue;
    log.warn("model_skipped", {{"folder", folder.string()}, {"message", failure->what()}});
  }
}

}  // namespace roost::cli
