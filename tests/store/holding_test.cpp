// What runs ask of a store: held fields, derived data, arrays of tables, searches and links.
#include <limits>

#include "device/link.hpp"
#include "device/open_devices.hpp"
#include "store/store.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

constexpr std::int64_t mib = 1 << 20;

Tensor block(std::int64_t number) {
  return id_range(number << 32, mib / 8);
}

Tensor download(Device& device, const void* data, DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  device.download(tensor.data(), data, tensor.bytes());
  device.wait();
  return tensor;
}

struct Shelf {
  explicit Shelf(const std::string& device)
      : store(std::move(open_devices({device}, 4 * mib)[0]), host) {}

  Reply ask(const SharedRecord& record, Request request) {
    const ShardCall call{std::make_shared<Request>(std::move(request)), record};
    Reply reply = std::move(store.execute({&call, 1})[0].reply);
    if (const auto* error = std::get_if<Error>(&reply)) throw Error(*error);
    return reply;
  }

  SharedRecord put(const Tensor& tensor, Place place) {
    Record record = record_for(Put{"x", tensor});
    record.place = place;
    return add(std::move(record), Put{"x", tensor});
  }

  SharedRecord add(Record record, Request request) {
    record.version = ++versions;
    auto shared = std::make_shared<const Record>(std::move(record));
    ask(shared, std::move(request));
    return shared;
  }

  SharedRecord create(const TableSpec& spec) {
    return add({.name = "t", .kind = ObjectKind::table, .table = spec}, CreateTable{"t", spec});
  }

  std::string location(const SharedRecord& record) {
    return std::get<ObjectInfo>(ask(record, Info{})).location;
  }

  Buffer allocate(std::size_t bytes) { return store.device().pool().allocate(bytes); }

  HostBudget host{64 * mib};
  Store store;
  std::uint64_t versions = 0;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(holding)

ON_EVERY_DEVICE(what_is_held_stays_and_a_host_field_is_copied_only_while_it_is_held) {
  Shelf shelf(device);
  const SharedRecord oldest = shelf.put(block(1), Place::cached);
  const SharedRecord other = shelf.put(block(2), Place::cached);
  const SharedRecord on_host = shelf.put(block(3), Place::host);
  const SharedRecord empty = shelf.put(Tensor(), Place::cached);
  {
    const Store::Scope scope(shelf.store);
    const Held held = shelf.store.hold(*oldest, 0);
    const Held copy = shelf.store.hold(*on_host, 0);
    BOOST_CHECK(shelf.store.hold(*on_host, 0) == copy);
    BOOST_CHECK(shelf.store.hold(*empty, 0) != nullptr);
    const Buffer rest[] = {shelf.allocate(mib), shelf.allocate(mib)};
    CHECK_FAILS(shelf.store.hold(*other, 0), exhausted, R"("x")");
    Device& own = shelf.store.device();
    BOOST_CHECK(same_bytes(download(own, held.get(), DType::int64, {mib / 8}), block(1)));
    BOOST_CHECK(same_bytes(download(own, copy.get(), DType::int64, {mib / 8}), block(3)));
  }
  BOOST_TEST(shelf.store.stats().used_bytes == mib);
  BOOST_TEST(shelf.location(other) == "host");
  {
    const Store::Scope scope(shelf.store);
    const Held back = shelf.store.hold(*other, 0);
    BOOST_CHECK(
        same_bytes(download(shelf.store.device(), back.get(), DType::int64, {mib / 8}), block(2)));
  }
  BOOST_TEST(shelf.location(other) == "device");
  BOOST_TEST(shelf.store.stats().promotions == 1U);
}

ON_EVERY_DEVICE(derived_data_gives_way_in_order_of_use_and_goes_with_its_object) {
  Shelf shelf(device);
  const SharedRecord source = shelf.put(block(1), Place::cached);
  const DerivedKey first{{1, 1}, {source->version}};
  const DerivedKey second{{1, 2}, {77, source->version}};
  const DerivedKey third{{1, 3}, {77}};
  {
    const Store::Scope scope(shelf.store);
    for (const auto& key : {first, second, third})
      shelf.store.keep_derived(key, shelf.allocate(mib));
    shelf.store.hold(*source, 0);
    shelf.store.find_derived(first);
  }
  BOOST_TEST(shelf.store.stats().packed_bytes == 3 * mib);
  const SharedRecord pinned = shelf.put(block(2), Place::device);
  {
    const Store::Scope scope(shelf.store);
    BOOST_CHECK(shelf.store.find_derived(first) && !shelf.store.find_derived(second));
    const Held held = shelf.store.find_derived(third);
    shelf.store.drop_derived(77);
    BOOST_CHECK(!shelf.store.find_derived(third) && !shelf.store.has_derived(77));
    BOOST_TEST(shelf.store.stats().used_bytes == 4 * mib);
  }
  BOOST_TEST(shelf.location(source) == "device");
  shelf.ask(source, Delete{});
  shelf.ask(pinned, Delete{});
  const DeviceStats stats = shelf.store.stats();
  BOOST_CHECK(stats.used_bytes == 0 && stats.packed_bytes == 0);
  BOOST_CHECK(stats.packings == 3 && stats.evictions == 0);
}

ON_EVERY_DEVICE(arrays_of_a_table_are_its_rows_and_are_kept_until_it_is_written) {
  constexpr float infinite = std::numeric_limits<float>::infinity();
  const Tensor reals = std::vector<float>{-0.0F, 0x1p-24F, -0x1.8p-15F, 3.5F, -infinite};
  std::vector<Column> columns{{"bool", Tensor{1, 0, 1, 1, 0}.as(DType::boolean)},
                              {"int8", Tensor{-128, -1, 0, 1, 127}.as(DType::int8)},
                              {"uint32", Tensor{0, 1, 2, 3, UINT32_MAX}.as(DType::uint32)}};
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    columns.push_back({std::string(to_string(dtype)), reals.as(dtype)});
  }
  for (const DType dtype : {DType::float32, DType::float16}) {
    Shelf shelf(device);
    TableSpec spec{.dim = 7, .dtype = dtype};
    Strings names{"id", "vector"};
    for (const Column& column : columns) {
      spec.columns.push_back({column.name, std::get<Tensor>(column.values).dtype()});
      names.push_back(column.name);
    }
    const SharedRecord table = shelf.create(spec);
    const Tensor ids{9, -4, 7, INT64_MAX, 0};
    const Tensor vectors = make_vectors(Data::gaussian, 5, 7, 1).as(dtype);
    shelf.ask(table, Upsert{"t", ids, vectors, columns});
    for (int round = 0; round < 2; ++round) {
      const Store::Scope scope(shelf.store);
      const ShardArrays read = shelf.store.read_arrays(*table, 0, names);
      BOOST_TEST(read.rows == 5);
      for (std::size_t i = 0; i < names.size(); ++i) {
        const Tensor& wanted = i == 0 ? ids : i == 1 ? vectors : std::get<0>(columns[i - 2].values);
        const Tensor got =
            download(shelf.store.device(), read.arrays[i].get(), wanted.dtype(), wanted.shape());
        BOOST_TEST(same_bytes(got, wanted), names[i]);
      }
      CHECK_FAILS(shelf.store.read_arrays(*table, 0, {"other"}), invalid, "no column");
    }
    BOOST_TEST(shelf.store.stats().packings == names.size());
    shelf.ask(table, DeleteRows{"t", {.ids = Tensor{9}}});
    BOOST_TEST(shelf.store.stats().packed_bytes == 0U);
    const Store::Scope scope(shelf.store);
    const ShardArrays left = shelf.store.read_arrays(*table, 0, {"id"});
    BOOST_TEST(as_vector(download(shelf.store.device(), left.arrays[0].get(), DType::int64,
                                  {left.rows})) == (Ids{0, -4, 7, INT64_MAX}));
  }
}

