#include "analysis/render/dump_report.h"

#include "analysis/diagnose/fingerprint.h"
#include "analysis/render/event_text.h"
#include "analysis/render/gpu_text.h"
#include "base/function_name.h"
#include "base/status.h"

namespace gpuguard::render {
namespace {

diagnose::FaultFinding FaultIn(const log::Dump& dump) {
  diagnose::FaultFinding fault;
  fault.reporter.status = diagnose::StatusOf(dump);
  fault.gpu = diagnose::EvidenceIn(dump);
  return fault;
}

Json SuspectJson(const log::Dump& dump) {
  return {{"kernel", Demangle(dump.kernel)},
          {"grid", dump.shape ? Json(dump.shape->grid) : Json()},
          {"block", dump.shape ? Json(dump.shape->block) : Json()},
          {"site", nullptr}};
}

Json FaultJson(const log::Dump& dump) {
  const diagnose::FaultFinding fault = FaultIn(dump);
  Json json = {{"kind", "fault"},
               {"error", ErrorName(Vendor::kCuda, fault.reporter.status)},
               {"fingerprint", diagnose::Fingerprint(dump)},
               {"time", dump.time_ns != 0 ? Json(TimeText(dump.time_ns)) : Json()},
               {"certain", false},
               {"device", IndexOrNull(dump.device)},
               {"kernel_certain", !dump.kernel.empty()},
               {"suspects", dump.kernel.empty() ? Json::array() : Json::array({SuspectJson(dump)})},
               {"address", nullptr},
               {"advice", AdviceOn(fault)}};
  json.update(GpuEvidenceJson(fault.gpu));
  return json;
}

}  // namespace

Document DumpDocument(const log::Dump& dump) {
  constexpr size_t kNameWidth = 200;
  Document out;
  if (dump.exception == 0) {
    if (dump.damage.empty()) out.Plain(Printable(dump.path), " records no exception.");
    return out;
  }
  const diagnose::FaultFinding fault = FaultIn(dump);
  const int status = fault.reporter.status;
  out.Add(Style::kFailure, FindError(Vendor::kCuda, status)->description, " (",
          ErrorName(Vendor::kCuda, status), ')',
          dump.device >= 0 ? Cat(" on GPU ", dump.device) : "")
      .kind = Line::Kind::kHeadline;
  if (dump.kernel.empty()) {
    out.Item("The dump does not say which kernel it was.");
  } else {
    Line& line =
        out.Item("Faulting kernel: ", Printable(ShortName(Demangle(dump.kernel), kNameWidth)));
    line.style = Style::kHeading;
    if (dump.shape) {
      line.aside = ShapeText({.grid = dump.shape->grid, .block = dump.shape->block, .site = {}});
    }
  }
  WriteGpuEvidence(out, fault.gpu);
  if (const auto advice = AdviceOn(fault); !advice.empty()) out.Item(advice[0]);
  out.Item("No log of its process was found. Under gpuguard run, the launch is named too.").style =
      Style::kNextStep;
  return out;
}

Json DumpJson(const log::Dump& dump) {
  return {{"pid", nullptr},
          {"rank", nullptr},
          {"host", nullptr},
          {"log", nullptr},
          {"dump", dump.path},
          {"damage", dump.damage},
          {"findings", dump.exception != 0 ? Json::array({FaultJson(dump)}) : Json::array()}};
}

}  // namespace gpuguard::render
