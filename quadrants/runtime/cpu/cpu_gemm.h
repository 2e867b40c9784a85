#pragma once

#include "quadrants/runtime/cpu/thread_pool.h"
#include "quadrants/runtime/gemm.h"

namespace qd::runtime {

// Each sum adds its terms in an order that does not depend on the number of threads.
void multiply_on_cpu(const Gemm& gemm, ThreadPool& pool, Host& host);

}  // namespace qd::runtime
