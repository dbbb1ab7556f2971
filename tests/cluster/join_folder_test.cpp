// A join folder is private, reads back as it was written, and names what is wrong with it.
#include "cluster/join_folder.hpp"

#include <fstream>

#include "cluster/certificates.hpp"
#include "cluster/host_port.hpp"
#include "tests/cluster/support.hpp"
#include "tests/support/errors.hpp"

namespace roost::cluster::test {

namespace fs = std::filesystem;

BOOST_AUTO_TEST_SUITE(join_folder)

BOOST_AUTO_TEST_CASE(it_reads_back_from_itself_or_its_parent) {
  const roost::test::Folder folder;
  JoinFolder join = make_join_folder(folder / "join", {"https://[::1]:2379", "https://b.test:1"});
  join.trusted_fabric = true;
  join.repair_after = Seconds(2.5);
  write_join_folder(join);
  for (const std::string& path : {folder / "join", folder / ""}) {
    const JoinFolder read = read_join_folder(path);
    BOOST_CHECK(read.path == join.path && read.id == join.id && read.etcd == join.etcd);
    BOOST_CHECK(read.trusted_fabric && read.repair_after == join.repair_after);
    BOOST_TEST(read.etcd_host() == "::1");
  }
  BOOST_CHECK(fs::status(join.path).permissions() == fs::perms::owner_all);
  for (const auto& file : fs::directory_iterator(join.path))
    BOOST_CHECK(file.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

BOOST_AUTO_TEST_CASE(a_fault_in_it_is_named) {
  const roost::test::Folder folder;
  CHECK_FAILS(read_join_folder(folder / ""), invalid, "cluster.json");
  const JoinFolder join = make_join_folder(folder / "one");
  const JoinFolder other = make_join_folder(folder / "other");
  for (const auto& fault : std::vector<std::pair<std::string, std::string>>{
           {"{", "parse"},
           {std::string(50'000, '['), "parse"},
           {"[]", "object"},
           {R"({"id":1})", "string"},
           {R"({"id":"a/b","etcd":["https://h:1"]})", "slash"},
           {R"({"id":"a"})", "no member"},
           {R"({"id":"a","etcd":["http://h:1"]})", "https"},
           {R"({"id":"a","etcd":["https://u@h:1"]})", "HOST"},
           {R"({"id":"a","etcd":["https://h:1"],"repair_after_seconds":-1})", "repair_after"},
           {R"({"id":"a","etcd":["https://h:1"],"trusted":true})", "trusted"}}) {
    std::ofstream(join.path / "cluster.json") << fault.first;
    CHECK_FAILS(read_join_folder(join.path), invalid, fault.second);
  }
  write_join_folder(join);
  fs::copy(other.key(), join.key(), fs::copy_options::overwrite_existing);
  CHECK_FAILS(read_join_folder(join.path), invalid, "is not the key of");
  fs::copy(other.certificate(), join.certificate(), fs::copy_options::overwrite_existing);
  CHECK_FAILS(read_join_folder(join.path), invalid, "is not signed by");
  fs::remove(join.authority());
  CHECK_FAILS(read_join_folder(join.path), invalid, "ca.pem");
}

BOOST_AUTO_TEST_CASE(openssl_accepts_a_certificate_for_its_hosts_at_any_time) {
  const roost::test::Folder folder;
  make_authority(folder / "");
  make_certificate(folder / "", {"gpu-1.test", "10.0.0.7", "::1"}, folder / "member");
  const auto verifies = [&](const std::string& flags) {
    const std::string command =
        fmt::format("openssl verify -x509_strict {} -CAfile '{}' '{}' >/dev/null 2>&1", flags,
                    folder / "ca.pem", folder / "member.pem");
    return std::system(command.c_str()) == 0;
  };
  BOOST_TEST(verifies("-purpose sslserver -verify_hostname gpu-1.test -attime 1"));
  BOOST_TEST(verifies("-purpose sslclient -verify_ip ::1 -attime 9000000000"));
  BOOST_TEST(!verifies("-verify_ip 10.0.0.8"));
  CHECK_FAILS(make_certificate(folder / "", {"a,DNS:b"}, folder / "bad"), invalid, "host name");
  BOOST_TEST(!fs::exists(folder / "bad.key"));
}

BOOST_AUTO_TEST_CASE(addresses_split_into_host_and_port) {
  for (const char* address : {"h:1", "10.0.0.1:65535", "[::1]:80"})
    BOOST_TEST(to_string(parse_host_port(address)) == address);
  BOOST_TEST(parse_host_port("[::1]").port == 0);
  for (const char* address : {"", ":1", "h:", "h:-1", "h:1x", "h:65536", "::1", "[]", "[", "a b"})
    CHECK_FAILS(parse_host_port(address), invalid, "HOST:PORT");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster::test
