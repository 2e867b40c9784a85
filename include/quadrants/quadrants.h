// Quadrants for C++20. docs/embedding.md is the guide.
//
// Device, Buffer, Module, Kernel and Definition are handles: a copy refers to the same object, and each keeps alive all
// that it needs. Every function may be called from any number of threads at once, on the same objects too. As with any
// C++ object, one handle must not be assigned to while another thread uses it, and memory that one thread writes,
// through a kernel or not, must not be touched by another meanwhile.
#pragma once

#include "quadrants/buffer.h"
#include "quadrants/compiler.h"
#include "quadrants/device.h"
#include "quadrants/errors.h"
#include "quadrants/kernel.h"
#include "quadrants/lang.h"
#include "quadrants/module.h"
#include "quadrants/stream.h"
