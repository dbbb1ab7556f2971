// A seeded random sequence of writes and reads, against a map.
#include <random>
#include <set>

#include "tests/support/devices.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

constexpr std::int64_t dim = 20;

class Model {
 public:
  Model(const Client& db, Metric metric, DType dtype, std::int64_t shards, std::uint64_t seed)
      : table_(db.create_table(
            std::to_string(seed),
            {dim, metric, {{"seen", DType::int64}, {"tag", DType::string}}, dtype, shards})),
        metric_(metric),
        dtype_(dtype),
        random_(seed) {}

  void step() {
    switch (below(8)) {
      case 0:
      case 1: upsert(); break;
      case 2: update(); break;
      case 3: remove(); break;
      case 4: get(); break;
      default: search();
    }
    BOOST_REQUIRE(table_.size() == std::ssize(gallery_));
  }

 private:
  struct Values {
    std::int64_t seen;
    std::string tag;
  };

  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(random_() % end); }

  /// Mostly a few, sometimes many; some repeated, some absent.
  Ids any_ids() {
    Ids ids(below(4) == 0 ? below(900) : below(12));
    std::ranges::generate(ids, [&] { return below(1200) - 200; });
    return ids;
  }

  Ids live_ids() {
    Ids ids = any_ids();
    std::erase_if(ids, [&](std::int64_t id) { return !gallery_.contains(id); });
    return ids;
  }

  std::vector<Column> new_values(const Ids& ids, bool with_tag) {
    Ids seen;
    Strings tags;
    for (const std::int64_t id : ids) {
      seen.push_back(values_[id].seen = below(100));
      if (with_tag) tags.push_back(values_[id].tag = std::to_string(below(90)));
    }
    if (with_tag) return {{"tag", tags}, {"seen", seen}};
    return {{"seen", seen}};
  }

  void upsert() {
    const bool existing = below(4) == 0;
    const Ids ids = existing ? live_ids() : any_ids();
    const Data kind = std::array{Data::gaussian, Data::embeddings, Data::duplicates}[below(3)];
    const Tensor vectors = make_vectors(kind, std::ssize(ids), dim, random_());
    add_rows(gallery_, ids, vectors, dtype_);
    BOOST_REQUIRE(table_.upsert(ids, vectors, new_values(ids, !existing)) ==
                  std::ssize(std::set(ids.begin(), ids.end())));
  }

  void update() {
    const Ids ids = live_ids();
    table_.update(ids, new_values(ids, below(2) == 0));
  }

  /// A selection, and the rows that the model finds for it.
  std::pair<Selection, Gallery> select(bool by_ids, bool by_condition) {
    const Ids ids = any_ids();
    const std::int64_t seen = below(60);
    const std::string tag = std::to_string(below(90));
    Selection selection;
    if (by_ids) selection.ids = ids;
    if (by_condition) {
      selection.where =
          ((table_["seen"] < seen) & ~(table_["tag"] >= tag)) | (table_["tag"] == tag);
    }
    const std::set listed(ids.begin(), ids.end());
    Gallery rows = gallery_;
    std::erase_if(rows, [&](const auto& row) {
      const Values& own = values_[row.first];
      return (by_ids && !listed.contains(row.first)) ||
             (by_condition && !((own.seen < seen && own.tag < tag) || own.tag == tag));
    });
    return {selection, rows};
  }

  void remove() {
    const std::int64_t how = 1 + below(3);
    const auto [selection, rows] = select((how & 1) != 0, (how & 2) != 0);
    BOOST_REQUIRE(table_.client().call(DeleteRows{table_.name(), selection}).count ==
                  std::ssize(rows));
    for (const auto& row : rows) gallery_.erase(row.first);
  }

  void check_columns(const Ids& ids, const std::vector<Column>& columns) {
    Ids seen;
    Strings tags;
    for (const std::int64_t id : ids) {
      seen.push_back(values_[id].seen);
      tags.push_back(values_[id].tag);
    }
    BOOST_REQUIRE(as_vector(std::get<Tensor>(find_column(columns, "seen").values)) == seen);
    BOOST_REQUIRE(std::get<Strings>(find_column(columns, "tag").values) == tags);
  }

  void get() {
    const Ids ids = live_ids();
    const Rows rows = table_.get(ids);
    std::vector<float> expected;
    for (const std::int64_t id : ids) std::ranges::copy(gallery_[id], std::back_inserter(expected));
    BOOST_REQUIRE(as_vector(rows.ids) == ids);
    BOOST_REQUIRE(as_vector<float>(rows.vectors.as(DType::float32)) == expected);
    check_columns(ids, rows.columns);
  }

  void search() {
    const auto [selection, rows] = select(below(3) == 0, below(3) == 0);
    const Tensor queries = make_vectors(Data::duplicates, 1 + below(5), dim, random_());
    Selection by_id = selection;
    if (selection.ids) {
      Ids expected = as_vector(*selection.ids);
      std::erase_if(expected, [&rows = rows](std::int64_t id) { return !rows.contains(id); });
      BOOST_REQUIRE(as_vector(table_.distances(queries, selection).ids) == expected);
      const std::set sorted(expected.begin(), expected.end());
      by_id.ids = Ids(sorted.begin(), sorted.end());
    }
    const DistanceMatrix all = table_.distances(queries, by_id);
    BOOST_TEST_REQUIRE(judge_distances(metric_, rows, queries, all) == "");

    SearchOptions options{1 + below(40), selection.ids, selection.where, {}, {"tag", "seen"}};
    if (!rows.empty() && below(3) == 0) options.radius = all.matrix.values<float>()[0];
    const Hits hits = table_.search(queries, options);
    BOOST_TEST_REQUIRE(judge_hits(metric_, all, options, hits) == "");
    check_columns(as_vector(hits.all_ids), hits.columns);
  }

  Table table_;
  Metric metric_;
  DType dtype_;
  std::mt19937_64 random_;
  Gallery gallery_;
  std::map<std::int64_t, Values> values_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(model)

ON_EVERY_DEVICE(a_table_behaves_like_a_map) {
  const Client db = open_on(device);
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    Model model(db, static_cast<Metric>(seed % 3), seed == 1 ? DType::float16 : DType::float32,
                seed < 3 ? 1 : 3, seed);
    for (int step = 0; step < 200; ++step) {
      BOOST_TEST_CONTEXT("seed " << seed << ", step " << step) {
        model.step();
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
