#include "model/parameters.h"

#include <algorithm>
#include <cstring>

#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard {
namespace {

std::string_view WithoutQualifiers(std::string_view type) {
  for (const std::string_view qualifier : {" restrict", " __restrict", " volatile", " const"}) {
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
  }
  return type;
}

uint64_t AlignmentOf(std::string_view type) {
  constexpr std::pair<uint64_t, std::string_view> kTypes[] = {
      {2, ",short,unsigned short,__half,_Float16,__nv_bfloat16,c10::Half,c10::BFloat16,"},
      {4, ",int,unsigned int,float,__half2,__nv_bfloat162,char4,uchar4,short2,float3,int3,"},
      {8, ",long,unsigned long,long long,unsigned long long,double,float2,int2,uint2,short4,"},
      {16, ",float4,int4,uint4,double2,long2,longlong2,ulonglong2,"},
  };
  if (type.ends_with('*')) return sizeof(uint64_t);
  for (const auto& [alignment, names] : kTypes) {
    if (Contains(names, Cat(',', type, ','))) return alignment;
  }
  return 1;
}

}  // namespace

std::optional<std::string_view> TypedParameter::In(std::string_view arguments) const {
  if (uint64_t{place.offset} + place.size > arguments.size()) return std::nullopt;
  return arguments.substr(place.offset, place.size);
}

std::vector<std::string> ParameterTypes(std::string_view demangled) {
  if (!demangled.ends_with(')')) return {};
  std::vector<std::string> types;
  int depth = 0;
  for (size_t end = demangled.size() - 1, i = end; i-- > 0;) {
    const std::string_view letter = demangled.substr(i, 1);
    if (depth == 0 && Contains(",(", letter)) {
      const std::string_view type = Trim(demangled.substr(i + 1, end - i - 1));
      // An empty pack of parameters leaves its comma behind.
      if (!type.empty()) types.emplace(types.begin(), type);
      if (letter == "(") return types;
      end = i;
    }
    if (Contains(")>}]", letter)) ++depth;
    if (Contains("(<{[", letter)) --depth;
  }
  return {};
}

bool IsPointerType(std::string_view type) {
  type = WithoutQualifiers(type);
  return type.ends_with('*') || type.ends_with('&');
}

std::vector<TypedParameter> ParametersOf(const std::string& mangled,
                                         const std::vector<log::Parameter>& layout) {
  std::vector<std::string> types = ParameterTypes(Demangle(mangled));
  if (types.size() != layout.size()) types.assign(layout.size(), "");
  std::vector<TypedParameter> parameters;
  for (size_t i = 0; i < layout.size(); ++i) {
    TypedParameter& parameter = parameters.emplace_back(TypedParameter{layout[i], types[i]});
    const std::string_view type = WithoutQualifiers(types[i]);
    const bool by_type = IsPointerType(type);
    parameter.is_pointer =
        (by_type || layout[i].is_pointer != 0) && layout[i].size == sizeof(uint64_t);
    if (by_type) {
      parameter.alignment = AlignmentOf(WithoutQualifiers(type.substr(0, type.size() - 1)));
    }
  }
  return parameters;
}

std::vector<TypedParameter> ParametersOf(log::Ref kernel, log::Ref layout,
                                         const log::HeapView& heap) {
  if (layout < log::kFirstRef) return {};
  return ParametersOf(heap.Text(kernel), log::LayoutFrom(heap.Bytes(layout)));
}

uint64_t WordIn(std::string_view bytes) {
  uint64_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

bool IsCollective(std::string_view name) {
  return ContainsAny(name, {"ncclDevKernel", "ncclKernel", "ncclSym", "rcclDevKernel",
                            "rcclGenericKernel", "mscclKernel"});
}

}  // namespace gpuguard
