"""Layers and forward lines, on real PyTorch."""

import re

import pytest
from conftest import ROOT, Guard

pytestmark = [pytest.mark.downloads, pytest.mark.pytorch]
SCRIPT = ROOT / "tests/clients/layers.py"
LAYER = "blocks.1.inner"


def place(mark):
    lines = SCRIPT.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"# site: {mark}")]
    return f"layers.py:{number} "


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    guard = Guard(tmp_path_factory.mktemp("layers"))
    flags = ["--fault", "*hardsigmoid_backward*"]
    guard.result = guard.run(
        guard.python, SCRIPT, "compiled", flags=flags, GPUGUARD_SYNC="*hardsigmoid*"
    )
    guard.launches = guard.events("--kind", "launch")
    return guard


def launches(run, kernel):
    found = [event for event in run.launches if re.search(kernel, event["kernel"])]
    assert found, run.result.stderr
    return found


def story(event):
    """Its layer, and whether it is in backward of the scenes' op."""
    forward = event.get("forward_site")
    return event.get("layer"), forward and forward["summary"].startswith(place("op"))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("GeluCUDAKernel", [(LAYER, None)]),
        ("GeluBackward", [(LAYER, True)]),
        # A checkpoint runs its forward twice.
        ("silu_kernel", [(LAYER, None)] * 2),
        ("silu_backward", [(LAYER, True)]),
        ("mish_kernel", [(LAYER, None)] * 2),
        ("mish_backward", [(LAYER, True)]),
        ("erfc", [(LAYER, True)]),
        ("hardswish_backward", [(LAYER, True)]),
        ("softplus_backward", [(LAYER, True)]),
        ("log_sigmoid_backward", [("inner", True)]),
        # The second is the derivative of the cosine that backward computed.
        (r"\bsin_kernel", [(LAYER, None), (LAYER, True)]),
        ("floor", [(None, None)]),
    ],
)
def test_each_launch_has_its_layer_and_forward_line(run, kernel, expected):
    assert [story(event) for event in launches(run, kernel)] == expected


def test_a_custom_function_keeps_its_own_line(run):
    assert launches(run, "erfc")[0]["site"]["summary"].startswith(place("custom"))
    line = run.cli("events", "--kernel", "*erfc*").stdout
    assert f"at {place('custom')}in backward (backward of {LAYER})" in line


def test_a_compiled_module_is_one_layer(run):
    for kernel in (r"\belu_kernel", r"\belu_backward"):
        assert launches(run, kernel)[-1]["layer"] == "0._orig_mod"
    assert launches(run, r"\belu_backward")[-1]["forward_site"]["summary"].startswith("layers.py:")


def test_inductors_files_are_not_the_users_wherever_they_lie(guard):
    generated = guard.folder / "5k" / f"c5k{'a' * 49}.py"
    generated.parent.mkdir()
    generated.write_text(
        "import torch\n"
        "class Region(torch.autograd.Function):\n"
        "    forward = staticmethod(lambda context, x: x.sin())\n"
        "    backward = staticmethod(lambda context, x: x.cos())\n"
    )
    script = guard.folder / "compiled.py"
    script.write_text(
        f"import runpy, torch; Region = runpy.run_path({str(generated)!r})['Region']\n"
        "loss = Region.apply(torch.ones(8, device='cuda', requires_grad=True)).sum()\n"
        "loss.backward()\n"
        # PyTorch itself can abort if Python ends while its autograd thread wants the GIL.
        "import os; os._exit(0)\n"
    )
    assert guard.run(guard.python, script).stderr == ""
    for kernel, line in (("*sin_kernel*", 2), ("*cos_kernel*", 3)):
        (launch,) = guard.events("--kernel", kernel)
        assert launch["site"]["summary"].startswith(f"compiled.py:{line} ")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_new_model_does_not_get_the_names_of_a_dead_one(guard, device):
    script = guard.folder / "sweep.py"
    script.write_text(
        "import torch\n"
        "class Block(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        f"        self.scale = torch.nn.Parameter(torch.ones(8, device={device!r}))\n"
        "    def forward(self, x):\n"
        "        return x.sin()\n"
        # Python gives new objects the addresses of dead ones only often. This does it always.
        "model, block = torch.nn.Sequential(), Block()\n"
        "for trial in range(20):\n"
        "    model.__init__()\n"
        "    block.__init__()\n"
        "    model.add_module(f'trial{trial}', block)\n"
        "    model.cuda()\n"
        "    for _ in range(5):\n"
        "        model(torch.ones(8, device='cuda'))\n"
    )
    assert guard.run(guard.python, script).stderr == ""
    layers = [launch["layer"] for launch in guard.events("--kernel", "*sin_kernel*")]
    assert layers == [f"trial{n // 5}" for n in range(100)]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_new_checkpoint_does_not_get_the_names_of_a_dead_one(guard, reentrant):
    script = guard.folder / "sweep.py"
    script.write_text(
        "import os, torch, torch.utils.checkpoint as c\n"
        "class Block(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x.sin().exp()\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        f"        return c.checkpoint(block, x, use_reentrant={reentrant})\n"
        # Python gives new objects the addresses of dead ones only often. This does it always.
        "model, block = Model(), Block()\n"
        "for trial in range(20):\n"
        "    model.__init__()\n"
        "    block.__init__()\n"
        "    model.add_module(f'trial{trial}', block)\n"
        "    for _ in range(2):\n"
        "        model(torch.ones(8, device='cuda', requires_grad=True)).sum().backward()\n"
        "os._exit(0)\n"
    )
    assert guard.run(guard.python, "-W", "ignore", script).stderr == ""
    # A checkpoint runs its forward twice.
    layers = [launch["layer"] for launch in guard.events("--kernel", "*sin_kernel*")]
    assert layers == [f"trial{n // 4}" for n in range(80)]


