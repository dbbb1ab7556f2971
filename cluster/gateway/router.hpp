// Gets each request to a member of etcd that answers.
#pragma once

#include <map>
#include <set>

#include "cluster/gateway/https_client.hpp"
#include "cluster/gateway/messages.hpp"

namespace roost::cluster::gateway {

/// Requests go to one favourite member. One that fails there, or has no answer soon, goes to the
/// next member as well, and the first to answer becomes the favourite. So a member that is merely
/// slow loses no work, and one that hangs costs a fraction of a second.
class Router {
 public:
  enum class Manner : std::uint8_t {
    repeatable,
    /// Repeatable, and never waits for a free connection.
    urgent,
    /// Sent again only if it certainly had no effect.
    once,
  };

  /// `moved` is called when the favourite has changed.
  Router(Loop& loop, HttpsClient& https, Strings urls, std::function<void()> moved);

  /// The reply may be a refusal that no other member would lift. Throws `unavailable`.
  Later<Reply> ask(std::string_view path, std::string body, Manner manner, Deadline deadline);
  /// Finds out soon whether the favourite still answers.
  void probe();
  /// Moves on from that member, if it is the favourite.
  void shun(std::size_t member);
  void close();

  [[nodiscard]] std::size_t favourite() const { return favourite_; }
  [[nodiscard]] const Strings& urls() const { return urls_; }

 private:
  using Id = std::uint64_t;

  struct Question {
    std::string_view path;
    std::shared_ptr<const std::string> body;
    bool is_urgent = false;
    /// Only for `Manner::once`.
    std::shared_ptr<std::atomic<bool>> is_sent;
    Later<Reply> reply;
    Loop::Alarm deadline;
    Loop::Alarm next_try;
    /// By member.
    std::map<std::size_t, HttpsClient::Transfer> tries;
    std::size_t last_member = 0;
    std::size_t tries_made = 0;
    std::string last_fault;
  };

  void admit();
  void send(Id id, std::size_t member);
  void try_another(Id id);
  void try_another_after(Id id, Duration pause);
  Flow receive(Id id, std::size_t member, HttpsClient::Response response);
  void judge(Id id, std::size_t member, Reply reply, bool was_sent);
  Later<Reply> forget(Id id);
  void give_up(Id id, std::string_view why);
  void favour(std::size_t member);
  Flow run_probe();

  Loop& loop_;
  HttpsClient& https_;
  const Strings urls_;
  const std::function<void()> moved_;
  std::size_t favourite_ = 0;
  /// The tries under way at each member.
  std::vector<std::size_t> busy_;
  std::map<Id, Question> questions_;
  std::set<Id> waiting_;
  Id last_id_ = 0;
  bool is_probing_ = false;
  bool is_closed_ = false;
};

/// `parse_reply`, off the loop if the text is long.
Later<Reply> parse_reply(Loop& loop, std::string text);

}  // namespace roost::cluster::gateway
