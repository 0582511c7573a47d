"""What checks need made or found first: CUDA programs, and Python clients."""

from __future__ import annotations

import re
from pathlib import Path

from machine import HERE, PROGRAMS
from outcome import FAILED, SKIPPED, Stop
from trial import Trial

RUNTIMES = ("static", "shared")

# Each prints the client's version. None touches the GPU.
CLIENTS = {
    "torch": "import torch; assert torch.version.cuda, 'not for CUDA'; print(torch.__version__)",
    "triton": "import triton; print(triton.__version__)",
    "transformers": "import transformers as t; t.LlamaForCausalLM; print(t.__version__)",
    "numba": "import numba.cuda; print(numba.__version__)",
    "jax": "import jax, jax_plugins; print(jax.__version__)",
    "cupy": "import cupy; print(cupy.__version__)",
}


def find_client(trial: Trial, name: str) -> str:
    try:
        child = trial.bare("import", [trial.machine.python, "-c", CLIENTS[name]])
    except Stop as stop:
        if stop.outcome != FAILED:
            raise
        # A missing one fails at once. On a fresh machine, the first import can take minutes.
        return "it was still being imported when the phase ended"
    if child.status != 0:
        raise Stop(SKIPPED, f"there is no {name} for {trial.machine.python}: {child.last_words}")
    return child.stdout.strip()


def toolkit_folders(dry_run: str, flag: str) -> list[str]:
    """Where nvcc says that it looks, with -I or -L."""
    lines = "\n".join(re.findall(r"^#\$ \w*(?:INCLUDES|LIBRARIES)=.*", dry_run, re.MULTILINE))
    return [path for path in re.findall(f'"{flag}([^"]+)"', lines) if Path(path).name != "stubs"]


def build_program(trial: Trial, name: str, nvcc: str | None) -> str:
    """Builds it once for each runtime. The static one is what nvcc links by default."""
    if nvcc is None:
        raise Stop(SKIPPED, "there is no nvcc; put it on the PATH, or name it with --nvcc")
    machine = trial.machine
    source, code = PROGRAMS / f"{name}.cu", machine.scratch / f"{name}.o"
    architectures = {f"{machine.gpu['major']}{machine.gpu['minor']}"}
    static = []
    if machine.simulated:
        # The code for Hopper has to compile too. NVIDIA's static runtime cannot start here.
        architectures.add("90")
        archive = Path(machine.gpu["driver"]).with_name("libcudart_static.a")
        static = ["-cudart", "none", "-cudadevrt", "none", archive]
    command = [nvcc, *(f"-gencode=arch=compute_{a},code=sm_{a}" for a in sorted(architectures))]
    compiles = [*command, "-std=c++17", "-O2", "-g", "-I", machine.include, "-c", source]
    trial.bare("compile", [*compiles, "-o", code]).expect_status(0)
    dry_run = trial.bare("dry-run", [*compiles, "--dryrun"]).expect_status(0).stderr

    rpaths = [f"-Xlinker=-rpath={folder}" for folder in toolkit_folders(dry_run, "-L")]
    for runtime, flags in zip(RUNTIMES, (static, ["-cudart", "shared", *rpaths])):
        output = trial.program(name, runtime)
        links = [*command, code, "-o", output, *flags, "-ldl", "-lpthread"]
        trial.bare(f"link-{runtime}", links).expect_status(0)

    if machine.simulated:
        twins = HERE.parent / "sim/twin"
        twin = machine.scratch / f"{name}.twin"
        includes = [f"-I{folder}" for folder in (machine.include, *toolkit_folders(dry_run, "-I"))]
        builds = [machine.python, twins / "build.py", source, twin, *includes]
        trial.bare("twin", [*builds, "-include", twins / "cuda_prelude.h"]).expect_status(0)
        for runtime in RUNTIMES:
            Path(f"{trial.program(name, runtime)}.twin").symlink_to(twin)
    return ""
