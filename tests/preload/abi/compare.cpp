#include "tests/preload/abi/compare.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace gpuguard::test {
namespace {

using Problems = std::vector<std::string>;
using Spellings = std::map<std::string, std::string>;

bool IsOneOf(const std::string& name, const std::string& alternatives) {
  return fnmatch(("@(" + alternatives + ")").c_str(), name.c_str(), FNM_EXTMATCH) == 0;
}

// The vendors' handles that a parameter of ours may stand for, by the struct that they point to.
const Spellings kHandles = {
    {"stream", "CUstream_st|ihipStream_t"},
    {"event", "CUevent_st|ihipEvent_t"},
    {"context", "CUctx_st"},
    {"green", "CUgreenCtx_st|cudaExecutionContext_st"},
    {"exec", "CUgraphExec_st|hipGraphExec"},
    {"graph", "CUgraph_st|ihipGraph"},
    {"child", "CUgraph_st|ihipGraph"},
    {"node", "CUgraphNode_st|hipGraphNode"},
};

// What the vendors call the other parameters that we name.
const Spellings kNames = {
    {"start_event", "startEvent"},
    {"stop_event", "stopEvent"},
    {"arguments", "args|kernelParams|params"},
    {"attribute", "attrib"},
    {"blamed", "hErrorNode_out"},
    {"extra", "extra"},
    {"function", "fn|callback"},
    {"data", "userData"},
    {"peer", "peerDevice|peerDeviceId|peerContext"},
    {"result", "resultInfo"},
    {"at", "ptr|addr|devPtr"},
    {"block", "blockDim|blockDimX|dimBlocks|dptr|devPtr|dev_ptr|hostPtr|p|ptr|*[aA]rray"},
    {"bx", "blockDimX|localWorkSizeX"},
    {"by", "blockDimY|localWorkSizeY"},
    {"bz", "blockDimZ|localWorkSizeZ"},
    {"bytes", "size|sizeBytes|bytesize|ByteCount|count"},
    {"config", "config"},
    {"count", "N|count"},
    {"device", "dev|device|deviceId"},
    {"direction", "kind"},
    {"error", "error"},
    {"extent", "extent"},
    {"flags", "[fF]lags"},
    {"free", "free"},
    {"from", "src|srcDevice|srcHost|srcArray|symbol"},
    {"grid", "gridDim|numBlocks"},
    {"gx", "gridDimX|globalWorkSizeX"},
    {"gy", "gridDimY|globalWorkSizeY"},
    {"gz", "gridDimZ|globalWorkSizeZ"},
    {"handle", "handle"},
    {"kernel", "f|func|function_address|kernel|fPtr"},
    {"limit", "limit"},
    {"options", "instantiateParams|ctxCreateParams"},
    {"path", "path"},
    {"module", "hmod|module|library|fatCubinHandle"},
    {"name", "name|kname|symbol|deviceName"},
    {"out", "*"},
    {"params", "p|pCopy|nodeParams|pNodeParams"},
    {"pitch", "pitch|pPitch"},
    {"properties", "prop"},
    {"rows", "[hH]eight"},
    {"shared", "sharedMem|sharedMemBytes"},
    {"size", "extent"},
    {"stub", "hostFun|entryFuncAddr|symbolPtr"},
    {"to", "dst|dest|dstDevice|dstHost|dstArray|devPtr|pitchedDevPtr|addr|ptr|symbol"},
    {"total", "total|bytes"},
    {"value", "value"},
    {"where", "prop"},
    {"shape", "desc|pAllocateArray|pMipmappedArrayDesc"},
    {"levels", "numLevels|numMipmapLevels"},
    {"width", "[wW]idth|[wW]idthInBytes"},
};

Spellings KernelNode(const std::string& function, bool driver) {
  Spellings fields = {{function, "?(.)func"},
                      {"shared", "sharedMemBytes"},
                      {"arguments", "kernelParams"},
                      {"extra", "extra"}};
  for (const std::string size : {"grid", "block"}) {
    if (!driver) fields[size] = size + "Dim";
    for (const char axis : std::string(driver ? "xyz" : "")) {
      fields[Cat(size, '.', axis)] = Cat(size, "Dim", static_cast<char>(axis - 'a' + 'A'));
    }
  }
  if (function != "kernel") fields.insert({{"kernel", "kern"}, {"context", "ctx"}});
  return fields;
}

Spellings AnyNode(const Spellings& kernel) {
  Spellings fields = {{"type", "type"}, {"reserved", "reserved0"}};
  for (const auto& [ours, theirs] : kernel) fields["kernel." + ours] = "*kernel.*(.)" + theirs;
  return fields;
}

// For each of our structs, the vendors' field that each of ours stands for.
const std::map<std::string, Spellings> kLayouts = {
    {"Dim3", {{"x", "x"}, {"y", "y"}, {"z", "z"}}},
    {"Extent", {{"width", "width"}, {"height", "height"}, {"depth", "depth"}}},
    {"PitchedPtr",
     {{"pointer", "ptr"}, {"pitch", "pitch"}, {"width", "xsize"}, {"height", "ysize"}}},
    {"IpcHandle", {{"opaque", "reserved"}}},
    {"RuntimeLaunchConfig",
     {{"grid", "gridDim"},
      {"block", "blockDim"},
      {"shared", "dynamicSmemBytes"},
      {"stream", "stream"},
      {"attributes", "attrs"},
      {"attribute_count", "numAttrs"}}},
    {"InstantiateParams", {{"flags", "flags"}}},
    {"HipInstantiateParams", {{"flags", "flags"}}},
    {"ContextParams", {{"graphics", "cigParams"}}},
    {"DriverLaunchConfig",
     {{"grid.x", "gridDimX"},
      {"grid.y", "gridDimY"},
      {"grid.z", "gridDimZ"},
      {"block.x", "blockDimX"},
      {"block.y", "blockDimY"},
      {"block.z", "blockDimZ"},
      {"shared", "sharedMemBytes"},
      {"stream", "hStream"},
      {"attributes", "attrs"},
      {"attribute_count", "numAttrs"}}},
    {"RuntimeKernelNode", KernelNode("kernel", false)},
    {"HipKernelNode", KernelNode("kernel", false)},
    {"DriverKernelNode", KernelNode("kernel", true)},
    {"DriverKernelNode2", KernelNode("function", true)},
    {"RuntimeNode", AnyNode(KernelNode("kernel", false))},
    {"HipNode", AnyNode(KernelNode("kernel", false))},
    {"DriverNode", AnyNode(KernelNode("function", true))},
    {"DriverSetNode",
     {{"to", "dst"},
      {"pitch", "pitch"},
      {"value", "value"},
      {"element_size", "elementSize"},
      {"width", "width"},
      {"height", "height"}}},
    {"HipHostNode", {{"function", "fn"}, {"data", "userData"}}},
    {"UpdateResult", {{"result", "result"}, {"node", "errorNode"}, {"from_node", "errorFromNode"}}},
    {"Copy3DParams",
     {{"from.array", "srcArray"},
      {"from.position", "srcPos"},
      {"from.linear", "srcPtr"},
      {"to.array", "dstArray"},
      {"to.position", "dstPos"},
      {"to.linear", "dstPtr"},
      {"extent", "extent"}}},
    {"Copy2DParams",
     {{"from.x", "srcXInBytes"},
      {"from.y", "srcY"},
      {"from.memory_type", "srcMemoryType"},
      {"from.host", "srcHost"},
      {"from.device", "srcDevice"},
      {"from.array", "srcArray"},
      {"from.pitch", "srcPitch"},
      {"to.x", "dstXInBytes"},
      {"to.y", "dstY"},
      {"to.memory_type", "dstMemoryType"},
      {"to.host", "dstHost"},
      {"to.device", "dstDevice"},
      {"to.array", "dstArray"},
      {"to.pitch", "dstPitch"},
      {"width", "WidthInBytes"},
      {"height", "Height"}}},
    {"DriverCopy3DParams",
     {{"extent.width", "WidthInBytes"}, {"extent.height", "Height"}, {"extent.depth", "Depth"}}},
    {"AllocationNode",
     {{"type", "poolProps.allocType"},
      {"handle_types", "poolProps.handleTypes"},
      {"location.type", "poolProps.location.type"},
      {"location.id", "poolProps.location.@(.|)id"},
      {"bytes", "bytesize"},
      {"block", "dptr"}}},
    {"Channels", {{"x", "x"}, {"y", "y"}, {"z", "z"}, {"w", "w"}}},
    {"ArrayShape",
     {{"width", "Width"}, {"height", "Height"}, {"format", "Format"}, {"channels", "NumChannels"}}},
    {"Array3DShape",
     {{"extent.width", "Width"},
      {"extent.height", "Height"},
      {"extent.depth", "Depth"},
      {"format", "Format"},
      {"channels", "NumChannels"},
      {"flags", "Flags"}}},
    {"DeviceProperties", {{"total", "totalGlobalMem"}}},
    {"OldDeviceProperties", {{"total", "totalGlobalMem"}}},
    {"AllocationProperties",
     {{"type", "type"},
      {"handle_types", "requestedHandleTypes"},
      {"location.type", "location.type"},
      {"location.id", "location.@(.|)id"}}},
};

// A run of fields that we step over as one.
constexpr char kSkipped[] = "skipped";

void CompareLayouts(const Shape& ours, const Shape& real, Problems& problems) {
  const auto layout = kLayouts.find(ours.name);
  const Spellings fields = layout != kLayouts.end() ? layout->second : Spellings();
  for (const auto& [path, spelling] : fields) {
    const Field& field = ours.fields.at(path);
    const std::string& wanted = spelling;
    const bool agrees = std::ranges::any_of(real.fields, [&](const auto& other) {
      return IsOneOf(other.first, wanted) && other.second.offset == field.offset &&
             other.second.size == field.size;
    });
    if (!agrees) problems.push_back(Cat(ours.name, ".", path, " is not where ", spelling, " is"));
  }
  for (const auto& [path, field] : ours.fields) {
    const bool paired = fields.contains(path) || fields.contains(path.substr(0, path.rfind('.')));
    if (!paired && !field.is_struct && path != kSkipped) {
      problems.push_back(Cat(ours.name, ".", path, " is paired with no field of the vendor's"));
    }
  }
}

// Integers and pointers travel in the same registers.
bool IsWord(const Shape& shape) {
  return shape.kind == Shape::kInteger || shape.kind == Shape::kPointer;
}

void ComparePassing(const Parameter& ours, const Parameter& real, Problems& problems) {
  const bool same_class =
      IsWord(ours.shape) ? IsWord(real.shape) : ours.shape.kind == real.shape.kind;
  if (!same_class) problems.emplace_back("is of another class");
  if (ours.shape.size != real.shape.size) {
    problems.push_back(Cat("has ", real.shape.size, " bytes, not ", ours.shape.size));
  }
  if (ours.shape.kind == Shape::kStruct) CompareLayouts(ours.shape, real.shape, problems);
  if (ours.shape.kind != Shape::kPointer) return;
  if (ours.writable && !real.writable) problems.emplace_back("is no out-parameter");
  if (ours.pointee.kind == Shape::kStruct) {
    CompareLayouts(ours.pointee, real.pointee, problems);
  } else if (!IsWord(real.pointee) || real.pointee.size != ours.pointee.size) {
    problems.push_back(Cat("does not point to a word of ", ours.pointee.size, " bytes"));
  }
}

bool MeansTheSame(const Row& row, const Parameter& ours, const Parameter& real) {
  if (ours.name.empty()) return !IsStream(real) || Contains(row.description, "LaunchesUnseen");
  if (const auto handle = kHandles.find(ours.name); handle != kHandles.end()) {
    return IsOneOf(real.pointee.name, handle->second);
  }
  const auto names = kNames.find(ours.name);
  return names != kNames.end() && (real.name.empty() || IsOneOf(real.name, names->second));
}

// Hooks pass on whatever is in the result register; only these two never look at it.
bool MayReturnNothing(const Row& row) {
  return row.op == Op::kForgetKernels ||
         (row.op == Op::kNameKernel && !Contains(row.description, "Into("));
}

}  // namespace

