// A `Client` inside an interpreter: calls without the GIL, forks, and exit.
#include <cxxabi.h>
#include <nanobind/stl/unique_ptr.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <unordered_set>

#include "core/fail.hpp"
#include "python/binding.hpp"
#include "roost/roost.hpp"

namespace roost::python {
namespace {

// Unlike `nb::gil_scoped_release`, this survives the interpreter's exit.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      // This is a daemon thread, and to unwind it would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class Connection;

// Guarded by the GIL.
struct Process {
  std::uint64_t forks = 0;
  std::unordered_set<Connection*> connections;
} process;

class Connection {
 public:
  explicit Connection(Client client) : client_(std::make_unique<Client>(std::move(client))) {
    process.connections.insert(this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    process.connections.erase(this);
    if (inherited()) {
      // Its destructor would wait for threads that only the parent has.
      [[maybe_unused]] const Client* abandoned = client_.release();
    } else {
      const WithoutGil unlocked;
      client_.reset();
    }
  }

  Reply call(Request request) const {
    if (inherited()) {
      fail(ErrorKind::unavailable,
           "this client belongs to the process that forked this one; open or connect again here");
    }
    return std::visit([&](auto& one) -> Reply { return client_->call(std::move(one)); }, request);
  }

  void close() const {
    if (!inherited()) client_->close();
  }

 private:
  [[nodiscard]] bool inherited() const { return forks_ != process.forks; }

  std::unique_ptr<Client> client_;
  std::uint64_t forks_ = process.forks;
};

template <class Work>
auto without_gil(Work work) {
  const WithoutGil unlocked;
  return work();
}

std::unique_ptr<Connection> open_node(nb::handle data, nb::handle devices,
                                      nb::handle device_memory) {
  const std::string folder = to_text(data, "data");
  const OpenOptions options{to_texts(devices, "each of devices"),
                            to_optional(device_memory, "device_memory", to_unsigned)};
  return std::make_unique<Connection>(without_gil([&] { return roost::open(folder, options); }));
}

std::unique_ptr<Connection> connect_to_node(nb::handle address) {
  const std::string text = to_text(address, "the address");
  return std::make_unique<Connection>(without_gil([&] { return roost::connect(text); }));
}

}  // namespace

void bind_connection(nb::module_& scope) {
  nb::class_<Connection>(scope, "Connection")
      .def("call",
           [](const Connection& self, Prepared& prepared) {
             return to_python(without_gil([&] { return self.call(std::move(prepared.request)); }));
           })
      .def("close", [](const Connection& self) { without_gil([&] { self.close(); }); });
  define(scope, "open", open_node);
  define(scope, "connect", connect_to_node);

  pthread_atfork(nullptr, nullptr, [] { ++process.forks; });
  // Daemon threads keep their clients alive. Those close after the last Python code has run, so
  // that none sees an error, and before the libraries beneath them are torn down.
  Py_AtExit([] {
    for (const Connection* connection : process.connections) connection->close();
  });
}

}  // namespace roost::python
