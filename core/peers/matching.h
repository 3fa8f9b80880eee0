// Lays a peer's profile over our tasks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.h"
#include "peers/peer.h"
#include "tasks/program.h"

namespace tilesmith {

// By a task's key, the share of the peer's time that its kernels spend on the task's nodes, over all calls.
// A runtime names a fused kernel after one of its nodes or values, with words of its own around that. A kernel that
// names none, such as a change of layout, belongs to no task.
std::map<std::string, double> shares_by_task(const std::vector<PeerKernel>& kernels, const Graph& graph,
                                             const Program& program);

}  // namespace tilesmith
