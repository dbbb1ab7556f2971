// Gets each request to a member of etcd that answers.
#include "cluster/gateway/router.hpp"

namespace roost::cluster::gateway {
namespace {

using namespace std::chrono_literals;

/// For each member. It is enough for etcd to share its syncs among many commits.
constexpr std::size_t most_connections = 32;
constexpr Duration patience = 300ms;
/// After all members have failed, for each time that they have.
constexpr Duration pause_per_round = 50ms;
constexpr std::size_t most_counted_rounds = 8;
constexpr Duration probe_time = 3s;

/// etcd says these before it proposes a request to its log.
bool is_turned_away(const Reply& reply) {
  return reply.says("etcdserver: no leader") || reply.says("etcdserver: too many requests");
}

/// Whether any other member would say the same.
bool is_final(const Reply& reply) {
  return reply.code == Code::ok || reply.code == Code::invalid_argument ||
         reply.code == Code::not_found || reply.code == Code::out_of_range ||
         (reply.code == Code::resource_exhausted && !is_turned_away(reply));
}

}  // namespace

Later<Reply> parse_reply(Loop& loop, std::string text) {
  Later<Reply> parsed;
  if (text.size() <= brief_text_bytes) {
    parsed.set(parse_reply(text));
  } else {
    const auto reply = std::make_shared<Reply>();
    loop.offload([reply, text = std::move(text)] { *reply = parse_reply(text); },
                 [reply, parsed] { parsed.set(std::move(*reply)); });
  }
  return parsed;
}

Router::Router(Loop& loop, HttpsClient& https, Strings urls, std::function<void()> moved)
    : loop_(loop),
      https_(https),
      urls_(std::move(urls)),
      moved_(std::move(moved)),
      busy_(urls_.size()) {
  if (urls_.empty()) invalid("the cluster's folder names no member of etcd");
}

Later<Reply> Router::ask(std::string_view path, std::string body, Manner manner,
                         Deadline deadline) {
  if (is_closed_) {
    Later<Reply> refused;
    refused.fail(Error(ErrorKind::unavailable, "the connection to etcd is closed"));
    return refused;
  }
  const Id id = ++last_id_;
  Question& question = questions_[id];
  question.path = path;
  question.body = std::make_shared<const std::string>(std::move(body));
  question.is_urgent = manner == Manner::urgent;
  if (manner == Manner::once) question.is_sent = std::make_shared<std::atomic<bool>>(false);
  question.deadline =
      loop_.at(deadline, [this, id] { give_up(id, "etcd did not answer in time"); });
  if (question.is_urgent) {
    send(id, favourite_);
  } else {
    waiting_.insert(id);
    admit();
  }
  return question.reply;
}

void Router::admit() {
  while (!waiting_.empty() && busy_[favourite_] < most_connections)
    send(waiting_.extract(waiting_.begin()).value(), favourite_);
}

void Router::send(Id id, std::size_t member) {
  Question& question = questions_.at(id);
  ++busy_[member];
  ++question.tries_made;
  question.last_member = member;
  question.tries[member] = https_.post({.url = urls_[member] + std::string(question.path),
                                        .body = question.body,
                                        .is_sent = question.is_sent,
                                        .done = [this, id, member](HttpsClient::Response response) {
                                          receive(id, member, std::move(response));
                                        }});
  try_another_after(id, patience);
}

void Router::try_another_after(Id id, Duration pause) {
  questions_.at(id).next_try = loop_.at(loop_.now() + pause, [this, id] { try_another(id); });
}

void Router::try_another(Id id) {
  const Question& question = questions_.at(id);
  try_another_after(id, patience);
  // This one has to stay where it is, but later ones need not follow it.
  if (question.is_sent && *question.is_sent) return probe();
  for (std::size_t step = 1; step <= urls_.size(); ++step) {
    const std::size_t member = (question.last_member + step) % urls_.size();
    if (!question.tries.contains(member) &&
        (question.is_urgent || busy_[member] < most_connections))
      return send(id, member);
  }
}

Flow Router::receive(Id id, std::size_t member, HttpsClient::Response response) {
  Reply reply{.code = Code::unknown, .complaint = response.fault};
  if (response.fault.empty()) reply = co_await parse_reply(loop_, std::move(response.body));
  if (questions_.contains(id)) judge(id, member, std::move(reply), response.was_sent);
}

void Router::judge(Id id, std::size_t member, Reply reply, bool was_sent) {
  Question& question = questions_.at(id);
  if (is_final(reply)) {
    if (question.tries_made > 1) favour(member);
    return forget(id).set(std::move(reply));
  }
  question.tries.erase(member);
  --busy_[member];
  // Another of its tries has sent it, and will settle it.
  if (question.is_sent && !was_sent && *question.is_sent) return admit();

  question.last_fault = fmt::format("{}: {}", urls_[member], reply.complaint);
  shun(member);
  if (question.is_sent && was_sent) {
    if (!is_turned_away(reply)) return give_up(id, "etcd may or may not have made a change");
    *question.is_sent = false;
  }
  const bool is_round_over = question.tries_made % urls_.size() == 0;
  const std::size_t rounds = std::min(question.tries_made / urls_.size(), most_counted_rounds);
  try_another_after(id, pause_per_round * (is_round_over ? rounds : 0));
  admit();
}

Later<Reply> Router::forget(Id id) {
  const auto entry = questions_.extract(id);
  for (const auto& tried : entry.mapped().tries) --busy_[tried.first];
  waiting_.erase(id);
  admit();
  return entry.mapped().reply;
}

void Router::give_up(Id id, std::string_view why) {
  const std::string fault = questions_.at(id).last_fault;
  forget(id).fail(Error(ErrorKind::unavailable,
                        fault.empty() ? std::string(why) : fmt::format("{} ({})", why, fault)));
}

void Router::shun(std::size_t member) {
  if (member == favourite_) favour((member + 1) % urls_.size());
}

void Router::favour(std::size_t member) {
  if (std::exchange(favourite_, member) == member) return;
  admit();
  moved_();
}

void Router::probe() {
  if (!is_probing_ && urls_.size() > 1) run_probe();
}

Flow Router::run_probe() {
  is_probing_ = true;
  try {
    co_await ask("/v3/kv/range", key_request("/", false), Manner::urgent, loop_.now() + probe_time);
  } catch (const Error&) {
    // No member is better than the favourite.
  }
  is_probing_ = false;
}

void Router::close() {
  is_closed_ = true;
  waiting_.clear();
  while (!questions_.empty())
    give_up(questions_.begin()->first, "the connection to etcd is closed");
}

}  // namespace roost::cluster::gateway
