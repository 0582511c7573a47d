#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "log/reader.h"

namespace gpuguard::render {

// The text of one finding as it is being written, with the phrases that findings share.
class Page {
 public:
  Page(const log::Snapshot& log, SiteNamer& namer, Length length)
      : log_(log), namer_(namer), full_(length == Length::kFull) {}

  const log::Snapshot& log() const { return log_; }
  SiteNamer& namer() { return namer_; }
  bool full() const { return full_; }

  // Every part must be printable.
  template <class... Parts>
  void Line(const Parts&... parts) {
    text_ += Cat(parts..., '\n');
  }
  // What to do next comes last of all, even after the way to the full report.
  template <class... Parts>
  void ClosingLine(const Parts&... parts) {
    closing_ += Cat(parts..., '\n');
  }

  std::string Api(const log::Event& event) const { return Printable(log_.heap.Text(event.api)); }
  // These two give the call's label too.
  std::string Place(const log::Event& event);
  void Site(std::string_view lead, const log::Event& event);
  void Headline(const log::Event& event, std::string_view detail);
  void Work(std::string_view lead, const diagnose::Suspect& suspect);
  void Suspects(const std::vector<diagnose::Suspect>& suspects);
  std::string Finish();

 private:
  void Frames(std::string_view lead, const log::Event& event);
  void Label(const log::Event& event, std::string_view remark);

  const log::Snapshot& log_;
  SiteNamer& namer_;
  bool full_;
  std::string text_;
  std::string closing_;
};

void Write(Page& page, const diagnose::FaultFinding& fault);
void Write(Page& page, const diagnose::HangFinding& hang);
void Write(Page& page, const diagnose::LeakFinding& leak);
void Write(Page& page, const diagnose::MisuseFinding& finding);
void Write(Page& page, const diagnose::OomFinding& finding);
void Write(Page& page, const diagnose::CheckFinding& finding);
void Write(Page& page, const diagnose::UnfinishedFinding& finding);

}  // namespace gpuguard::render
