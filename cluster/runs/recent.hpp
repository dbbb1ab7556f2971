// A cache that drops what was used least recently.
#pragma once

#include <list>
#include <map>

namespace roost::cluster {

template <class Key, class T>
class Recent {
 public:
  explicit Recent(std::size_t most_weight) : most_weight_(most_weight) {}

  /// It lasts until the next `put`.
  T* find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    items_.splice(items_.begin(), items_, found->second);
    return &found->second->value;
  }

  /// Leaves a value that is there already. The latest stays, whatever it weighs.
  T& put(const Key& key, T value, std::size_t weight = 1) {
    if (T* known = find(key)) return *known;
    for (weight_ += weight; weight_ > most_weight_ && !items_.empty(); items_.pop_back()) {
      weight_ -= items_.back().weight;
      index_.erase(items_.back().key);
    }
    items_.push_front({key, std::move(value), weight});
    index_[key] = items_.begin();
    return items_.front().value;
  }

 private:
  struct Item {
    Key key;
    T value;
    std::size_t weight;
  };

  std::size_t most_weight_;
  std::size_t weight_ = 0;
  std::list<Item> items_;
  std::map<Key, typename std::list<Item>::iterator> index_;
};

}  // namespace roost::cluster