bool IsStream(const Parameter& real) { return IsOneOf(real.pointee.name, kHandles.at("stream")); }

Problems LayoutDifferences(const Shape& ours, const Shape& real) {
  Problems problems;
  CompareLayouts(ours, real, problems);
  return problems;
}

Problems Differences(const Row& row, const Function& ours, const Function& real) {
  if (ours.parameters.size() != real.parameters.size()) {
    return {Cat("takes ", real.parameters.size(), " arguments, not ", ours.parameters.size())};
  }
  Problems all;
  const bool status = real.result.kind == Shape::kInteger && real.result.size == ours.result.size;
  if (!status && !(real.result.kind == Shape::kVoid && MayReturnNothing(row))) {
    all.emplace_back("returns no status");
  }
  for (size_t i = 0; i < ours.parameters.size(); ++i) {
    const Parameter& our = ours.parameters[i];
    const Parameter& their = real.parameters[i];
    Problems problems;
    ComparePassing(our, their, problems);
    if (!MeansTheSame(row, our, their)) problems.push_back(Cat("is not our '", our.name, "'"));
    for (const std::string& problem : problems) {
      all.push_back(Cat("argument ", i + 1, " (", their.name, ") ", problem));
    }
  }
  return all;
}

}  // namespace gpuguard::test
