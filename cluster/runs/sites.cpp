// Chooses, for a run whose objects lie apart, the one copy of each piece that it reads.
#include "cluster/runs/sites.hpp"

namespace roost::cluster {

Sites choose_sites(const Parts& parts, const Route& route) {
  Sites sites;
  std::set<std::string> used{route.home};
  std::vector<std::pair<Site*, Strings>> open;
  for (const auto& [name, entry] : route.bound) {
    const bool is_whole = entry->pieces.size() == 1;
    for (std::size_t shard = 0; shard < entry->pieces.size(); ++shard) {
      const std::string local = entry->local_name(shard);
      Site& site = sites[is_whole ? name : local] = {{entry, shard}, local};
      Strings nodes = route.holders(parts, site.piece);
      if (is_whole && nodes.size() > 1) {
        open.emplace_back(&site, std::move(nodes));
      } else {
        used.insert(site.node = *std::ranges::find_first_of(site.piece->copies, nodes));
      }
    }
  }
  while (!open.empty()) {
    std::map<std::string, std::uint64_t> bytes;
    for (const auto& [site, nodes] : open) {
      for (const std::string& node : nodes) bytes[node] += site->piece->bytes + 1;
    }
    const std::string best =
        std::ranges::max_element(bytes, {}, [&](const auto& held) {
          return std::tuple(used.contains(held.first), held.second, held.first == parts.name());
        })->first;
    for (const auto& [site, nodes] : open) {
      if (has(nodes, best)) site->node = best;
    }
    std::erase_if(open, [](const auto& choice) { return !choice.first->node.empty(); });
  }
  return sites;
}

}  // namespace roost::cluster
