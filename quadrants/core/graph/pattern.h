// A small pattern matcher over graphs. Patterns are plain data, built by the functions below.
#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

struct Pattern {
  using Test = bool (*)(const Graph&, NodeId);
  enum class Form : uint8_t { Node, Either, Through, Hole };

  Form form = Form::Node;
  std::optional<Kind> kind;
  Test test = nullptr;
  std::vector<Pattern> parts;
  std::string name;           // under which a Match has the node, or the path of a Through
  std::string_view obstacle;  // what to tell the user if the parts do not match

  Pattern named(std::string text) &&;
  Pattern or_else(std::string_view text) &&;
};

// Any node that passes `test`.
Pattern any(Pattern::Test test = nullptr);
// A node of this kind whose leading inputs match `inputs`.
Pattern node(Kind kind, std::vector<Pattern> inputs = {}, Pattern::Test test = nullptr);
// The first that matches.
Pattern either(std::vector<Pattern> choices);
// Any number of `links`, and then `end`. Each link is a node with one hole(): the input to go on with.
Pattern through(std::vector<Pattern> links, Pattern end);
Pattern hole();

struct Link {
  NodeId node;
  size_t input;
};

struct Match {
  std::map<std::string, NodeId> nodes;
  std::map<std::string, std::vector<Link>> paths;  // outermost first
};

// The furthest that a failed match got.
struct Obstacle {
  NodeId node = 0;
  std::string_view reason;
  size_t depth = 0;
};

std::optional<Match> match(const Graph& graph, const Pattern& pattern, NodeId root, Obstacle& obstacle);

}  // namespace qd::graph
