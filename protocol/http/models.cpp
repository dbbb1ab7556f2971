// Looks models up, and remembers them briefly.
#include "protocol/http/models.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "protocol/http/names.hpp"
#include "protocol/http/promises.hpp"

namespace roost::protocol::http {
namespace {

constexpr std::chrono::seconds memory_time(1);
constexpr std::size_t most_remembered = 1024;

Model choose_version(const ModelName& wanted, const std::string& prefix, const Strings& names) {
  std::set<std::uint64_t> numbers;
  for (const std::string_view name : names) {
    if (const auto number = parse_version(name.substr(prefix.size()))) numbers.insert(*number);
  }
  Model model{.name = wanted.name, .graph = wanted.name};
  for (const std::uint64_t number : numbers) model.versions.push_back(std::to_string(number));
  if (numbers.empty()) model.versions.emplace_back("1");
  model.version = numbers.empty() && wanted.version.empty() ? "1" : wanted.version;
  if (wanted.version.empty()) return model;
  if (std::ranges::find(model.versions, model.version) == model.versions.end()) {
    fail(ErrorKind::not_found, "there is no version {} of a model {}", quote(wanted.version),
         quote(wanted.name));
  }
  if (!numbers.empty()) model.graph = prefix + wanted.version;
  return model;
}

/// Empty unless the model's graph does nothing but call one of its versions.
std::string version_called(const Model& model) {
  if (model.info.nodes != 1) return {};
  for (const std::string& version : model.versions) {
    if (model.info.uses == Strings{model.name + std::string(versions_infix) + version}) {
      return version;
    }
  }
  return {};
}

}  // namespace

kj::Promise<SharedModel> Models::find(const ModelName& wanted, Deadline deadline) {
  check_name("model", wanted.name);
  const std::string prefix = wanted.name + std::string(versions_infix);
  return and_then(ask(relay_, List{prefix}, deadline), [=, this](const Names& found) {
    return describe(wanted, choose_version(wanted, prefix, found.names), deadline);
  });
}

kj::Promise<SharedModel> Models::describe(const ModelName& wanted, Model model, Deadline deadline) {
  auto described = ask(relay_, Info{model.graph}, deadline);
  return and_then(kj::mv(described),
                  [this, wanted,
                   model = std::move(model)](ObjectInfo info) mutable -> kj::Promise<SharedModel> {
                    if (!info.graph) {
                      fail(ErrorKind::not_found, "{} is a {}, not a model", quote(model.graph),
                           to_string(info.kind));
                    }
                    model.info = std::move(*info.graph);
                    if (model.version.empty()) model.version = version_called(model);
                    SharedModel shared = std::make_shared<const Model>(std::move(model));
                    if (recent_.size() >= most_remembered) recent_.clear();
                    recent_[wanted] = {shared, Deadline::clock::now()};
                    return shared;
                  });
}

kj::Promise<SharedModel> Models::recall(const ModelName& wanted, Deadline deadline) {
  const Deadline now = Deadline::clock::now();
  const auto found = recent_.find(wanted);
  if (found == recent_.end() || now > found->second.asked + 2 * memory_time) {
    return find(wanted, deadline);
  }
  // Asking waits for a device's turn, which no request of a busy model should have to.
  if (Entry& entry = found->second; now > entry.asked + memory_time) {
    entry.asked = now;
    find(wanted, now + memory_time).ignoreResult().detach([this, wanted](kj::Exception&&) {
      recent_.erase(wanted);
    });
  }
  return SharedModel(found->second.model);
}

}  // namespace roost::protocol::http