def test_a_checkpoint_is_named_after_the_model_that_last_ran_it(guard):
    code = (
        "import os, torch, torch.utils.checkpoint as c\n"
        "class Base(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return c.checkpoint(self.block, x, use_reentrant=True)\n"
        "base = Base()\n"
        "base.block = torch.nn.SiLU()\n"
        "for model in [base, torch.nn.Sequential(base)] * 2:\n"
        "    model(torch.ones(8, device='cuda', requires_grad=True)).sum().backward()\n"
        "os._exit(0)\n"
    )
    assert guard.run(guard.python, "-W", "ignore", "-c", code).stderr == ""
    layers = [launch["layer"] for launch in guard.events("--kernel", "*silu_kernel*")]
    assert layers == ["block", "block", "0.block", "0.block"] * 2


def test_building_a_module_at_every_step_costs_the_model_no_names(guard):
    # Enough steps to use up the time that is allowed for reading names.
    code = (
        "import torch\n"
        "model = torch.nn.Sequential(*[torch.nn.GELU() for _ in range(200)])\n"
        "batch = torch.ones(8, device='cuda')\n"
        "for _ in range(1500):\n"
        "    torch.nn.PReLU().cuda()\n"
        "    model(batch)\n"
    )
    result = guard.run(guard.python, "-c", code, flags=["--instant"], GPUGUARD_LOG_SIZE="2M")
    assert result.stderr == ""
    last_step = guard.events("--kernel", "*Gelu*")[-200:]
    assert [launch.get("layer") for launch in last_step] == [str(n) for n in range(200)]


def test_the_verdict_gives_the_forward_op(run):
    verdict = run.result.stderr
    assert len(re.findall("^gpuguard: ", verdict, re.MULTILINE)) == 1
    assert f"launched at  {place('backward')}in <module> (inferred)" in verdict
    assert f"in backward  of {LAYER} (Apply)\n    forward at   {place('op')}" in verdict
    assert place("entry") in verdict
    (suspect,) = run.report()["processes"][0]["findings"][0]["suspects"]
    assert (suspect["layer"], suspect["layer_type"]) == (LAYER, "Apply")
    assert suspect["forward_site"]["summary"].startswith(place("op"))


def test_every_view_has_it(run):
    told = f"{place('op')}in forward (backward of {LAYER})"
    run.cli("report", "--html", run.folder / "page.html")
    assert told in (run.folder / "page.html").read_text()
    assert told in run.cli("list").stdout
    assert f'"layer":"{LAYER}"' in run.cli("export").stdout
    assert f"({LAYER}, recomputed)" in run.cli("events", "--kernel", "*mish_kernel*").stdout


@pytest.mark.parametrize(
    "command", [["report"], ["memory"], ["events", "--kernel", "*hardsigmoid*"]]
)
def test_whole_stacks_are_asked_for(run, command):
    assert "_call_impl" not in run.cli(*command).stdout
    whole = run.cli(*command, "--full-stacks").stdout
    assert "in _call_impl" in whole
    # A tensor has no native stack.
    assert "libtorch_cuda.so+" in whole or command == ["memory"]


def test_the_exception_gives_the_forward_line_of_a_fault_in_backward(run):
    (blame,) = set(re.findall(r"\[gpuguard: (.*); log: ", run.result.stderr))
    assert "faulting kernel" in blame and f"(backward of {LAYER})" in blame


def test_what_nvcc_adds_to_a_lambda_is_no_hint(guard):
    script = "import torch; torch.ones(9, device='cuda').pow(2).floor().sum().item()"
    result = guard.run(guard.python, "-c", script, flags=["--fault", "*floor*"], SIMGPU_PACE=0)
    assert "pow_tensor_scalar" in result.stderr
    assert "host memory" not in result.stderr
