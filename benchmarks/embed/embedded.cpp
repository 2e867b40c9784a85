// The C++ side of run.py: `embed_benchmark FOLDER`. It answers each line of its input with a time in seconds.
//
//   ROUTE KERNEL   one launch, from the builder or the module; its output goes to the file ROUTE.KERNEL
//   ROUTE tiny     one launch of a kernel with three small arrays, as the mean of many
//   ROUTE fresh    the same, but each with buffers that no recent launch has had
//   load FILE      loading that module, finding a kernel in it, and launching that for the first time
#include <quadrants/quadrants.h>

#include <chrono>
#include <fstream>
#include <iostream>

namespace {

using namespace quadrants;
using namespace quadrants::lang;
using Vec3 = Vec<float, 3>;

void tiny() {
  const Array a = array_parameter<float>("a");
  const Array b = array_parameter<float>("b");
  const Array c = array_parameter<float>("c");
  parallel_for(a.extent(0), [&](const Expr& i) { c[i] = a[i] + b[i]; });
}

void gravity() {
  const Array x = array_parameter<Vec3>("x");
  const Array out = array_parameter<Vec3>("out");
  parallel_for(x.extent(0), [&](const Expr& i) {
    const Expr own = x[i];
    const Variable pull(vec({0.0, 0.0, 0.0}));
    for_(x.extent(0), [&](const Expr& j) {
      const Expr d = x[j] - own;
      const Expr r = rsqrt(norm_sqr(d) + 0.01);
      pull += d * (r * r * r);
    });
    out[i] = pull;
  });
}

void blur() {
  const Array x = array_parameter<float>("x", 2);
  const Array out = array_parameter<float>("out", 2);
  parallel_for({1, x.extent(0) - 1}, {1, x.extent(1) - 1}, [&](const Expr& i, const Expr& j) {
    out(i, j) = 0.25 * (x(i - 1, j) + x(i + 1, j) + x(i, j - 1) + x(i, j + 1));
  });
}

void escape() {
  const Array x = array_parameter<float>("x", 2);
  const Array out = array_parameter<float>("out", 2);
  parallel_for(x.extent(0), x.extent(1), [&](const Expr& i, const Expr& j) {
    const Variable z(0.0);
    const Expr c = x(i, j);
    for_(40, [&](const Expr&) {
      z = z * z + c;
      if_(z > 2, [] { break_(); });
    });
    out(i, j) = sin(z);
  });
}

double seconds_for(int repeats, const auto& run) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
}

struct Case {
  Kernel built;
  AnyBuffer x;
  AnyBuffer out;
};

Case make_case(const Device& device, const std::string& name, void (*body)(), ValueType element, const Shape& shape) {
  const Case made{Definition(name, body).on(device), {device, element, shape}, {device, element, shape}};
  const size_t bytes = made.x.size() * element.count() * sizeof(float);
  std::ifstream("input." + name, std::ios::binary).read(static_cast<char*>(made.x.data()), bytes);
  return made;
}

double time_case(const Case& on, const Kernel& kernel, const std::string& output) {
  const size_t bytes = on.out.size() * on.out.element().count() * sizeof(float);
  on.out.write_bytes(std::vector<std::byte>(bytes));
  kernel(on.x, on.out);
  double best = 1e9;
  for (int i = 0; i < 20; ++i) best = std::min(best, seconds_for(1, [&] { kernel(on.x, on.out); }));
  std::ofstream(output, std::ios::binary).write(static_cast<const char*>(on.out.data()), bytes);
  return best;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::filesystem::current_path(argv[1]);
  const Device device;
  const Module module = Module::load(device, "cpu.qdm");
  const std::map<std::string, Case> cases{
      {"gravity", make_case(device, "gravity", gravity, type_of<Vec3>, {4096})},
      {"blur", make_case(device, "blur", blur, type_of<float>, {1024, 1024})},
      {"escape", make_case(device, "escape", escape, type_of<float>, {1024, 1024})}};
  std::map<std::string, Kernel> loaded;
  for (const std::string& name : module.kernel_names()) loaded.emplace(name, module.kernel(name));
  const Kernel built_tiny = Definition("tiny", tiny).on(device);
  const Buffer<float> a(device, {16});
  const Buffer<float> b(device, {16});
  const Buffer<float> c(device, {16});
  // Far more than a thread remembers launches of.
  std::vector<Buffer<float>> others;
  others.reserve(1024);
  for (int i = 0; i < 1024; ++i) others.push_back(Buffer<float>::wrap_host(c.data(), {16}));

  for (std::string route, name; std::cin >> route >> name;) {
    if (route == "load") {
      std::cout << seconds_for(1, [&] { Module::load(device, name).kernel("tiny")(a, b, c); });
    } else if (name == "tiny") {
      const Kernel& kernel = route == "builder" ? built_tiny : loaded.at(name);
      std::cout << seconds_for(200'000, [&] { kernel(a, b, c); });
    } else if (name == "fresh") {
      const Kernel& kernel = route == "builder" ? built_tiny : loaded.at("tiny");
      size_t next = 0;
      std::cout << seconds_for(200'000, [&] { kernel(a, b, others[next++ % 1024]); });
    } else {
      const Case& on = cases.at(name);
      std::cout << time_case(on, route == "builder" ? on.built : loaded.at(name), route + "." + name);
    }
    std::cout << '\n' << std::flush;
  }
}
