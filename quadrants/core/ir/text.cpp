#include "quadrants/core/ir/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <sstream>

#include "quadrants/core/error.h"
#include "quadrants/core/ir/builder.h"
#include "quadrants/core/ir/verifier.h"

namespace qd::ir {
namespace {

using Names = std::initializer_list<std::string_view>;
const Names kSpaces{"argument", "frame", "local", "shared"};
const Names kSiteKinds{"print", "assertion", "bounds", "division"};
const Names kCombines{"add", "mul", "min", "max", "and", "or", "xor", "replace"};

template <class Enum>
std::string_view name_in(Names names, Enum value) {
  return std::data(names)[static_cast<size_t>(value)];
}

bool has_reference(Op op) { return names_array(op) || op == Op::Check || op == Op::CheckIndex || op == Op::Print; }

class Printer {
 public:
  explicit Printer(const Function& function) : f_(function), numbers_(function.nodes.size()) {}

  std::string print() {
    out_ << "kernel " << std::quoted(f_.name) << " slots " << f_.argument_slots << " frame " << f_.frame_bytes << '\n';
    for (const Array& array : f_.arrays) declaration(array);
    for (const Site& site : f_.sites) {
      out_ << "site " << name_in(kSiteKinds, site.kind) << ' ' << std::quoted(site.message.format) << " (";
      for (const Type type : site.message.types) out_ << ' ' << name_of(type);
      out_ << " )\n";
    }
    for (const ArrayId result : f_.results) out_ << "returns " << result << '\n';
    for (const Value value : f_.body.nodes) node(value, "");
    return out_.str();
  }

 private:
  void declaration(const Array& array) {
    out_ << "array " << std::quoted(array.name) << ' ' << name_of(array.type) << ' ' << name_in(kSpaces, array.space)
         << " slot " << array.slot << " class " << array.alias_class << " element " << array.element_rank
         << (array.shifted_alias ? " shifted" : "") << (array.is_field ? " field" : "") << (array.small ? "" : " large")
         << (array.aligned ? " aligned" : "");
    if (array.record != 0) out_ << " record " << array.record << ' ' << array.record_offset;
    out_ << " (";
    for (const Axis& axis : array.axes) {
      for (const int64_t size : {axis.extent, axis.stride})
        out_ << ' ' << (size == kDynamic ? "?" : std::to_string(size));
    }
    out_ << " )\n";
  }

  void definitions(std::span<const Value> values, std::string_view terminator) {
    for (const Value value : values) {
      numbers_[value] = next_number_++;
      out_ << '%' << numbers_[value] << ':' << name_of(f_.type_of(value)) << ' ';
    }
    if (!values.empty()) out_ << terminator;
  }

  std::string use(Value value) const {
    const Node& node = f_[value];
    const Number number{node.type, node.imm};
    const std::string_view type = name_of(node.type);
    switch (node.op) {
      case Op::Undef:
        return fmt::format("{}:undef", type);
      case Op::Arg:
        return fmt::format("{}:${}", type, node.imm);
      case Op::Extent:
        return fmt::format("{}:#{}", type, node.imm);
      case Op::Const:
        if (is_float(node.type)) return fmt::format("{}:{}", type, number.as_real());
        return fmt::format("{}:{}", type, number.as_int());
      default:
        return fmt::format("%{}", numbers_[value]);
    }
  }

  void node(Value value, const std::string& indent) {
    const Node& node = f_[value];
    out_ << indent;
    if (f_.is_control(value)) definitions(f_.control(value).results, "= ");
    if (node.type != Type::Void) definitions(std::array{value}, "= ");
    out_ << info(node.op).name;
    if (is_combining(node.op)) out_ << ' ' << name_in(kCombines, node.combine);
    if (has_reference(node.op)) out_ << " @" << node.imm;
    for (const Value operand : f_.operands(value)) out_ << ' ' << use(operand);
    if (f_.is_control(value)) {
      for (const Region& inner : f_.control(value).regions) region(inner, indent);
    }
    out_ << '\n';
  }

  void region(const Region& region, const std::string& indent) {
    out_ << (region.params.empty() ? " {" : " { ");
    definitions(region.params, "|");
    out_ << '\n';
    for (const Value value : region.nodes) node(value, indent + "  ");
    if (!region.yields.empty()) {
      out_ << indent << "  yield";
      for (const Value yield : region.yields) out_ << ' ' << use(yield);
      out_ << '\n';
    }
    out_ << indent << '}';
  }

  const Function& f_;
  std::vector<uint32_t> numbers_;
  uint32_t next_number_ = 0;
  std::ostringstream out_;
};

class Parser {
 public:
  explicit Parser(std::string_view text) {
    std::istringstream in{std::string(text)};
    for (std::string word; in >> std::quoted(word);) words_.push_back(word);
  }

  Function parse() {
    Function& f = b_.function();
    expect("kernel");
    f.name = take();
    f.argument_slots = labelled("slots");
    f.frame_bytes = labelled("frame");
    while (accept("array")) f.arrays.push_back(array());
    while (accept("site")) f.sites.push_back(site());
    while (accept("returns")) f.results.push_back(number<ArrayId>(take()));
    while (at_ < words_.size()) node();
    return b_.finish();
  }

 private:
  struct Definitions {
    std::vector<std::string_view> names;
    std::vector<Type> types;
  };

  void require(bool holds, std::string_view wanted) const {
    if (holds) return;
    throw CompileError(CompileError::Kind::Syntax, fmt::format("IR text, near word {}: expected {}", at_, wanted));
  }
  std::string_view peek(size_t ahead = 0) const {
    return at_ + ahead < words_.size() ? std::string_view(words_[at_ + ahead]) : std::string_view();
  }
  std::string_view take() {
    require(at_ < words_.size(), "more text");
    return words_[at_++];
  }
  bool accept(std::string_view word) {
    const bool found = peek() == word;
    at_ += found;
    return found;
  }
  void expect(std::string_view word) { require(accept(word), word); }

