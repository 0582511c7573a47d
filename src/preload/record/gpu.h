#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/details.h"
#include "model/call.h"
#include "model/graph_api.h"

namespace gpuguard::preload {

class CheckApi;
class MarkerApi;
class UsageApi;

// All that the engine asks of a vendor. `call` says which copy of its library is in use. Nothing
// here starts GPU work, waits for any, or changes the last error that the program will read.
class Gpu {
 public:
  // Only before `call` is made, or after it has succeeded.
  virtual Context CurrentContext(const Call& call) = 0;
  // For a kernel whose registration was not seen; empty if it cannot be had. Few can before the
  // vendor has `accepted` the call.
  virtual std::string KernelName(const Call& call, bool accepted) = 0;
  // Nothing if that cannot be told now. Of a known kernel, or one that `call` has had `accepted`.
  virtual std::optional<std::vector<log::Parameter>> Parameters(const Call& call,
                                                                const std::string& name,
                                                                bool accepted) = 0;
  // The stream's status, or nothing if asking would spoil a capture. Timed as CurrentContext.
  virtual std::optional<int> QueryStream(const Call& call, Address stream) = 0;
  // Whether the stream is known not to be in a capture. Timed as CurrentContext.
  virtual bool RunsAtOnce(const Call& call, Address stream) = 0;
  // After `call` has succeeded: whether the last error is known to be `status` no longer.
  virtual bool HasLostLastError(const Call& call, int status) = 0;
  // Nothing if it cannot be asked now; empty if it never can.
  virtual std::optional<std::string> Uuid(const Call& call, int device) = 0;
  virtual log::Capacity CapacityOf(const Call& /*call*/, int /*device*/) { return {}; }
  // Whether another process's fault on the device can come back as an error of this one.
  virtual bool SharesFaults(const Call& call, int device) = 0;
  // The exception to the rule above.
  virtual void ClearLastError(const Call& call) = 0;
  // Another: puts an invalid value into the last error, as if `call` had failed so. False if that
  // cannot be done.
  virtual bool ProvokeInvalidValue(const Call& call) = 0;
  // Whether a launch can return the error of its own kernel.
  virtual bool LaunchesBlock() = 0;
  // The function of this name in the vendor's runtime, if that can be linked statically.
  virtual const Api* RuntimeApi(std::string_view /*name*/) { return nullptr; }
  // Null if the vendor's library is not loaded.
  virtual const CheckApi* Checks(const Call& call) = 0;
  virtual const GraphApi* Graphs(const Call& call) = 0;
  virtual const MarkerApi* Markers(const Call& call) = 0;
  virtual const UsageApi* Usage(const Call& call) = 0;

 protected:
  ~Gpu() = default;
};

}  // namespace gpuguard::preload
