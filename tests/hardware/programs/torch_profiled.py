"""Usage: torch_profiled.py DEVICE PART... Runs parts of torch_work.py under torch.profiler.

Each stands between two labelled calls. The kernels that the profiler saw go into kernels.json.
"""

import json
import sys
from pathlib import Path

import gpuguard
import torch
from torch_work import PARTS, make_repeatable, show_results


def mark(text):
    with gpuguard.label(text):
        if device != "cpu":
            torch.cuda.synchronize()


device, *names = sys.argv[1:]
make_repeatable()
kernels = {}
for name in names:
    # Libraries start up, and launch what they need for that, outside the count.
    PARTS[name](device)
    mark(f"before {name}")
    activity = torch.profiler.ProfilerActivity
    wanted = [activity.CPU] if device == "cpu" else [activity.CPU, activity.CUDA]
    with torch.profiler.profile(activities=wanted) as profile:
        results = PARTS[name](device)
        mark(f"after {name}")
    trace = Path("trace.json")
    profile.export_chrome_trace(str(trace))
    events = json.loads(trace.read_text())["traceEvents"]
    trace.unlink()
    kernels[name] = [event["name"] for event in events if event.get("cat") == "kernel"]
    show_results(name, results)
Path("kernels.json").write_text(json.dumps(kernels, indent=1))
