// An application with its own signals, log and GPU that uses Roost, and checks that they stay its
// own.
//
//   roost_example_host DATA             embeds a node
//   roost_example_host DATA CLUSTER     makes it a member of the cluster that `roost up` has there
//   roost_example_host unix:PATH        is a client of `roost serve`
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <clocale>
#include <csignal>
#include <numeric>
#include <roost/roost.hpp>

#include "process_state.hpp"

namespace {

constexpr std::int64_t rows = 20'000;
constexpr std::int64_t width = 64;

void set_up() {
  spdlog::set_default_logger(spdlog::stdout_logger_st("host"));
  spdlog::set_pattern("%n: %v");
  std::signal(SIGTERM, [](int /*signal*/) { std::_Exit(0); });
  std::setlocale(LC_ALL, "C.UTF-8");
  umask(0027);
  choose_gpu();
}

/// Fills a gallery, and finds the row that is nearest to twice row 21, which is row 42.
std::int64_t work(const roost::Client& db) {
  std::vector<std::int64_t> ids(rows);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<float> vectors;
  for (const std::int64_t id : ids) vectors.insert(vectors.end(), width, static_cast<float>(id));
  const roost::Table gallery = db.create_table("gallery", {.dim = width}, /*exist_ok=*/true);
  gallery.upsert(ids, roost::Tensor::view(vectors.data(), {rows, width}));

  roost::Graph g;
  g.output("ids", g.search("gallery", g.input("query") * 2, 1).first);
  const roost::Outputs found = db.run(g, {{"query", gallery.get({21}).vectors}});
  return found["ids"].values<std::int64_t>()[0];
}

bool is_undisturbed(const ProcessState& before) {
  const std::vector<std::string> lines = disturbances_since(before);
  for (const std::string& line : lines) spdlog::error("{}", line);
  return lines.empty();
}

}  // namespace

int main(int count, char** arguments) try {
  set_up();
  if (count != 2 && count != 3) throw std::invalid_argument("give DATA [CLUSTER], or unix:PATH");
  const std::string where = arguments[1];
  const ProcessState before = process_state();

  const roost::Client db = where.starts_with("unix:")
                               ? roost::connect(where)
                               : roost::open(where, {.join = count == 3 ? arguments[2] : ""});
  spdlog::info("the nearest row is {}", work(db));
  if (!is_undisturbed(before)) return 1;
  db.close();
  if (!is_undisturbed(before)) return 1;
  spdlog::info("nothing was disturbed");
  return 0;
} catch (const std::exception& error) {
  spdlog::error("{}", error.what());
  return 1;
}
