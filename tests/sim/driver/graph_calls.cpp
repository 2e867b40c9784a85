#include "driver/driver.h"

namespace qd::sim {
namespace {

Graphs::Handle number(void* handle) { return reinterpret_cast<Graphs::Handle>(handle); }
void* pointer(Graphs::Handle handle) { return reinterpret_cast<void*>(handle); }

}  // namespace

void* Driver::create_graph(int device, unsigned flags) {
  devices_[device].check();
  require(flags == 0);
  return pointer(graphs_.create(device));
}

void Driver::destroy_graph(void* graph) { graphs_.destroy(number(graph)); }

void* Driver::add_kernel_node(int device, void* graph, Dependencies dependencies, const LaunchRequest& request) {
  devices_[device].check();
  require(dependencies.data() || dependencies.empty());
  return pointer(graphs_.add_kernel(number(graph), dependencies,
                                    {request.function, work_of(device, checked(device, request), request.function)}));
}

void Driver::require_conditional_nodes() const {
  constexpr int kFirstVersion = 12030;
  require(settings.conditional_nodes && settings.version >= kFirstVersion, Status::kNotSupported);
}

uint64_t Driver::create_condition(void* graph, unsigned initial, unsigned flags) {
  constexpr unsigned kAssignDefault = 1;
  require_conditional_nodes();
  require(flags == 0 || flags == kAssignDefault);
  return graphs_.create_condition(number(graph), flags == 0 ? std::nullopt : std::optional(initial));
}

std::pair<void*, void**> Driver::add_conditional_node(void* graph, Dependencies dependencies, Graphs::Conditional how) {
  require_conditional_nodes();
  require(dependencies.data() || dependencies.empty());
  const auto [node, bodies] = graphs_.add_conditional(number(graph), dependencies, how);
  return {pointer(node), reinterpret_cast<void**>(bodies)};
}

void* Driver::instantiate_graph(int device, void* graph, uint64_t flags) {
  devices_[device].check();
  require(flags == 0, Status::kInvalidValue, "no flag of instantiation is simulated");
  return pointer(graphs_.instantiate(number(graph)));
}

void Driver::destroy_executable_graph(void* executable) { graphs_.destroy_executable(number(executable)); }

void Driver::update_kernel_node(int device, void* executable, void* node, const LaunchRequest& request) {
  devices_[device].check();
  graphs_.update(number(executable), number(node),
                 {request.function, work_of(device, checked(device, request), request.function)},
                 settings.hardware.vendor == Vendor::kCuda);
}

void Driver::launch_graph(int device, void* executable, void* stream) {
  check_stream(device, stream);
  for (void* each : graphs_.functions_of(number(executable))) function(device, each);
  submit(device, stream, graphs_.launch(device, number(executable), settings.rules.watchdog_seconds));
}

}  // namespace qd::sim
