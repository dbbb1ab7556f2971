// The authority of one cluster, and the certificates that it signs.
#pragma once

#include <filesystem>

#include "roost/value.hpp"

namespace roost::cluster {

/// Writes ca.pem and ca.key, with mode 0600. Certificates do not expire.
void make_authority(const std::filesystem::path& folder);

/// Writes `stem`.pem and `stem`.key, with mode 0600: for servers and clients at these host names
/// and numeric addresses.
void make_certificate(const std::filesystem::path& authority_folder, const Strings& hosts,
                      const std::filesystem::path& stem);

/// Throws `invalid` unless the authority has signed the certificate, and the key belongs to it.
void check_certificate(const std::filesystem::path& authority,
                       const std::filesystem::path& certificate, const std::filesystem::path& key);

}  // namespace roost::cluster
