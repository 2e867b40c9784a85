#pragma once

#include <alloca.h>

#include <span>

// Not a function, whose frame would take the memory with it.
#define STACK_SPAN(T, count) std::span(static_cast<T*>(alloca((count) * sizeof(T))), (count))  // NOLINT(bugprone-*)