  template <class T>
  T number(std::string_view word) const {
    T value{};
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    require(error == std::errc() && end == word.end(), "a number");
    return value;
  }
  uint32_t labelled(std::string_view label) {
    expect(label);
    return number<uint32_t>(take());
  }
  template <class Enum>
  Enum named(Names names) {
    const auto* found = std::ranges::find(names, take());
    require(found != names.end(), fmt::format("one of {}", fmt::join(names, ", ")));
    return static_cast<Enum>(found - names.begin());
  }
  Type type(std::string_view word) const {
    const Type found = type_named(word).value_or(Type::Void);
    require(found != Type::Void, "a type");
    return found;
  }

  Array array() {
    Array array{.name = std::string(take()), .type = type(take()), .space = named<Space>(kSpaces)};
    array.slot = labelled("slot");
    array.alias_class = labelled("class");
    array.element_rank = labelled("element");
    array.shifted_alias = accept("shifted");
    array.is_field = accept("field");
    array.small = !accept("large");
    array.aligned = accept("aligned");
    if (accept("record")) {
      array.record = number<uint32_t>(take());
      array.record_offset = number<int64_t>(take());
    }
    const auto size = [&] { return accept("?") ? kDynamic : number<int64_t>(take()); };
    for (expect("("); !accept(")");) array.axes.push_back({size(), size()});
    return array;
  }

  Site site() {
    Site site{.kind = named<SiteKind>(kSiteKinds), .message = {.format = std::string(take())}};
    for (expect("("); !accept(")");) site.message.types.push_back(type(take()));
    return site;
  }

  static bool is_definition(std::string_view word) { return word.starts_with('%') && word.find(':') != word.npos; }
  static bool is_use(std::string_view word) { return word.starts_with('%') != (word.find(':') != word.npos); }

  // Takes the definitions that come next, if `terminator` ends them.
  Definitions definitions(std::string_view terminator) {
    size_t count = 0;
    while (is_definition(peek(count))) ++count;
    Definitions found;
    if (peek(count) != terminator) return found;
    while (!accept(terminator)) {
      const std::string_view word = take();
      found.names.push_back(word.substr(0, word.find(':')));
      found.types.push_back(type(word.substr(word.find(':') + 1)));
    }
    return found;
  }

  void bind(const Definitions& defined, std::span<const Value> values) {
    require(defined.names.size() == values.size(), "one name for each value");
    for (size_t i = 0; i < values.size(); ++i) values_[defined.names[i]] = values[i];
  }

  Value use(std::string_view word) {
    if (word.starts_with('%')) {
      require(values_.contains(word), "a defined value");
      return values_[word];
    }
    const Type of = type(word.substr(0, word.find(':')));
    const std::string_view rest = word.substr(word.find(':') + 1);
    if (rest == "undef") return b_.undef(of);
    if (rest.starts_with('$') || rest.starts_with('#')) {
      return b_.leaf(rest[0] == '$' ? Op::Arg : Op::Extent, of, number<uint32_t>(rest.substr(1)));
    }
    return b_.constant(is_float(of) ? Number::real(of, number<double>(rest)) : Number::of(of, number<int64_t>(rest)));
  }

  Values uses() {
    Values found;
    while (is_use(peek())) found.push_back(use(take()));
    return found;
  }

  Region region() {
    expect("{");
    const Definitions params = definitions("|");
    bind(params, b_.open_region(params.types));
    while (peek() != "}" && peek() != "yield") node();
    Region parsed = b_.close_region(accept("yield") ? uses() : Values{});
    expect("}");
    return parsed;
  }

  void node() {
    const Definitions defined = definitions("=");
    const Op op = op_named(take()).value_or(Op::Undef);
    const OpInfo& row = info(op);
    require(row.effect != Effect::Leaf && row.effect != Effect::Projection, "an op");
    const Combine combine = is_combining(op) ? named<Combine>(kCombines) : Combine::Add;
    require(has_reference(op) == peek().starts_with('@'), "a reference exactly where the op takes one");
    const uint32_t reference = has_reference(op) ? number<uint32_t>(take().substr(1)) : 0;
    const Values operands = uses();
    require(row.arity == kVariadic ? op != Op::Check || !operands.empty() : std::ssize(operands) == row.arity,
            "another number of operands");
    if (row.effect == Effect::Control) {
      std::vector<Region> regions{region()};
      if (op == Op::If) regions.push_back(region());
      require(!is_loop(op) || !regions[0].yields.empty(), "a loop condition");
      bind(defined, b_.make_control(op, operands, std::move(regions)));
      return;
    }
    // The builder would fold a mistyped node out of the verifier's sight.
    if (row.effect == Effect::Pure) {
      require(!defined.types.empty(), "a result");
      require(is_well_typed(b_.function(), op, defined.types[0], operands),
              fmt::format("other types for {}", row.name));
    }
    const Value value =
        b_.emit(op, defined.types.empty() ? Type::Void : defined.types[0], operands, reference, combine);
    if (!defined.names.empty()) bind(defined, std::array{value});
  }

  std::vector<std::string> words_;
  size_t at_ = 0;
  Builder b_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace

std::string to_text(const Function& function) { return Printer(function).print(); }

Function parse(std::string_view text) {
  Function function = Parser(text).parse();
  try {
    verify(function);
  } catch (const InternalError& error) {
    throw CompileError(CompileError::Kind::Syntax, fmt::format("IR text is invalid ({})", error.what()));
  }
  return function;
}

}  // namespace qd::ir
