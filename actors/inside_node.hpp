// Marks the threads that a node waits for when it closes, which therefore must not close it.
#pragma once

namespace roost {

class InsideNode {
 public:
  InsideNode() { ++depth(); }
  InsideNode(const InsideNode&) = delete;
  InsideNode& operator=(const InsideNode&) = delete;
  ~InsideNode() { --depth(); }

  static bool is_this_thread() { return depth() > 0; }

 private:
  static int& depth() {
    thread_local int scopes = 0;
    return scopes;
  }
};

}  // namespace roost
