#pragma once

#include <span>
#include <vector>

#include "kernels/core/shard.h"
#include "server/rows/key_index.h"
#include "server/rows/mutexes.h"
#include "server/rows/records.h"

namespace sparseops {

class FixedRows;
class KeyedRows;

// The records that one change will write. Those of new keys stay invisible until it is published.
struct RowReservation {
  std::span<const int64_t> keys;  // They are distinct.
  Records records;                // There is one for each key.
  // The index entries of the new keys, and where in the index they will go.
  std::vector<KeyIndex::Entry> added;
  Buffer<size_t> added_positions;
  // The same for existing keys whose time of last change is out of date.
  Buffer<KeyIndex::Entry> renewed;
  Buffer<size_t> renewed_positions;
  // The index values of records that the change writes, but that are then thrown away.
  std::vector<int64_t> discarded;
};

// The keys of a reservation that had no record, in the order of RowReservation::added.
struct NewKeys {
  Buffer<int64_t> keys;
  Buffer<int64_t> positions;  // These are positions in RowReservation::keys.
  Buffer<int64_t> addresses;  // The records there are not initialized.
};

// Holds the records of one table on one device, and finds them by key. Every virtual call handles
// a whole batch of keys.
//
// Its table makes sure that only one thread changes it at a time. Other threads may read it
// meanwhile if they share mutex(). The device outlives it.
class RowStore {
 public:
  virtual ~RowStore() = default;

  RowsMutex& mutex() const { return mutex_; }

  virtual int64_t size() const = 0;
  virtual int64_t bytes() const = 0;

  // Finds the records of the keys, and refuses a key that the store can never hold. Any other key
  // that has no record gets the address 0.
  virtual absl::StatusOr<Records> Find(IndexName name, std::span<const int64_t> keys) const = 0;
  // Shortens the wait of a Find that follows soon.
  virtual void Prefetch(std::span<const int64_t> /*keys*/) const {}

  // Finds or takes a record for each of the reservation's keys, for a change at `time` on the
  // table's clock. Release must follow, even after an error.
  virtual absl::StatusOr<NewKeys> Reserve(RowReservation& reservation, int64_t time) = 0;
  // Makes the new keys visible. The caller holds mutex() exclusively.
  virtual void Publish(RowReservation& /*reservation*/) {}
  // Takes back the reserved records that have not been published.
  virtual void Release(const RowReservation& /*reservation*/) {}

  // Work on a whole table, such as a snapshot, depends on how its records are arranged. Exactly
  // one of these two is not null.
  virtual FixedRows* fixed() { return nullptr; }
  virtual KeyedRows* keyed() { return nullptr; }

 protected:
  RowStore(int64_t record_bytes, Shard shard) : record_bytes_(record_bytes), shard_(shard) {}

  const int64_t record_bytes_;
  const Shard shard_;

 private:
  mutable RowsMutex mutex_;
};

}  // namespace sparseops
