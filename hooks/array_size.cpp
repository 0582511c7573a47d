#include "hooks/array_size.h"

#include <algorithm>

namespace gpuguard::hooks {
namespace {

// The plain formats have the same numbers in CUarray_format and hipArray_Format.
uint64_t ChannelBytes(int format) {
  switch (format) {
    case 0x01:
    case 0x08:
      return 1;
    case 0x02:
    case 0x09:
    case 0x10:
      return 2;
    case 0x03:
    case 0x0a:
    case 0x20:
      return 4;
    default:
      return 0;
  }
}

uint64_t Elements(Extent extent, unsigned flags, unsigned levels) {
  if ((flags & (kArraySparse | kArrayDeferred)) != 0) return 0;
  // Every level has all the layers or faces.
  const bool depth_shrinks = (flags & (kArrayLayered | kArrayCubemap)) == 0;
  uint64_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 64U); ++level) {
    const uint64_t width = std::max<uint64_t>(extent.width >> level, 1);
    const uint64_t height = std::max<uint64_t>(extent.height >> level, 1);
    const uint64_t depth = std::max<uint64_t>(extent.depth >> (depth_shrinks ? level : 0), 1);
    elements += width * height * depth;
    if (width == 1 && height == 1 && (depth == 1 || !depth_shrinks)) break;
  }
  return elements;
}

}  // namespace

uint64_t ArrayBytes(const Channels* channels, Extent extent, unsigned flags, unsigned levels) {
  if (channels == nullptr) return 0;
  const int64_t bits = int64_t{channels->x} + channels->y + channels->z + channels->w;
  return Elements(extent, flags, levels) * std::max<int64_t>(bits, 0) / 8;
}

uint64_t ArrayBytes(const ArrayShape* shape) {
  if (shape == nullptr) return 0;
  const Array3DShape flat{{shape->width, shape->height, 0}, shape->format, shape->channels, 0};
  return ArrayBytes(&flat);
}

uint64_t ArrayBytes(const Array3DShape* shape, unsigned levels) {
  if (shape == nullptr) return 0;
  return Elements(shape->extent, shape->flags, levels) * shape->channels *
         ChannelBytes(shape->format);
}

}  // namespace gpuguard::hooks
