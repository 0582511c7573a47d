#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "analysis/render/text.h"
#include "log/reader.h"

namespace gpuguard::render {

// The document of one finding as it is being written, with the phrases that findings share.
class FindingWriter : public Document {
 public:
  FindingWriter(const log::Snapshot& log, SiteNamer& namer, Length length)
      : log_(log), namer_(namer), full_(length == Length::kFull) {}

  const log::Snapshot& log() const { return log_; }
  SiteNamer& namer() { return namer_; }
  bool full() const { return full_; }

  // Adds the GPU, unless `device` is negative, and the process.
  void Headline(Style style, int device, std::string_view text);
  void ErrorHeadline(const log::Event& event, std::string_view detail);
  // It comes last of all, even after the command for the full report.
  void NextStep(const auto&... parts) { next_steps_.Item(parts...).style = Style::kNextStep; }

  std::string Api(const log::Event& event) const { return Printable(log_.heap.Text(event.api)); }
  std::string Name(const log::Event& event) const;
  // These two give the call's label too. Site adds a field for each frame.
  std::string Place(const log::Event& event);
  void Site(std::string_view label, const log::Event& event, size_t depth = 2);
  // A kernel or another call, with its site, its arguments and their hints.
  void Work(Style style, std::string_view lead, const diagnose::Suspect& suspect);
  void Suspects(const std::vector<diagnose::Suspect>& suspects);
  Document Finish();

 private:
  size_t NameWidth() const;
  void Frames(std::string_view label, const log::Event& event);
  void Layer(const log::Event& event);
  void Label(const log::Event& event, std::string_view remark);

  const log::Snapshot& log_;
  SiteNamer& namer_;
  bool full_;
  Document next_steps_;
};

void Write(FindingWriter& out, const diagnose::FaultFinding& fault);
void Write(FindingWriter& out, const diagnose::HangFinding& hang);
void Write(FindingWriter& out, const diagnose::LeakFinding& leak);
void Write(FindingWriter& out, const diagnose::MisuseFinding& finding);
void Write(FindingWriter& out, const diagnose::OomFinding& finding);
void Write(FindingWriter& out, const diagnose::CheckFinding& finding);
void Write(FindingWriter& out, const diagnose::UnfinishedFinding& finding);

}  // namespace gpuguard::render
