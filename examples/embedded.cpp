// Keeps a gallery in this process: insert, search, delete by a condition, and search again.
#include <iostream>
#include <roost/roost.hpp>
#include <vector>

namespace {

std::int64_t show_nearest(const roost::Table& faces, const std::vector<float>& query) {
  const roost::Hits hits = faces.search(query, {.k = 1});
  std::cout << "nearest of " << faces.size() << ": id " << hits.ids(0)[0] << " at distance "
            << hits.distances(0)[0] << '\n';
  return hits.ids(0)[0];
}

}  // namespace

int main() {
  try {
    // roost::connect() gives the same kind of client for a running `roost serve`.
    const roost::Client db = roost::open(":memory:");
    const roost::Table faces =
        db.create_table("faces", {.dim = 2, .columns = {{"seen", roost::DType::int64}}});

    const std::vector<float> vectors{0, 0, 3, 4, 6, 8};
    const std::vector<std::int64_t> seen{300, 100, 200};
    faces.upsert({7, 8, 9}, roost::Tensor::view(vectors.data(), {3, 2}), {{"seen", seen}});

    const std::int64_t before = show_nearest(faces, {3, 3});
    faces.remove_where(faces["seen"] < 150);
    const std::int64_t after = show_nearest(faces, {3, 3});
    return before == 8 && after == 7 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
