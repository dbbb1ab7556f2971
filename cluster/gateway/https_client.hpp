// POST requests over TLS in both directions, on connections that are kept open.
#pragma once

#include <atomic>

#include "cluster/join_folder.hpp"
#include "cluster/loop.hpp"

namespace roost::cluster {

/// It has a thread of its own, but is used, and calls back, only on the loop.
class HttpsClient {
 public:
  struct Response {
    /// Why there is no response. Empty if there is one.
    std::string fault;
    bool was_sent = false;
    long status = 0;
    std::string body;
  };

  struct Request {
    std::string url;
    std::shared_ptr<const std::string> body;
    /// Of the requests that share this, only the one that sets it is sent, and only once.
    std::shared_ptr<std::atomic<bool>> is_sent;
    /// For a response without end: takes whole lines as they come.
    std::function<void(std::string)> lines;
    std::function<void(Response)> done;
  };

  /// Cancels with its scope, which may end inside a callback.
  using Transfer = std::shared_ptr<void>;

  HttpsClient(Loop& loop, const JoinFolder& join);
  HttpsClient(const HttpsClient&) = delete;
  HttpsClient& operator=(const HttpsClient&) = delete;
  ~HttpsClient();

  /// Never calls back at once.
  [[nodiscard]] Transfer post(Request request);
  /// Nothing may be posted after it.
  void close();

 private:
  class Worker;
  std::shared_ptr<Worker> worker_;
};

}  // namespace roost::cluster
