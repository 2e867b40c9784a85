#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "quadrants/api/cache_options.h"

namespace qd {

// Bytes by key, in a folder that only this user can enter. Another build of the compiler finds none of them.
//
// An entry is a file that appears whole, by renaming, and carries its key and a checksum. Nothing is ever locked, so no
// process can hold up another. Past the size limit, the entries that were used longest ago go. Nothing here throws for
// a fault of the folder: it just holds nothing.
class DiskCache {
 public:
  // The digest of all that an entry depends on.
  class Key {
   public:
    explicit Key(std::string_view description);
    const std::string& digest() const { return digest_; }

   private:
    std::string digest_;
  };

  explicit DiskCache(const CacheOptions& options);
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  ~DiskCache();

  std::optional<std::string> load(const Key& key) const;
  // Returns whether it did.
  bool store(const Key& key, std::string_view bytes);

  // Both count whole disk blocks. The second returns what it freed.
  uint64_t size() const;
  uint64_t clear();

 private:
  bool make_room(uint64_t bytes);
  uint64_t shrink_to(uint64_t bytes);

  CacheOptions options_;
  int folder_ = -1;  // a descriptor, so that what was checked is what is used
};

}  // namespace qd
