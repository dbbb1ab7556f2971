// A Redis server of the benchmark's own, and connections to it.
#include "bench/redis.hpp"

#include <fmt/format.h>
#include <hiredis.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace roost::bench {
namespace {

constexpr timeval patience{.tv_sec = 30};

std::string socket_in(const std::string& folder) {
  return folder + "/redis.sock";
}

}  // namespace

Child start_redis(const std::string& folder, bool durable) {
  const std::string socket = socket_in(folder);
  // Snapshots and rewrites of the log are off, since they would only slow Redis down.
  return {socket, [&] {
            execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", socket.c_str(),
                   "--unixsocketperm", "600", "--dir", folder.c_str(), "--logfile", "redis.log",
                   "--save", "", "--appendonly", durable ? "yes" : "no", "--appendfsync", "always",
                   "--auto-aof-rewrite-percentage", "0", nullptr);
            require(false, "cannot run redis-server");
          }};
}

Redis::Redis(const std::string& folder)
    : context_(redisConnectUnixWithTimeout(socket_in(folder).c_str(), patience), redisFree) {
  require(context_ && context_->err == 0 && redisSetTimeout(context_.get(), patience) == REDIS_OK,
          "cannot reach Redis");
  context_->reader->maxbuf = 0;  // Keep the buffer of a large reply for the next.
}

// hiredis would copy the value twice and move what is left of it after each partial write, so the
// command goes out from where it lies.
void Redis::set(std::string_view key, std::string_view value) {
  const std::string head =
      fmt::format("*3\r\n$3\r\nSET\r\n${}\r\n{}\r\n${}\r\n", key.size(), key, value.size());
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts{part(head), part(value), part("\r\n")};
  require(writev(context_->fd, parts.data(), parts.size()) ==
              static_cast<ssize_t>(head.size() + value.size() + 2),
          "cannot write to Redis");
  void* reply = nullptr;
  redisGetReply(context_.get(), &reply);
  require(checked(reply).value == "OK", "Redis refused a write");
}

Redis::Bytes Redis::get(std::string_view key) {
  return checked(redisCommand(context_.get(), "GET %b", key.data(), key.size()));
}

Redis::Bytes Redis::checked(void* reply) const {
  require(reply != nullptr, context_->errstr);
  const auto* fields = static_cast<redisReply*>(reply);
  Bytes bytes{{reply, freeReplyObject}, {fields->str, fields->len}};
  require(fields->type != REDIS_REPLY_ERROR, fields->str);
  return bytes;
}

}  // namespace roost::bench
