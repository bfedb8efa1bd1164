#include "server/tables/identity.h"

#include <random>

namespace sparseops {

TableIdentity::TableIdentity(const std::string& name) {
  static std::atomic<int64_t> tables_made = 0;
  lock_order_ = ++tables_made;
  SetName(name);
  RenewTag();
}

void TableIdentity::RenewTag() {
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 |
                                      std::random_device()());
  tag_ = random() | 1;
}

}  // namespace sparseops