ON_EVERY_DEVICE(queries_on_the_device_get_the_hits_of_those_on_the_host) {
  Shelf shelf(device);
  const SharedRecord table = shelf.create({.dim = 19, .metric = Metric::cosine});
  shelf.ask(table, Upsert{"t", shuffled_ids(700, 1), make_vectors(Data::gaussian, 700, 19, 1)});
  const Tensor queries = make_vectors(Data::gaussian, 300, 19, 2);
  const auto wanted = std::get<Hits>(shelf.ask(table, Search{"t", queries, {.k = 4}}));
  const Store::Scope scope(shelf.store);
  const Buffer buffer = shelf.allocate(queries.bytes());
  shelf.store.device().upload(buffer.data(), queries.data(), queries.bytes());
  const std::uint64_t bytes_in = shelf.store.stats().bytes_in;
  const Hits got = shelf.store.search(*table, 0, buffer.data<float>(), 300, 4);
  BOOST_CHECK(same_bytes(got.all_ids, wanted.all_ids));
  BOOST_CHECK(same_bytes(got.all_distances, wanted.all_distances));
  BOOST_TEST(shelf.store.stats().bytes_in == bytes_in);
}

ON_EVERY_DEVICE(a_link_carries_bytes_both_ways_and_counts_them_apart_from_the_host) {
  const auto own = std::move(open_devices({device})[0]);
  const auto cpu = std::move(open_devices({"cpu:0"})[0]);
  for (const auto& [from, to] :
       {std::pair(own.get(), cpu.get()), std::pair(cpu.get(), own.get())}) {
    const auto link = open_link(*from, *to);
    const Device::Scope sending(*from);
    const Buffer source = from->pool().allocate(mib);
    from->upload(source.data(), block(5).data(), mib);
    const Link::Parcel parcel = link->send(source.data(), mib);
    const Device::Scope receiving(*to);
    const Buffer target = to->pool().allocate(mib);
    link->receive(parcel, target.data(), mib);
    BOOST_CHECK(same_bytes(download(*to, target.data(), DType::int64, {mib / 8}), block(5)));
  }
  const Traffic& traffic = own->traffic();
  BOOST_CHECK(traffic.sent == mib && traffic.received == mib);
  BOOST_CHECK(traffic.in == mib && traffic.out == mib);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
