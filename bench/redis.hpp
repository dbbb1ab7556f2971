// A Redis server of the benchmark's own, and connections to it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "bench/measure.hpp"

struct redisContext;

namespace roost::bench {

/// Runs `redis-server` with its socket and files in `folder`, and no TCP port. If `durable`, it
/// syncs each write before it answers.
Child start_redis(const std::string& folder, bool durable);

class Redis {
 public:
  explicit Redis(const std::string& folder);

  void set(std::string_view key, std::string_view value);

  /// The value lies where hiredis put it, so that Redis is charged for no further copy.
  struct Bytes {
    std::shared_ptr<void> reply;
    std::string_view value;
  };
  Bytes get(std::string_view key);

 private:
  Bytes checked(void* reply) const;

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace roost::bench
