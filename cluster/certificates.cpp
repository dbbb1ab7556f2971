// The authority of one cluster, and the certificates that it signs.
#include "cluster/certificates.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

namespace fs = std::filesystem;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void check(bool has_worked) {
  if (has_worked) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  fail(ErrorKind::internal, "cannot make a certificate: {}", reason ? reason : "OpenSSL failed");
}

template <class T>
Owned<T> own(T* made, void (*release)(T*)) {
  check(made != nullptr);
  return {made, release};
}

struct Identity {
  Owned<EVP_PKEY> key;
  Owned<X509> certificate;
};

/// It has no CommonName, which the gateway of an etcd with user accounts refuses.
Identity unsigned_identity(const char* unit) {
  Identity made{own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free),
                own(X509_new(), X509_free)};
  X509* certificate = made.certificate.get();
  const auto serial = own(BN_new(), BN_free);
  check(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
        BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) &&
        X509_set_version(certificate, X509_VERSION_3) &&
        X509_set_pubkey(certificate, made.key.get()));
  // No clock, however wrong, keeps a member out. The second date is RFC 5280's "never".
  check(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
        ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z"));
  for (const auto& [field, text] : {std::pair{"O", "Roost"}, std::pair{"OU", unit}}) {
    check(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
                                     reinterpret_cast<const unsigned char*>(text), -1, -1, 0));
  }
  return made;
}

void sign(const Identity& subject, const Identity& issuer,
          std::vector<std::pair<int, std::string>> extensions) {
  X509* certificate = subject.certificate.get();
  check(X509_set_issuer_name(certificate, X509_get_subject_name(issuer.certificate.get())));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer.certificate.get(), certificate, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
  for (const auto& [kind, value] : extensions) {
    const auto extension =
        own(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
    check(X509_add_ext(certificate, extension.get(), -1));
  }
  check(X509_sign(certificate, issuer.key.get(), EVP_sha256()) > 0);
}

void save(BIO* text, const fs::path& path) {
  char* data = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(text, &data));
  NewFile file(path);
  file.append(std::as_bytes(std::span(data, size)));
  file.publish();
}

/// The key first, so that whoever finds the certificate finds both.
void save(const Identity& identity, const fs::path& stem) {
  const auto key = own(BIO_new(BIO_s_secmem()), BIO_free_all);
  const auto certificate = own(BIO_new(BIO_s_mem()), BIO_free_all);
  check(PEM_write_bio_PrivateKey(key.get(), identity.key.get(), nullptr, nullptr, 0, nullptr,
                                 nullptr) &&
        PEM_write_bio_X509(certificate.get(), identity.certificate.get()));
  save(key.get(), stem.string() + ".key");
  save(certificate.get(), stem.string() + ".pem");
}

template <class T>
Owned<T> load(const fs::path& path, T* (*read)(BIO*, T**, pem_password_cb*, void*),
              void (*release)(T*)) {
  const Owned<BIO> file(BIO_new_file(path.c_str(), "re"), BIO_free_all);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Owned<T> found(file ? read(file.get(), nullptr, no_password, nullptr) : nullptr, release);
  ERR_clear_error();
  if (!found) invalid("{} is missing, unreadable or not in PEM format", quote(path.string()));
  return found;
}

Identity load(const fs::path& certificate, const fs::path& key) {
  Identity found{load(key, PEM_read_bio_PrivateKey, EVP_PKEY_free),
                 load(certificate, PEM_read_bio_X509, X509_free)};
  const bool is_pair = X509_check_private_key(found.certificate.get(), found.key.get()) == 1;
  ERR_clear_error();
  if (!is_pair)
    invalid("{} is not the key of {}", quote(key.string()), quote(certificate.string()));
  return found;
}

std::string alternative_names(const Strings& hosts) {
  if (hosts.empty()) invalid("a certificate needs at least one host");
  std::string names;
  for (const std::string& host : std::set(hosts.begin(), hosts.end())) {
    const auto is_made_of = [&](std::string_view signs) {
      return std::ranges::all_of(host, [&](unsigned char c) {
        return (c < 128 && std::isalnum(c)) || signs.find(static_cast<char>(c)) != signs.npos;
      });
    };
    const Owned<ASN1_OCTET_STRING> numeric(is_made_of(".:") ? a2i_IPADDRESS(host.c_str()) : nullptr,
                                           ASN1_OCTET_STRING_free);
    if (!numeric && (host.empty() || host.size() > 253 || !is_made_of(".-_")))
      invalid("{} is neither a host name nor a numeric address", quote(host));
    names += fmt::format("{}{}:{}", names.empty() ? "" : ",", numeric ? "IP" : "DNS", host);
  }
  return names;
}

}  // namespace

void make_authority(const fs::path& folder) {
  const Identity authority = unsigned_identity("authority");
  sign(authority, authority,
       {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"}});
  save(authority, fs::absolute(folder) / "ca");
}

void make_certificate(const fs::path& authority_folder, const Strings& hosts,
                      const fs::path& stem) {
  const Identity authority = load(authority_folder / "ca.pem", authority_folder / "ca.key");
  const Identity member = unsigned_identity("member");
  sign(member, authority,
       {{NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth,clientAuth"},
        {NID_subject_alt_name, alternative_names(hosts)}});
  save(member, fs::absolute(stem));
}

void check_certificate(const fs::path& authority, const fs::path& certificate,
                       const fs::path& key) {
  const auto issuer = load(authority, PEM_read_bio_X509, X509_free);
  const Identity member = load(certificate, key);
  const bool is_signed = X509_verify(member.certificate.get(), X509_get0_pubkey(issuer.get())) == 1;
  ERR_clear_error();
  if (!is_signed)
    invalid("{} is not signed by {}", quote(certificate.string()), quote(authority.string()));
}

}  // namespace roost::cluster
