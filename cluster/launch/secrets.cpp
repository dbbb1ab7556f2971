// A cluster's authority, certificates and token, which are made in the operator's folder.
#include "cluster/launch/secrets.hpp"

#include "cluster/certificates.hpp"
#include "cluster/join_folder.hpp"
#include "cluster/launch/disk.hpp"
#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& path) {
  std::optional<std::string> text = read_file(path);
  if (!text) fail(ErrorKind::not_found, "{} is missing", quote(path.string()));
  return std::move(*text);
}

void certify_once(const fs::path& authority, const std::string& host, const fs::path& stem) {
  if (fs::exists(stem.string() + ".pem")) return;
  make_certificate(authority, {host, "localhost", "127.0.0.1"}, stem);
}

void copy_certificates(const JoinFolder& from, const JoinFolder& to) {
  check_certificate(from.authority(), from.certificate(), from.key());
  write_file(to.authority(), contents(from.authority()));
  write_file(to.key(), contents(from.key()));
  write_file(to.certificate(), contents(from.certificate()));
}

}  // namespace

void make_secrets(const fs::path& folder, const Plan& plan, const fs::path& certificates) {
  const JoinFolder join{folder / "join"};
  make_private_folder(join.path);
  if (!fs::exists(folder / "token")) write_file(folder / "token", random_text(32) + '\n');
  if (plan.own_etcd.empty() && !certificates.empty()) invalid("--certificates needs --etcd");
  if (!certificates.empty()) return copy_certificates({certificates}, join);
  if (!plan.own_etcd.empty()) {
    if (fs::exists(join.certificate())) return;
    invalid("--etcd needs --certificates: a folder of ca.pem, member.pem and member.key");
  }
  const fs::path authority = folder / "authority";
  make_private_folder(authority);
  if (!fs::exists(join.authority())) {
    make_authority(authority);
    write_file(join.authority(), contents(authority / "ca.pem"));
  }
  certify_once(authority, "localhost", join.path / "member");
  if (plan.reach == Reach::local) return;
  for (const Host& host : plan.hosts) {
    certify_once(authority, host.address, authority / ("host-" + host.address));
  }
}

std::map<std::string, std::string> secrets_for(const fs::path& folder, const Plan& plan,
                                               const Host& host) {
  const bool has_own = plan.reach != Reach::local && plan.own_etcd.empty();
  const std::string stem =
      has_own ? folder / "authority" / ("host-" + host.address) : folder / "join/member";
  return {{"token", contents(folder / "token")},
          {"join/ca.pem", contents(folder / "join/ca.pem")},
          {"join/member.pem", contents(stem + ".pem")},
          {"join/member.key", contents(stem + ".key")}};
}

}  // namespace roost::cluster::launch
