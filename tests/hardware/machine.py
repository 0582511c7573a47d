"""What the checks run on: the wheel, the GPU, and the environment of every child."""

from __future__ import annotations

import json
import os
import re
import time
import zipfile
from pathlib import Path

from child import Child
from outcome import NOT_RUN, Stop

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"

# These would change what is tested, make a fault wait for a debugger, or turn a request for device
# memory into one for managed or pool memory.
LEFT_OUT = re.compile(
    r"_?GPUGUARD|CUDA_LAUNCH_BLOCKING|CUDA_DEVICE_WAITS_ON|CUDA_ENABLE_\w*COREDUMP|PYTORCH_\w*ALLOC"
    r"|PYTORCH_NO_CUDA|XLA_PYTHON_CLIENT|XLA_CLIENT|TF_FORCE_UNIFIED|TF_GPU_ALLOCATOR|NCCL_DEBUG"
)


class Machine:
    def __init__(self, python: str, scratch: Path):
        self.python, self.scratch = python, scratch
        self.site = scratch / "site"
        self.command = self.site / "gpuguard/lib/gpuguard"
        self.include = self.site / "gpuguard/include"
        self.variables = self._variables()
        probe, deadline = [python, HERE / "describe_gpu.py"], time.monotonic() + 60
        self.keeper = Child(probe, scratch / "driver", self.variables, deadline, talks=True)
        try:
            self.gpu = json.loads(self.keeper.ask(""))
        except Stop as stop:
            reason = self.keeper.last_words or stop
            raise Stop(NOT_RUN, f"there is no NVIDIA GPU to test: {reason}") from None
        self.simulated = self.gpu["name"] == "Simulated GPU"
        # Under MPS one process's fault ends the others. An exclusive GPU admits only one.
        self.one_at_a_time = bool(self.gpu["mps"] or self.gpu["compute_mode"])
        self.shares_memory = any(
            self.gpu[fact] for fact in ("integrated", "uses_host_page_tables", "wsl")
        )

    def _variables(self) -> dict:
        variables = {name: text for name, text in os.environ.items() if not LEFT_OUT.match(name)}
        preloads = re.split("[ :]", variables.get("LD_PRELOAD", ""))
        paths = [str(self.site), *variables.get("PYTHONPATH", "").split(os.pathsep)]
        return variables | {
            "LD_PRELOAD": " ".join(path for path in preloads if "libgpuguard" not in path),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in paths if path),
            "OMP_NUM_THREADS": 1,
            "OPENBLAS_NUM_THREADS": 1,
            "TORCHINDUCTOR_COMPILE_THREADS": 1,
            "HF_HUB_OFFLINE": 1,
            "TMPDIR": self.scratch,
            "TORCHINDUCTOR_CACHE_DIR": self.scratch / "torchinductor_cache",
            # A run that compiles allocates otherwise than one that finds another's graph.
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
            "TRITON_CACHE_DIR": self.scratch / "triton",
            "CUPY_CACHE_DIR": self.scratch / "cupy",
        }

    def install(self, wheel: Path) -> None:
        """As pip would, which the machine may lack."""
        try:
            with zipfile.ZipFile(wheel) as archive:
                for entry in archive.infolist():
                    os.chmod(archive.extract(entry, self.site), 0o755)
        except (OSError, zipfile.BadZipFile) as error:
            raise Stop(NOT_RUN, f"cannot unpack {wheel}: {error}") from None
        if not self.command.is_file():
            raise Stop(NOT_RUN, f"{wheel} is no wheel of gpuguard")
        command, deadline = [self.command, "--library-path"], time.monotonic() + 60
        child = Child(command, self.scratch / "wheel", self.variables, deadline).wait()
        if child.status != 0:
            raise Stop(NOT_RUN, f"{wheel} does not work here: {child.last_words}")

    def failing_request(self) -> tuple[int, dict]:
        """A size of plain device memory that is safe to ask for, and the settings that fail it."""
        if self.shares_memory:
            return 256 << 20, {"GPUGUARD_FAIL_ALLOC": "over:128M"}
        return self.gpu["bytes"] * 17 // 16, {}
