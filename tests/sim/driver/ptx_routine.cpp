#include "driver/ptx_routine.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "machine/status.h"

namespace qd::sim {
namespace {

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(text, [](char c) { return std::strchr(",()[]", c) != nullptr; }, ' ');
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

}  // namespace

PtxRoutine::PtxRoutine(std::string_view ptx) {
  const size_t entry = ptx.find(".entry");
  const size_t body = ptx.find('{', entry);
  if (body == ptx.npos) throw Error{Status::kInvalidPtx, "the PTX has no entry"};
  const Words head = words_of(std::string(ptx.substr(entry, body - entry)));
  // After the name, each parameter is `.param .u64 name`.
  for (size_t i = 4; i < head.size(); i += 3) parameters_.push_back(head[i]);
  kernels.push_back(
      {.name = head.at(1), .parameter_bytes = static_cast<uint32_t>(8 * parameters_.size()), .max_threads = 1});
  std::istringstream statements(std::string(ptx.substr(body + 1, ptx.rfind('}') - body - 1)));
  for (std::string statement; std::getline(statements, statement, ';');) {
    if (Words words = words_of(statement); !words.empty() && words[0][0] != '.') instructions_.push_back(words);
  }
}

void PtxRoutine::run(std::span<const std::byte> parameters, const Machine& machine) const {
  std::map<std::string, uint64_t> values;
  for (size_t i = 0; i < parameters_.size(); ++i) std::memcpy(&values[parameters_[i]], &parameters[8 * i], 8);
  for (const Words& words : instructions_) {
    const auto operand = [&](size_t i) -> uint64_t {
      if (i < words.size() && std::isdigit(words[i][0])) return std::stoull(words[i]);
      if (i < words.size() && values.contains(words[i])) return values[words[i]];
      throw Error{Status::kLaunchFailed, "an operand of " + words[0] + " has no value"};
    };
    const std::string& op = words[0];
    if (op == "ret") return;
    if (op == "call.uni" && words.at(1) == "cudaGraphSetConditional") {
      machine.set_conditional(operand(2), operand(3));
      continue;
    }
    uint64_t result = 0;
    if (op.starts_with("ld.param.") || op.starts_with("st.param.")) {
      result = operand(2);
    } else if (op == "ld.global.u32") {
      result = machine.load(operand(2));
    } else if (op == "or.b32") {
      result = operand(2) | operand(3);
    } else if (op == "min.u32") {
      result = std::min(operand(2), operand(3));
    } else if (op == "setp.eq.u32") {
      result = operand(2) == operand(3);
    } else if (op == "selp.u32") {
      result = operand(4) != 0 ? operand(2) : operand(3);
    } else {
      throw Error{Status::kLaunchFailed, "the instruction " + op + " is not simulated"};
    }
    values[words[1]] = op.ends_with("32") ? static_cast<uint32_t>(result) : result;
  }
}

}  // namespace qd::sim
