// What a GPU's compiler and launcher remember.
#include <boost/test/unit_test.hpp>
#include <fstream>
#include <latch>
#include <thread>

#include "device/cuda/recipes/captures.hpp"
#include "device/cuda/recipes/disk_cache.hpp"
#include "device/cuda/recipes/memory_cache.hpp"
#include "tests/support/folder.hpp"

namespace roost::test {
namespace {

namespace fs = std::filesystem;
using cuda::DiskCache;
using cuda::MemoryCache;

std::vector<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

/// Launches one sequence with addresses that a number stands for.
struct Sequence {
  bool is_replayed(std::size_t addresses, bool can_capture = true) {
    return nullptr != captures.find(std::vector<void*>(addresses), [&] {
      ++attempts;
      return can_capture ? std::make_shared<int>() : nullptr;
    });
  }

  cuda::Captures<int> captures;
  int attempts = 0;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(cuda_caches)

BOOST_AUTO_TEST_CASE(kernels_outlast_a_process_in_a_private_folder) {
  const Folder folder;
  const std::string binary("a\0b", 3);
  DiskCache(folder / "kernels", {}).store("source", binary);
  const DiskCache restarted(folder / "kernels", {});
  BOOST_TEST(restarted.find("source").value() == binary);
  BOOST_TEST(!restarted.find("another source"));
  BOOST_TEST((fs::status(folder / "kernels").permissions() == fs::perms::owner_all));
  fs::permissions(folder / "kernels", fs::perms::all);
  BOOST_TEST(!restarted.find("source"));
}

BOOST_AUTO_TEST_CASE(a_damaged_or_misplaced_kernel_is_ignored_and_replaced) {
  const Folder folder;
  DiskCache cache(folder / "kernels", {});
  cache.store("first", "its binary");
  const fs::path file = files_in(folder / "kernels").at(0);
  for (const std::uintmax_t bytes : {0, 5, 40, 60}) {
    fs::resize_file(file, bytes);
    BOOST_TEST(!cache.find("first"));
    cache.store("first", "its binary");
    BOOST_TEST(cache.find("first").value() == "its binary");
  }
  cache.store("second", "another binary");
  for (const fs::path& other : files_in(folder / "kernels")) {
    if (other != file) fs::rename(other, file);
  }
  BOOST_TEST(!cache.find("first"));
}

BOOST_AUTO_TEST_CASE(a_folder_that_cannot_be_made_is_only_a_miss) {
  const Folder folder;
  std::ofstream(folder / "file") << "text";
  for (const std::string& path : {folder / "file/kernels", std::string()}) {
    DiskCache cache(path, {});
    cache.store("source", "binary");
    BOOST_TEST(!cache.find("source"));
  }
}

BOOST_AUTO_TEST_CASE(the_disk_keeps_the_kernels_that_were_used_last) {
  for (const DiskCache::Bounds bounds : {DiskCache::Bounds{2, 1000, 1}, {100, 300, 1}}) {
    const Folder folder;
    DiskCache cache(folder / "kernels", bounds);
    const std::string binary(100, 'x');
    cache.store("used", binary);
    cache.store("unused", binary);
    for (const fs::path& file : files_in(folder / "kernels")) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    }
    BOOST_TEST(cache.find("used").has_value());
    cache.store("new", binary);
    BOOST_TEST(files_in(folder / "kernels").size() == 2);
    BOOST_TEST(!cache.find("unused"));
  }
}

BOOST_AUTO_TEST_CASE(memory_keeps_the_latest_kernels_but_no_failure) {
  MemoryCache cache(2);
  std::string made;
  for (const std::string key : {"a", "b", "a", "c", "a", "b"}) {
    cache.get(key, [&] { return std::make_shared<std::string>(made += key); });
  }
  BOOST_TEST(made == "abcb");
  BOOST_CHECK_THROW(cache.get("d", []() -> MemoryCache::Value { throw std::bad_alloc(); }),
                    std::bad_alloc);
  BOOST_TEST(cache.get("d", [] { return std::make_shared<int>(); }) != nullptr);
}

BOOST_AUTO_TEST_CASE(a_slow_compilation_is_shared_and_holds_up_no_other) {
  MemoryCache cache(8);
  std::latch has_begun(1);
  std::latch may_end(1);
  auto slow = std::make_shared<int>();
  const std::jthread compiling([&] {
    cache.get("slow", [&] {
      has_begun.count_down();
      may_end.wait();
      return slow;
    });
  });
  has_begun.wait();
  const auto another = [] { return std::make_shared<int>(); };
  auto shared = std::async(std::launch::async, [&] { return cache.get("slow", another); });
  BOOST_TEST(cache.get("quick", another) != slow);
  may_end.count_down();
  BOOST_TEST(shared.get() == slow);
}

BOOST_AUTO_TEST_CASE(addresses_are_captured_once_when_they_come_back) {
  Sequence sequence;
  for (int round = 0; round < 5; ++round) {
    for (const int addresses : {1, 2, 3})
      BOOST_TEST(sequence.is_replayed(addresses) == (round > 0));
  }
  for (int addresses = 4; addresses < 100; ++addresses) {
    BOOST_TEST(!sequence.is_replayed(addresses));
    BOOST_TEST(sequence.is_replayed(1));
  }
  BOOST_TEST(sequence.attempts == 3);
}

BOOST_AUTO_TEST_CASE(captures_that_fail_or_do_not_pay_come_to_an_end) {
  Sequence failing;
  Sequence drifting;
  for (int run = 0; run < 600; ++run) {
    BOOST_TEST(!failing.is_replayed(1, false));
    drifting.is_replayed(run / 3);
  }
  BOOST_TEST(failing.attempts == 3);
  BOOST_TEST(drifting.attempts < 12);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
