// The sorted string table, LevelDB's file format, in which a checkpoint keeps its index.
#pragma once

#include <map>
#include <string>

#include "base/memory.h"

namespace stretto::tensorflow {

using Table = std::map<std::string, Blob, std::less<>>;

/// Whether the content ends in the format's magic number.
bool is_table(const Blob& content);
/// All the entries. Every block's checksum is verified.
Table parse_table(const Blob& content);

/// The CRC-32C of the bytes, scrambled as both tables and checkpoints store it.
uint32_t masked_checksum(std::span<const std::byte> bytes);

}  // namespace stretto::tensorflow
