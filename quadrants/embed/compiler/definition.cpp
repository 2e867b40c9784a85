#include "quadrants/api/exporter.h"
#include "quadrants/api/kernel.h"
#include "quadrants/compiler.h"
#include "quadrants/embed/compiler/trace.h"
#include "quadrants/errors.h"

namespace quadrants {

struct detail::DefinitionState {
  qd::ir::Function traced;
  qd::aot::Kernel interface;
  std::vector<qd::aot::Input> inputs;
  bool fast_math;
};

namespace {

using detail::internal;

// With no example to go by: arrays that a device has allocated.
qd::aot::Layouts usual_layouts(const qd::aot::Kernel& kernel, bool on_gpu) {
  qd::aot::Layouts layouts;
  for (const qd::aot::Parameter& parameter : kernel.parameters) {
    if (parameter.is_array) layouts.push_back({.alias_of = static_cast<uint16_t>(layouts.size()), .aligned = on_gpu});
  }
  return layouts;
}

std::string module_of(const std::vector<Definition>& kernels, const std::vector<std::string>& names,
                      const LogSink& log) {
  return detail::in_public([&] {
    const std::vector<std::string> targets = qd::expand_targets(names);
    detail::SinkHost host(log);
    qd::Exporter exporter(QD_VERSION);
    for (const Definition& definition : kernels) {
      const detail::DefinitionState& state = *detail::Access::state(definition);
      qd::aot::Kernel kernel = state.interface;
      qd::CompileOptions options = detail::default_compile_options();
      options.fast_math = state.fast_math;
      for (const std::string& target : targets) {
        options.target = target;
        const std::array examples{usual_layouts(kernel, qd::gpu_target_named(target) != nullptr)};
        kernel.builds.push_back(exporter.compile(state.traced, options, state.inputs, examples, host));
      }
      exporter.add_kernel(std::move(kernel));
    }
    return exporter.finish();
  });
}

}  // namespace

Definition::Definition(const std::string& name, const std::function<void()>& body, const KernelOptions& options) {
  if ((options.default_float != Type::F32 && options.default_float != Type::F64) ||
      (options.default_integer != Type::I32 && options.default_integer != Type::I64)) {
    throw ArgumentError("the default float is F32 or F64, and the default integer I32 or I64");
  }
  detail::Trace trace(name, {internal(options.default_float), internal(options.default_integer), options.check_bounds});
  body();
  // One result is not a tuple.
  qd::aot::Result& result = trace.interface.result;
  if (result.parts.size() == 1) result = qd::aot::Result(result.parts.front());
  state_ = std::make_shared<detail::DefinitionState>(
      detail::DefinitionState{detail::in_public([&] { return trace.c.b.finish(); }), std::move(trace.interface),
                              std::move(trace.inputs), options.fast_math});
}

Kernel Definition::on(const Device& device) const {
  return detail::in_public([&] {
    return detail::make_kernel(
        device, state_->interface, state_->inputs, {}, [state = state_](std::shared_ptr<qd::Runtime> runtime) {
          return std::make_shared<qd::Kernel>(std::move(runtime), state->traced, state->fast_math);
        });
  });
}

std::vector<std::byte> compile_module(const std::vector<Definition>& kernels, const std::vector<std::string>& targets,
                                      const LogSink& log) {
  const std::string module = module_of(kernels, targets, log);
  const auto bytes = std::as_bytes(std::span(module));
  return {bytes.begin(), bytes.end()};
}

void save_module(const std::filesystem::path& path, const std::vector<Definition>& kernels,
                 const std::vector<std::string>& targets, const LogSink& log) {
  const std::string module = module_of(kernels, targets, log);
  try {
    qd::aot::write_module_file(path, module);
  } catch (const std::system_error& error) {
    throw ModuleError(error.what());
  }
}

}  // namespace quadrants
