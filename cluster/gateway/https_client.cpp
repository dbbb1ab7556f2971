// POST requests over TLS in both directions, on connections that are kept open.
#include "cluster/gateway/https_client.hpp"

#include <curl/curl.h>

#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace roost::cluster {
namespace {

constexpr long connect_seconds = 5;
constexpr long longest_request_seconds = 60;
constexpr long most_kept_connections = 128;

struct Job : std::enable_shared_from_this<Job> {
  Job(Loop& loop, HttpsClient::Request request)
      : loop(loop), is_stream(request.lines), request(std::move(request)) {}

  Loop& loop;
  const bool is_stream;
  /// Its callbacks belong to the loop.
  HttpsClient::Request request;
  std::atomic<bool> is_over = false;
  HttpsClient::Response response;
  char fault[CURL_ERROR_SIZE] = {};
};

/// libcurl would silently send a request again if a kept connection died without an answer.
int before_sending(void* context, char*, char*, int, int) {
  Job& job = *static_cast<Job*>(context);
  if (job.is_over || (job.request.is_sent && job.request.is_sent->exchange(true)))
    return CURL_PREREQFUNC_ABORT;
  job.response.was_sent = true;
  return CURL_PREREQFUNC_OK;
}

std::size_t receive(char* data, std::size_t, std::size_t size, void* context) try {
  Job& job = *static_cast<Job*>(context);
  std::string& body = job.response.body;
  const std::string_view piece(data, size);
  // Zero if no line ends here.
  const std::size_t whole = job.is_stream ? piece.rfind('\n') + 1 : 0;
  if (whole > 0) {
    body += piece.substr(0, whole);
    job.loop.post([job = job.shared_from_this(), lines = std::exchange(body, {})]() mutable {
      if (const auto take = job->request.lines) take(std::move(lines));
    });
  }
  body += piece.substr(whole);
  return size;
} catch (const std::bad_alloc&) {
  return 0;
}

void finish(const std::shared_ptr<Job>& job, CURLcode code) {
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    job->response.fault = "the connection was lost";
  } else if (code != CURLE_OK) {
    job->response.fault = job->fault[0] != 0 ? job->fault : curl_easy_strerror(code);
  }
  job->is_over = true;
  job->loop.post([job] {
    if (const auto done = std::exchange(job->request.done, nullptr)) done(std::move(job->response));
  });
}

}  // namespace

