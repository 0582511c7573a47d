"""Generated code and kernels that come and go use up neither the log nor the host's memory."""

import sys
from pathlib import Path

HOST = Path(__file__).with_name("churn.py")


def test_after_much_generated_code_a_fault_has_its_whole_site(guard):
    result = guard.run(sys.executable, HOST, "code", GPUGUARD_LOG_SIZE="256K", SIMGPU_FAULT="last")
    assert "Faulting kernel (certain" in result.stderr
    assert "in handle_request" in result.stderr
    (process,) = guard.report()["processes"]
    assert process["damage"] == []
    assert "handle_request" in str(process["findings"])


def test_kernels_that_were_unloaded_take_no_room(guard):
    result = guard.run(sys.executable, HOST, "kernels", GPUGUARD_LOG_SIZE="1M", SIMGPU_FAULT="last")
    (process,) = guard.report()["processes"]
    assert [suspect["kernel"] for suspect in process["findings"][0]["suspects"]] == [
        "other",
        "last",
    ]
    bare = guard.run(sys.executable, HOST, "kernels", GPUGUARD="0")
    # Over 30,000 names, at which 320 bytes each would be 9 MiB.
    assert int(result.stdout) - int(bare.stdout) < 2 << 20
