// What a driver reads from the PTX text or ELF code object that it is given.
#pragma once

#include <string>
#include <string_view>

#include "machine/hardware.h"

namespace qd::sim {

// Gives the image's bytes, after checking that this device and this version of the driver can run it.
std::string_view accept_image(const void* image, const Hardware& hardware, int driver_version);

// The file in which the compiler saved the LLVM module that it made the image from.
std::string dump_path(std::string_view image);

}  // namespace qd::sim
