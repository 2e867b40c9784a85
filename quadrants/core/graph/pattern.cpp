#include "quadrants/core/graph/pattern.h"

#include <algorithm>

namespace qd::graph {
namespace {

using Form = Pattern::Form;

// Parts are kept only as their pattern succeeds, which also undoes those of a choice that fails.
class Matcher {
 public:
  Matcher(const Graph& graph, Obstacle& obstacle) : graph_(graph), obstacle_(obstacle) {}

  bool matches(const Pattern& pattern, NodeId id, size_t depth, Match& found) {
    if (pattern.kind && graph_[id].kind != *pattern.kind) return false;
    if (pattern.test && !pattern.test(graph_, id)) return false;
    Match own;
    if (!parts_match(pattern, id, depth, own)) return false;
    if (!pattern.name.empty()) own.nodes[pattern.name] = id;
    found.nodes.merge(own.nodes);
    found.paths.merge(own.paths);
    return true;
  }

 private:
  bool blocked(const Pattern& pattern, NodeId id, size_t depth) {
    if (!pattern.obstacle.empty() && (obstacle_.reason.empty() || depth > obstacle_.depth))
      obstacle_ = {id, pattern.obstacle, depth};
    return false;
  }

  bool parts_match(const Pattern& pattern, NodeId id, size_t depth, Match& found) {
    if (pattern.form == Form::Through) return path_matches(pattern, id, depth, found);
    if (pattern.form == Form::Either) {
      return std::ranges::any_of(pattern.parts, [&](const Pattern& part) { return matches(part, id, depth, found); }) ||
             blocked(pattern, id, depth);
    }
    // Paths come last, so that a search is not started, and blamed, on the wrong input.
    for (const bool is_path : {false, true}) {
      for (size_t i = 0; i < pattern.parts.size(); ++i) {
        if ((pattern.parts[i].form == Form::Through) != is_path) continue;
        if (!matches(pattern.parts[i], graph_[id].inputs.at(i), depth + 1, found)) return blocked(pattern, id, depth);
        // An obstacle on the way to a match is none.
        if (is_path) obstacle_ = {};
      }
    }
    return true;
  }

  bool path_matches(const Pattern& pattern, NodeId id, size_t depth, Match& found) {
    const auto links = std::span(pattern.parts).first(pattern.parts.size() - 1);
    std::vector<Link> path;
    while (!matches(pattern.parts.back(), id, depth, found)) {
      const auto link =
          std::ranges::find_if(links, [&](const Pattern& each) { return matches(each, id, depth, found); });
      if (link == links.end()) return blocked(pattern, id, depth);
      path.push_back(
          {id, static_cast<size_t>(std::ranges::find(link->parts, Form::Hole, &Pattern::form) - link->parts.begin())});
      id = graph_[id].inputs[path.back().input];
      ++depth;
    }
    found.paths[pattern.name] = std::move(path);
    return true;
  }

  const Graph& graph_;
  Obstacle& obstacle_;
};

}  // namespace

Pattern Pattern::named(std::string text) && {
  name = std::move(text);
  return std::move(*this);
}

Pattern Pattern::or_else(std::string_view text) && {
  obstacle = text;
  return std::move(*this);
}

Pattern any(Pattern::Test test) { return {.test = test}; }

Pattern node(Kind kind, std::vector<Pattern> inputs, Pattern::Test test) {
  return {.kind = kind, .test = test, .parts = std::move(inputs)};
}

Pattern either(std::vector<Pattern> choices) { return {.form = Form::Either, .parts = std::move(choices)}; }

Pattern through(std::vector<Pattern> links, Pattern end) {
  links.push_back(std::move(end));
  return {.form = Form::Through, .parts = std::move(links)};
}

Pattern hole() { return {.form = Form::Hole}; }

std::optional<Match> match(const Graph& graph, const Pattern& pattern, NodeId root, Obstacle& obstacle) {
  Match found;
  return Matcher(graph, obstacle).matches(pattern, root, 0, found) ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace qd::graph
