// The authority of one cluster, and the certificates that it signs.
#pragma once

#include <filesystem>

#include "roost/value.hpp"

namespace roost::cluster {

/// Writes ca.pem and, with mode 0600, ca.key.
void make_authority(const std::filesystem::path& folder);

/// Writes `stem`.pem and, with mode 0600, `stem`.key: for servers and clients at these host names
/// and numeric addresses.
void make_certificate(const std::filesystem::path& authority_folder, const Strings& hosts,
                      const std::filesystem::path& stem);

}  // namespace roost::cluster