class HttpsClient::Worker {
 public:
  Worker(Loop& loop, JoinFolder join) : loop(loop), join_(std::move(join)) {
    // The second makes a member without a leader refuse requests and end its watches.
    for (const char* header :
         {"Content-Type: application/json", "Grpc-Metadata-hasleader: true", "Expect:"})
      headers_.reset(curl_slist_append(headers_.release(), header));
    if (!multi_ || !headers_) fail(ErrorKind::exhausted, "cannot start libcurl");
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, most_kept_connections);
    thread_ = start_thread("roost-etcd", [this] { run(); });
  }

  void add(std::shared_ptr<Job> job) {
    {
      const std::lock_guard lock(mutex_);
      added_.push_back(std::move(job));
    }
    wake();
  }

  void wake() {
    if (!is_stopping_) curl_multi_wakeup(multi_.get());
  }

  void stop() {
    {
      // The thread takes the lock before it frees what is woken here.
      const std::lock_guard lock(mutex_);
      if (is_stopping_.exchange(true)) return;
      curl_multi_wakeup(multi_.get());
    }
    thread_.join();
  }

  Loop& loop;

 private:
  void run() {
    while (start_added()) {
      std::erase_if(running_, [&](const auto& entry) {
        return entry.second->is_over && (release(entry.first), true);
      });
      int count = 0;
      // Without a request to tell it otherwise, libcurl swaps the host's handler of SIGPIPE.
      if (!running_.empty()) curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
        const auto entry = running_.extract(message->easy_handle);
        curl_easy_getinfo(entry.key(), CURLINFO_RESPONSE_CODE, &entry.mapped()->response.status);
        finish(entry.mapped(), message->data.result);
        release(entry.key());
      }
      curl_multi_poll(multi_.get(), nullptr, 0, 60'000, nullptr);
    }
    for (const auto& entry : running_) release(entry.first);
    running_.clear();
    // Closing a connection writes to it, which only here cannot raise SIGPIPE.
    multi_.reset();
  }

  bool start_added() {
    std::unique_lock lock(mutex_);
    if (is_stopping_) return false;
    const auto added = std::exchange(added_, {});
    lock.unlock();
    for (const auto& job : added) {
      CURL* easy = curl_easy_init();
      if (easy && configure(easy, *job) && curl_multi_add_handle(multi_.get(), easy) == CURLM_OK) {
        running_.emplace(easy, job);
      } else {
        curl_easy_cleanup(easy);
        finish(job, CURLE_FAILED_INIT);
      }
    }
    return true;
  }

  bool configure(CURL* easy, Job& job) const {
    const auto set = [&](CURLoption option, auto value) {
      return curl_easy_setopt(easy, option, value) == CURLE_OK;
    };
    const std::string& body = *job.request.body;
    return set(CURLOPT_URL, job.request.url.c_str()) && set(CURLOPT_PROTOCOLS_STR, "https") &&
           set(CURLOPT_PROXY, "") && set(CURLOPT_NOSIGNAL, 1L) &&
           // Nothing waits for a name server when a request is cancelled.
           set(CURLOPT_QUICK_EXIT, 1L) &&
           // With a connection each, no request waits behind another.
           set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1}) &&
           // Without the second, the system's authorities would be trusted too.
           set(CURLOPT_CAINFO, join_.authority().c_str()) && set(CURLOPT_CAPATH, nullptr) &&
           set(CURLOPT_SSLCERT, join_.certificate().c_str()) &&
           set(CURLOPT_SSLKEY, join_.key().c_str()) &&
           set(CURLOPT_CONNECTTIMEOUT, connect_seconds) &&
           set(CURLOPT_TIMEOUT, job.is_stream ? 0L : longest_request_seconds) &&
           set(CURLOPT_TCP_KEEPALIVE, 1L) && set(CURLOPT_TCP_KEEPIDLE, 2L) &&
           set(CURLOPT_TCP_KEEPINTVL, 1L) && set(CURLOPT_HTTPHEADER, headers_.get()) &&
           set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size())) &&
           set(CURLOPT_POSTFIELDS, body.data()) && set(CURLOPT_ERRORBUFFER, &job.fault[0]) &&
           set(CURLOPT_PREREQFUNCTION, before_sending) && set(CURLOPT_PREREQDATA, &job) &&
           set(CURLOPT_WRITEFUNCTION, receive) && set(CURLOPT_WRITEDATA, &job);
  }

  void release(CURL* easy) {
    curl_multi_remove_handle(multi_.get(), easy);
    curl_easy_cleanup(easy);
  }

  static CURLM* open_multi() {
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : nullptr;
  }

  const JoinFolder join_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{open_multi(), curl_multi_cleanup};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unordered_map<CURL*, std::shared_ptr<Job>> running_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Job>> added_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

HttpsClient::HttpsClient(Loop& loop, const JoinFolder& join)
    : worker_(std::make_shared<Worker>(loop, join)) {}

HttpsClient::~HttpsClient() {
  close();
}

HttpsClient::Transfer HttpsClient::post(Request request) {
  const auto job = std::make_shared<Job>(worker_->loop, std::move(request));
  worker_->add(job);
  return {job.get(), [job, worker = worker_](void*) {
            job->request.lines = nullptr;
            job->request.done = nullptr;
            if (!job->is_over.exchange(true)) worker->wake();
          }};
}

void HttpsClient::close() {
  worker_->stop();
}

}  // namespace roost::cluster
