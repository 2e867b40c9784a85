// How an artifact is stored, in the disk cache and in modules.
//
// Users keep modules, so a new member goes at the end of its list here, with a default that means what its absence
// did. The structured bindings stop the build when a struct gains a member that is not listed.
#pragma once

#include "quadrants/core/artifact/archive.h"
#include "quadrants/core/artifact/artifact.h"

namespace qd {

constexpr SiteKind last_of(SiteKind /*any*/) { return SiteKind::Division; }
constexpr LaunchNode::Kind last_of(LaunchNode::Kind /*any*/) { return LaunchNode::Kind::Fork; }

void members(auto& archive, Signature::Scalar& scalar) {
  auto& [slot, type] = scalar;
  archive(slot, type);
}

void members(auto& archive, Signature::Array& array) {
  auto& [name, type, slot, rank, element_rank, fixed, is_field, accessed, written] = array;
  archive(name, type, slot, rank, element_rank, fixed, is_field, accessed, written);
}

void members(auto& archive, Signature& signature) {
  auto& [slots, scalars, arrays, results] = signature;
  archive(slots, scalars, arrays, results);
}

void members(auto& archive, Layout& layout) {
  auto& [alias_of, short_row, unit_stride, small, aligned, shifted] = layout;
  archive(alias_of, short_row, unit_stride, small, aligned, shifted);
}

void members(auto& archive, Location& location) {
  auto& [file, line, function, text, caller] = location;
  archive(file, line, function, text, caller);
}

void members(auto& archive, Message& message) {
  auto& [format, types, origin] = message;
  archive(format, types, origin);
}

void members(auto& archive, Site& site) {
  auto& [kind, message, location] = site;
  archive(kind, message, location);
}

void members(auto& archive, Formula::Step& step) {
  auto& [op, type, first, second, imm] = step;
  archive(op, type, first, second, imm);
}

void members(auto& archive, Formula& formula) {
  auto& [steps] = formula;
  archive(steps);
}

void members(auto& archive, Image::Import& import) {
  auto& [name, offset] = import;
  archive(name, offset);
}

void members(auto& archive, Image& image) {
  auto& [bytes, imports] = image;
  archive(bytes, imports);
}

void members(auto& archive, GpuTask& task) {
  auto& [name, slots, block_size, shared_bytes, iterations, max_blocks, max_waves] = task;
  archive(name, slots, block_size, shared_bytes, iterations, max_blocks, max_waves);
}

void members(auto& archive, LaunchFlag& flag) {
  auto& [slot, offset] = flag;
  archive(slot, offset);
}

void members(auto& archive, LaunchNode& node) {
  auto& [kind, entry, children, flag] = node;
  archive(kind, entry, children, flag);
}

void members(auto& archive, Artifact::Result& result) {
  auto& [type, frame_offset] = result;
  archive(type, frame_offset);
}

// Each throws a FormatError unless the runtime can follow every index and offset. None can vouch for the code.
void validate(const Signature& signature);
void validate(std::span<const Layout> layouts, const Signature& signature);
void validate(const Artifact& artifact);

// The bytes have no header. To store them, put them in an Envelope, alone or among other data.
std::string to_bytes(const Artifact& artifact);
// Validates what it reads.
Artifact artifact_from_bytes(std::string_view bytes);

}  // namespace qd
