#pragma once

#include <future>

#include "quadrants/kernel.h"

namespace quadrants {

namespace detail {
class StreamState;
}

// The point after the launches that a stream had been given at some moment.
class QUADRANTS_API Event {
 public:
  // Waits until they are done. Throws if the stream had failed by then.
  void synchronize() const;

 private:
  friend class Stream;
  explicit Event(std::shared_future<void> reached) : reached_(std::move(reached)) {}
  std::shared_future<void> reached_;
};

// A queue of launches that run in order, after all that was launched on the device itself before them, and alongside
// the caller and other streams. It has a thread of its own, and on a GPU a stream of the driver.
class QUADRANTS_API Stream {
 public:
  explicit Stream(const Device& device);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  // Waits. A failure that nothing has thrown goes to the device's log as a warning.
  ~Stream();

  // Checks the arguments, copies the values, and returns. Leave the buffers' contents alone until synchronize().
  template <class... Args>
  void launch(const Kernel& kernel, const Args&... arguments) const {
    enqueue(kernel, std::array<Argument, sizeof...(Args)>{Argument(arguments)...});
  }
  void enqueue(const Kernel& kernel, std::span<const Argument> arguments) const;

  Event record() const;
  // Later launches wait for the event. If its stream had failed by then, this one fails in the same way.
  void wait_for(const Event& event) const;

  // Waits, and throws the first failure since the last call. The launches after that failure have been dropped.
  void synchronize() const;

 private:
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace quadrants
