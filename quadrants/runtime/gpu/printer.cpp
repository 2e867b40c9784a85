#include "quadrants/runtime/gpu/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/artifact/gpu_abi.h"

namespace qd::runtime {

Printer::Printer(const Driver& driver, const Artifact& artifact) : driver_(driver), artifact_(artifact) {
  for (const Site& site : artifact_.sites) {
    if (site.kind == SiteKind::Print) longest_ = std::max(longest_, 1 + site.message.types.size());
  }
}

Buffer Printer::start(MemoryPool& pool, void* stream) const {
  Buffer buffer = pool.take((1 + abi::kPrintedWords + longest_) * 8);
  driver_.call(&Driver::set_bytes, buffer.get(), 0, 8, stream);
  return buffer;
}

Printer::Output Printer::collect(const std::byte* buffer) const {
  uint64_t count = 0;
  driver_.call(&Driver::download, &count, buffer, 8);
  Output output{std::vector<uint64_t>(std::min(count, abi::kPrintedWords + longest_)), count > abi::kPrintedWords};
  if (count != 0) driver_.call(&Driver::download, output.words.data(), buffer + 8, output.words.size() * 8);
  return output;
}

void Printer::deliver(const Output& output, Host& host) const {
  std::string text;
  const Site* site = nullptr;
  for (size_t at = 0; at < std::min<size_t>(output.words.size(), abi::kPrintedWords);) {
    site = &artifact_.sites.at(output.words[at++]);
    text += site->message.render(std::span(output.words).subspan(at));
    at += site->message.types.size();
  }
  host.print(text);
  if (!output.overflowed) return;
  host.warn(
      fmt::format("the rest of this launch's output is lost: a GPU keeps {} prints and values", abi::kPrintedWords),
      artifact_.locations[site->location]);
}

}  // namespace qd::runtime
