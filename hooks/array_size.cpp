#include "hooks/array_size.h"

#include <algorithm>

namespace gpuguard::hooks {
namespace {

// Of a CUarray_format, or a hipArray_Format, which has the same numbers. All but the plain formats
// imply their channels.
uint64_t ElementBits(int format, uint64_t channels) {
  struct Formats {
    int first, last, bits;
  };
  constexpr Formats kPlain[] = {{0x01, 0x01, 8},  {0x02, 0x02, 16}, {0x03, 0x03, 32},
                                {0x08, 0x08, 8},  {0x09, 0x09, 16}, {0x0a, 0x0a, 32},
                                {0x10, 0x10, 16}, {0x20, 0x20, 32}};
  constexpr Formats kPacked[] = {
      {0x50, 0x50, 32},  // R10G10B10A2
      {0x91, 0x92, 4},   // BC1
      {0x93, 0x96, 8},   // BC2, BC3
      {0x97, 0x98, 4},   // BC4
      {0x99, 0x9e, 8},   // BC5, BC6H, BC7
      {0x9f, 0xa1, 24},  // P010, P016
      {0xa2, 0xa2, 16},  // NV16
      {0xa3, 0xa4, 32},  // P210, P216
      {0xa5, 0xa5, 16},  // YUY2
      {0xa6, 0xa9, 32},  // Y210, Y216, AYUV, Y410
      {0xb0, 0xb0, 12},  // NV12
      {0xb1, 0xb1, 64},  // Y416
      {0xb2, 0xb2, 24},  // 4:4:4, planar and then semi-planar, each with 8 and 16 bits
      {0xb3, 0xb3, 48}, {0xb4, 0xb4, 24}, {0xb5, 0xb5, 48},
  };
  for (const auto [first, last, bits] : kPlain) {
    if (first <= format && format <= last) return bits * channels;
  }
  for (const auto [first, last, bits] : kPacked) {
    if (first <= format && format <= last) return bits;
  }
  // Normalised integers: 1, 2 and 4 channels of 8 and then 16 bits, unsigned and then signed.
  const int normalised = format - 0xc0;
  if (normalised < 0 || normalised >= 12) return 0;
  return uint64_t{8} << (normalised % 3 + normalised / 3 % 2);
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
  return Elements(shape->extent, shape->flags, levels) *
         ElementBits(shape->format, shape->channels) / 8;
}

}  // namespace gpuguard::hooks
