// Claims keep what no entry lists.
#include "cluster/claims.hpp"

#include "cluster/session.hpp"

namespace roost::cluster {
namespace {

struct EndClaim {
  static constexpr const char* tag = "end claim";
  using Result = Done;
  std::uint64_t claim = 0;
};

}  // namespace

Claim::Claim(Parts& parts)
    : parts_(parts), incarnation_(parts.session.incarnation()), number_(parts.claims.next_++) {
  parts.claims.open_.insert(number_);
}

Claim::~Claim() {
  // A closing member may not know what became of its last transaction. Its lease ends its claims.
  if (parts_.is_closing) return;
  parts_.claims.open_.erase(number_);
  // Where this fails, the next heartbeat ends it.
  attempt([this] {
    for (const auto& [node, revision] : shown_) {
      (void)parts_.peers.call(node, EndClaim{number_}, parts_.after(patience));
    }
  });
}

std::uint64_t Claim::show_to(const std::string& node) {
  shown_.try_emplace(node, parts_.view.reached());
  return number_;
}

bool Claim::is_valid() const {
  return parts_.view.incarnation(parts_.name()) == incarnation_;
}

bool Claim::is_lost_on(const std::string& node) const {
  // Its key is written whenever it joins, and stays when it goes down again.
  const KnownNode* known = parts_.view.known(node);
  const Revision live = parts_.view.incarnation(node);
  return known == nullptr || (live != 0 ? live : known->modified) > shown_.at(node);
}

std::string Claim::make_id() {
  return fmt::format("{:x}-{:x}-{:x}", incarnation_, number_, ids_made_++);
}

Claims::Claims(Parts& parts) : parts_(parts) {
  parts.peers.serve<EndClaim>([this](EndClaim end, const Caller& caller) {
    kept_.extract({caller.incarnation, end.claim});
    return ready(Done{});
  });
  parts.view.on_nodes([this] {
    end_if([&](const Key& key, const Kept& kept) {
      return parts_.view.incarnation(kept.owner) != key.first;
    });
  });
}

void Claims::keep(const Caller& caller, std::uint64_t claim, std::shared_ptr<void> held) {
  const bool is_over =
      parts_.is_closing || (caller.name == parts_.name() && !open_.contains(claim));
  if (is_over || parts_.view.incarnation(caller.name) != caller.incarnation) return;
  Kept& kept = kept_[{caller.incarnation, claim}];
  kept.owner = caller.name;
  kept.held.push_back(std::move(held));
}

void Claims::end_all_but(const Caller& caller, const OpenClaims& claims) {
  end_if([&](const Key& key, const Kept&) {
    return key.first == caller.incarnation && key.second < claims.next &&
           !std::ranges::binary_search(claims.open, key.second);
  });
}

void Claims::end_if(const std::function<bool(const Key&, const Kept&)>& has_ended) {
  // What they hold goes last, as that may end other claims.
  std::vector<Kept> ended;
  for (auto claim = kept_.begin(); claim != kept_.end();) {
    if (has_ended(claim->first, claim->second)) {
      ended.push_back(std::move(kept_.extract(claim++).mapped()));
    } else {
      ++claim;
    }
  }
}

}  // namespace roost::cluster
