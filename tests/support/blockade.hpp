// Holds up a device's actor, inside a callback, while requests queue behind it.
#pragma once

#include <future>

#include "roost/client.hpp"

namespace roost::test {

class Blockade {
 public:
  /// `name` is an object on that device.
  Blockade(const Client& db, const std::string& name) {
    thread_ = std::async(std::launch::async, [this, db, name] {
      db.submit(Info{name}, [this](const Reply&) {
        entered_.set_value();
        lifted_.get_future().wait();
      });
    });
    entered_.get_future().wait();
  }
  Blockade(const Blockade&) = delete;
  Blockade& operator=(const Blockade&) = delete;
  ~Blockade() { lifted_.set_value(); }

 private:
  std::promise<void> entered_;
  std::promise<void> lifted_;
  std::future<void> thread_;
};

}  // namespace roost::test
