// Walks an HDF5 file, and writes its arrays and texts as the records of protocol.h.
#pragma once

#include <cstddef>
#include <span>

namespace stretto::hdf5 {

/// Writes to the standard output, and ends with a failure or with the end record.
void write_listing(std::span<std::byte> file);

}  // namespace stretto::hdf5
