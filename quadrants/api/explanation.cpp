#include "quadrants/api/explanation.h"

#include <algorithm>
#include <map>

#include "quadrants/codegen/remarks.h"

namespace qd {
namespace {

using codegen::Remark;
using ir::Op;

class Explainer {
 public:
  Explainer(const ir::Function& function, std::span<const Remark> remarks, bool on_gpu)
      : f_(function), on_gpu_(on_gpu) {
    for (const Remark& remark : remarks) remarks_[remark.node].push_back(remark);
  }

  std::vector<Explanation::Loop> explain() {
    loops_.push_back({.kind = "none"});
    visit(f_.body, {});
    if (loops_.front().findings.empty()) loops_.erase(loops_.begin());
    return std::move(loops_);
  }

 private:
  struct Scope {
    size_t loop = 0;
    int depth = 0;
    bool has_interior = false;
  };

  std::span<const Remark> remarks_on(ir::Value node) const {
    const auto found = remarks_.find(node);
    return found == remarks_.end() ? std::span<const Remark>() : found->second;
  }

  void visit(const ir::Region& region, const Scope& scope) {
    for (const ir::Value node : region.nodes) {
      if (!f_.is_control(node)) {
        add_finding(node, scope);
        continue;
      }
      const Op op = f_[node].op;
      const Scope inside = op == Op::Parallel || op == Op::For || op == Op::Loop ? add_loop(node, scope) : scope;
      for (const ir::Region& inner : f_.control(node).regions) visit(inner, inside);
    }
  }

  Scope add_loop(ir::Value node, const Scope& scope) {
    const bool is_parallel = f_[node].op == Op::Parallel;
    Explanation::Loop loop{.kind = is_parallel       ? "parallel"
                                   : scope.depth > 0 ? "inner"
                                                     : "serial",
                           .where = f_.locations[f_[node].location],
                           .depth = scope.depth};
    Scope inside{loops_.size(), scope.depth + 1, scope.has_interior};
    if (const auto planned = remarks_on(node); !planned.empty()) {
      loop.lanes = planned.front().lanes;
      loop.reason = planned.front().reason;
      inside.has_interior |= planned.front().interior;
    } else if (on_gpu_) {
      loop.reason = is_parallel ? "each iteration has a GPU thread" : "it runs within one GPU thread";
    } else if (loops_[scope.loop].lanes > 1) {
      loop.lanes = loops_[scope.loop].lanes;
      loop.reason = "it runs in each lane of the loop around it";
    } else {
      loop.reason = f_[node].op == Op::Loop ? "its number of rounds is not known beforehand"
                                            : "its rounds are not shown to be independent, or lanes would not pay";
    }
    loops_.push_back(std::move(loop));
    return inside;
  }

  std::string subject_of(ir::Value node) const {
    if (is_access(f_[node].op)) return f_.array_of(node).name;
    const Site& site = f_.sites[f_[node].imm];
    return site.kind == SiteKind::Bounds ? "bounds" : site.kind == SiteKind::Division ? "division" : "assertion";
  }

  void add_finding(ir::Value node, const Scope& scope) {
    const std::span<const Remark> remarks = remarks_on(node);
    if (remarks.empty()) return;
    const auto interior = std::ranges::find_if(remarks, &Remark::interior);
    const Remark& remark = interior == remarks.end() ? remarks.front() : *interior;
    Explanation::Finding finding{.kind = remark.kind == Remark::Kind::Gather    ? "gather"
                                         : remark.kind == Remark::Kind::Scatter ? "scatter"
                                                                                : "check",
                                 .where = f_.locations[f_[node].location],
                                 .subject = subject_of(node),
                                 .reason = std::string(remark.reason),
                                 .only_at_edges = scope.has_interior && !remark.interior};
    std::vector<Explanation::Finding>& findings = loops_[scope.loop].findings;
    const auto [place, is_new] = places_.try_emplace({scope.loop, finding.where.file, finding.where.line, remark.kind,
                                                      finding.subject, remark.reason, finding.only_at_edges},
                                                     findings.size());
    if (is_new) {
      findings.push_back(std::move(finding));
    } else {
      ++findings[place->second].count;
    }
  }

  const ir::Function& f_;
  bool on_gpu_;
  std::map<ir::Value, std::vector<Remark>> remarks_;
  std::vector<Explanation::Loop> loops_;
  std::map<std::tuple<size_t, std::string, int, Remark::Kind, std::string, std::string_view, bool>, size_t> places_;
};

}  // namespace

std::vector<Explanation::Loop> explain_loops(const ir::Function& function, std::span<const Remark> remarks,
                                             bool on_gpu) {
  return Explainer(function, remarks, on_gpu).explain();
}

}  // namespace qd
