#include "base/build_id.h"

#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <span>

#include "base/ints.h"

namespace stretto {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::string id_among_notes(const uint8_t* notes, const Segment& segment) {
  const auto padded = [&](size_t size) { return round_up(static_cast<int64_t>(size), segment.p_align == 8 ? 8 : 4); };
  for (const uint8_t* end = notes + segment.p_memsz; notes + sizeof(Note) <= end;) {
    const auto& note = *reinterpret_cast<const Note*>(notes);
    const uint8_t* content = notes + padded(sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID) return fmt::format("{:02x}", fmt::join(content, content + note.n_descsz, ""));
    notes = content + padded(note.n_descsz);
  }
  return "";
}

/// Reads the id of the object that holds this function, and then ends the loader's walk.
int read_if_own(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t own = reinterpret_cast<uintptr_t>(&read_if_own) - object->dlpi_addr;
  const auto holds_own = [&](const Segment& s) { return s.p_type == PT_LOAD && own - s.p_vaddr < s.p_memsz; };
  if (std::ranges::none_of(segments, holds_own)) return 0;
  std::string& id = *static_cast<std::string*>(result);
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    id = id_among_notes(reinterpret_cast<const uint8_t*>(object->dlpi_addr + segment.p_vaddr), segment);
  }
  return 1;
}

}  // namespace

std::string build_id() {
  std::string id;
  dl_iterate_phdr(read_if_own, &id);
  return id;
}

}  // namespace stretto
