"""Which frames are shown, and how modules are named, on a stand-in for PyTorch."""

import platform
import re
import shutil
import sys
import textwrap

import pytest
from conftest import ROOT, Guard

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
every_python = pytest.mark.parametrize(
    "python",
    [
        pytest.param(Guard.downloads / f"pythons/{v}/bin/python", id=v, marks=pytest.mark.downloads)
        for v in VERSIONS
    ],
)


def run(guard, program, packages=None, python=sys.executable, flags=(), **variables):
    site = guard.folder / "site-packages"
    (site / "torch").mkdir(parents=True)
    shutil.copy(ROOT / "tests/cli/model_host.py", site / "torch/__init__.py")
    for name, text in (packages or {}).items():
        (site / name).write_text("from torch import *\n" + textwrap.dedent(text))
    script = guard.folder / "job.py"
    script.write_text("from torch import *\n" + textwrap.dedent(program))
    result = guard.run(python, script, flags=flags, PYTHONPATH=site, **variables)
    assert result.returncode == 0, result.stderr
    return result


def layers(guard):
    return [(e["kernel"], e.get("layer")) for e in guard.events("--kind", "launch")]


@every_python
def test_modules_are_named(guard, python):
    program = """
        class Owner(Module):
            def forward(self):
                self._modules["blocks"]._modules["1"]()
                Module("stranger")()
            def step(self):
                self._modules["tête"]()
            def step_with_closure(self):
                (lambda: self)()._modules["tête"]()
        head = Module("head")
        model = Owner(blocks=numbered([Module("a"), Module(x=Module("b"))]), tête=head)
        model()
        vars(model)
        model.step()
        model.step_with_closure()
        head()
        launch("none")
    """
    assert run(guard, program, python=python).stderr == ""
    assert layers(guard) == [
        ("b", "blocks.1.x"),
        ("stranger", ""),
        ("head", "tête"),
        # Before 3.11 an argument that a closure uses is not in its place in the frame.
        ("head", "" if python.parts[-3] in ("3.9", "3.10") else "tête"),
        ("head", ""),
        ("none", None),
    ]


@every_python
@pytest.mark.parametrize("call", ["model()", "model.step()"])
def test_a_name_follows_the_model_as_it_changes(guard, python, call):
    """Each kernel is named after the layer that launches it."""
    program = f"""
        import random
        random.seed(1)
        class Model(Module):
            def step(self):
                self.forward()
        def named(module, path=()):
            yield ".".join(path), module
            for name, child in module._modules.items():
                yield from named(child, (*path, name))
        def rename(module, word):
            children = list(module._modules.values())
            module._modules.clear()
            for number, child in enumerate(children):
                module._modules[word + str(number)] = child
        def shuffle(module, word):
            children = list(module._modules.values())
            random.shuffle(children)
            module._modules = numbered(children)._modules
        def rebuild(module, word):
            module._modules.clear()
            module._modules[word] = Module(inner=Module(), other=Module())
        def wrap(module, word):
            module._modules = {{word: Module(**module._modules)}}
        def add_attributes(module, word):
            for number in range(9):
                setattr(module, word + str(number), vars(module))
        model, older = Model(a=Module(b=Module())), []
        for turn in range(300):
            change = random.choice([rename, shuffle, rebuild, wrap, add_attributes, None])
            if change:
                change(random.choice(list(named(model)))[1], "n%d_" % turn)
            else:
                # The old model lives on, and still has these children under their old names.
                older.append(model)
                model = Model(**model._modules)
                rename(model, "m%d_" % turn)
            for path, module in named(model):
                module.kernel = path and "in_" + path or None
            {call}
            wait()
    """
    assert run(guard, program, python=python).stderr == ""
    found = layers(guard)
    assert len(found) > 1000
    assert [(kernel, layer) for kernel, layer in found if kernel != f"in_{layer}"] == []


@every_python
def test_a_new_class_does_not_get_the_name_of_a_dead_one(guard, python):
    program = """
        import gc
        model = Module(inner=Module("kernel"))
        for turn in range(20):
            model._modules["inner"].__class__ = Module
            gc.collect()
            model._modules["inner"].__class__ = type("Kind%d" % turn, (Module,), {})
            model()
            wait()
    """
    run(guard, program, python=python)
    types = [launch["layer_type"] for launch in guard.events("--kind", "launch")]
    assert types == [f"Kind{turn}" for turn in range(20)]


@pytest.mark.parametrize("sign", ["wait()", "time.sleep(0.02)"], ids=["another line", "a pause"])
def test_a_change_after_a_long_steady_loop_is_seen_at_once(guard, sign):
    program = f"""
        import time
        leaf = Module("kernel")
        model = Module(before=leaf)
        for step in range(2001):
            if step == 2000:
                model._modules = {{"after": leaf}}
                {sign}
            model()
            wait()
    """
    run(guard, program, flags=["--instant"])
    assert [layer for _, layer in layers(guard)] == ["before"] * 2000 + ["after"]


def test_a_name_follows_a_list_that_is_renumbered_between_two_calls(guard):
    program = """
        import random
        random.seed(1)
        blocks = [Module(inner=Module()) for _ in range(8)]
        model = numbered(blocks, "between")
        for turn in range(12):
            if turn % 3 == 0:
                blocks.pop(1)
            else:
                random.shuffle(blocks)
            model._modules = numbered(blocks)._modules
            for name, block in model._modules.items():
                block._modules["inner"].kernel = name + ".inner"
            model()
    """
    run(guard, program)
    named = [pair for pair in layers(guard) if pair[0] != "between"]
    assert len(named) == 66
    assert [pair for pair in named if pair[0] != pair[1]] == []


def test_a_change_is_seen_although_nothing_is_called_outside_the_model(guard):
    program = """
        import time
        leaf = Module("kernel")
        model = Module()
        for name in "abc":
            model._modules = {name: leaf}
            time.sleep(0.02)
            model()
    """
    run(guard, program)
    assert [layer for _, layer in layers(guard)] == list("abc")


def test_a_module_gets_its_own_name_once_its_caller_adopts_it(guard):
    program = """
        stranger = Module("kernel")
        class Caller(Module):
            def forward(self):
                stranger()
        caller = Caller(other=Module())
        model = Module(caller=caller)
        for _ in range(2):
            model()
            wait()
            caller._modules["list"] = numbered([stranger])
    """
    run(guard, program)
    assert [layer for _, layer in layers(guard)] == ["caller", "caller.list.0"]


def test_models_that_share_their_layers_can_take_turns(guard):
    # Reading every name at every turn would use up the time that is allowed for it.
    program = """
        class Task(Module):
            def step(self):
                self.forward()
        backbone = numbered([Module("kernel") for _ in range(100)])
        for task in [Task(a=backbone), Task(b=backbone)] * 1000:
            task.step()
    """
    run(guard, program, flags=["--instant"], GPUGUARD_LOG_SIZE="2M")
    expected = [f"{task}.{n}" for task in "ab" for n in range(100)]
    assert [layer for _, layer in layers(guard)[-200:]] == expected


@pytest.mark.parametrize("call", ["process_vm_readv", "process_vm_writev"])
def test_a_sandbox_that_forbids_reading_costs_one_notice(guard, call):
    number = {"x86_64": 310, "aarch64": 270}[platform.machine()] + call.endswith("writev")
    program = f"""
        import struct
        # A seccomp filter: load the call's number, and give EPERM for this one.
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, {number}), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == 0
        assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
        model = Module(a=Module("kernel"), b=Module("kernel"))
        for _ in range(2):
            model()
            wait()
    """
    assert run(guard, program).stderr.count("launches are shown with no layer") == 1
    assert layers(guard) == [("kernel", None)] * 4


@pytest.mark.parametrize("moved", ["__dict__", "_modules"])
def test_a_model_whose_dicts_keep_moving_keeps_its_names(guard, moved):
    # Reading every name at every step would use up the time that is allowed for it.
    program = f"""
        model, older = numbered([Module("kernel") for _ in range(200)]), []
        for step in range(1500):
            older.append(model.{moved})
            model.{moved} = dict(model.{moved})
            # At another line, so that no step shares the check of the one before.
            exec("\\n" * step + "wait()")
            model()
    """
    run(guard, program, flags=["--instant"], GPUGUARD_LOG_SIZE="2M")
    assert [layer for _, layer in layers(guard)[-200:]] == [str(n) for n in range(200)]


def test_another_thread_may_change_the_modules_meanwhile(guard):
    program = """
        import sys, threading
        class Parent(Module):
            def forward(self):
                self._modules["kept"]._modules["leaf"]()
        def churn():
            while True:
                model._modules["other"] = numbered([Module() for _ in range(6000)])
                model._modules = dict(reversed(model._modules.items()))
        sys.setswitchinterval(1e-5)
        model = Parent(kept=Module())
        threading.Thread(target=churn, daemon=True).start()
        leaves = [Module("k") for _ in range(150)]
        for leaf in leaves:
            model._modules["kept"]._modules["leaf"] = leaf
            model()
    """
    run(guard, program)
    found = {layer for _, layer in layers(guard)}
    assert "kept.leaf" in found
    assert found <= {"kept.leaf", ""}


PACKAGES = {
    "blocks.py": """
        class Activation(Module):
            def forward(self):
                launch("act")
    """,
    "modeling.py": """
        import blocks
        def checked(function):
            def anything(*args, **kwargs):
                return function(*args, **kwargs)
            return anything
        class Mlp(Module):
            def forward(self):
                self._modules["act"]()
        class Net(Module):
            @checked
            def forward(self):
                self._modules["mlp"]()
        def make():
            return Net(mlp=Mlp(act=blocks.Activation()))
    """,
    "runner.py": """
        def helper():
            launch("helped")
        def start(function):
            function()
        def train(model):
            start(model)
    """,
}


def test_the_models_line_is_shown_wherever_it_is_installed(guard):
    program = """
        import modeling, runner
        runner.helper()
        wait()
        runner.train(modeling.make())
        wait()
    """
    verdict = run(guard, program, PACKAGES, flags=["--fault", "act"]).stderr
    frames = re.findall(r"(\w+\.py:\d+ in \S+)    ", verdict)
    assert frames == [
        "blocks.py:5 in forward",
        "modeling.py:10 in forward",
        "modeling.py:14 in forward",
        "job.py:6 in <module>",
    ]
    assert "in layer     mlp.act (Activation)\n" in verdict
    assert "in anything" not in guard.cli("report").stdout
    assert "in anything" in guard.cli("report", "--full-stacks").stdout
    places = re.findall(r" at (.*)", guard.cli("events", "--kind", "launch").stdout)
    assert places == ["job.py:4 in <module>", "modeling.py:10 in forward (mlp.act)"]


@pytest.mark.parametrize("depth", [40, 1000])
def test_a_deep_models_suspects_are_grouped(guard, depth):
    program = f"""
        numbered([Module(mlp=Module("same")) for _ in range({depth})])()
        launch("last")
        wait()
    """
    verdict = run(guard, program, flags=["--fault", "last"], GPUGUARD_LOG_SIZE="4M").stderr
    finding = guard.report()["processes"][0]["findings"][0]
    found = [(s["layer"], s["count"]) for s in finding["suspects"] if s["kernel"] == "same"]
    assert finding["doubts"] == []
    assert "*.mlp" in verdict
    if depth == 40:
        assert sorted(found) == sorted((f"{n}.mlp", 1) for n in range(depth))
    else:
        assert found == [(None, depth)]


# As much of IPython's shell as leads to a cell.
SHELL = """
    import linecache, sys
    class Compiler:
        def __init__(self):
            self._filename_map = {}
    class Shell:
        def __init__(self):
            self.compile = Compiler()
            self.scope = {"get_ipython": self.get_ipython, "launch": launch, "wait": wait}
        def get_ipython(self):
            return self
        def run_cell(self, text):
            number = len(self.compile._filename_map) + 1
            name = f"/tmp/ipykernel_7/{number * 1111}.py"
            self.compile._filename_map[name] = number
            linecache.cache[name] = (len(text), None, text.splitlines(True), name)
            exec(compile(text, name, "exec"), self.scope)
"""
CELLS = ["def step():\n    launch('bad' if dict(token='hunter2') else '')", "\nstep()  # é\nwait()"]


def expect_cells(guard):
    report = guard.cli("report").stdout
    assert "launched at  Cell In[1]:2 in step    launch('bad' if" in report
    assert re.search(r"Cell In\[2\]:[12] in <module>    step\(\)  # é", report)
    assert b"hunter2" not in guard.log_files()[0].read_bytes()
    frame = guard.events("--kind", "launch")[0]["site"]["python"][1]
    assert frame["cell"] == 1


@every_python
def test_a_cell_is_shown_with_its_source(guard, python):
    packages = {"shell.py": SHELL + f"    CELLS = {CELLS!r}"}
    program = "import shell\nlist(map(shell.Shell().run_cell, shell.CELLS))"
    run(guard, program, packages, python, ["--fault", "bad"])
    expect_cells(guard)


@pytest.mark.downloads
def test_a_cell_of_a_real_kernel(guard):
    cells = ["from torch import launch, wait\n" + CELLS[0].replace("\n   ", ""), CELLS[1]]
    program = f"""
        from jupyter_client.manager import start_new_kernel
        manager, client = start_new_kernel(kernel_name="python3")
        for cell in {cells!r}:
            assert client.execute_interactive(cell)["content"]["status"] == "ok"
        manager.shutdown_kernel()
    """
    run(
        guard,
        program,
        python=Guard.downloads / "notebook/bin/python",
        flags=["--fault", "bad"],
        HOME=guard.folder,
    )
    report = guard.cli("report").stdout
    assert "launched at  Cell In[1]:2 in step    def step(): launch('bad'" in report
    assert re.search(r"Cell In\[2\]:[12] in <module>    step\(\)  # é", report)
    assert "interactiveshell" not in report


AUTOGRAD = """
    #include <cstdint>
    #include <memory>
    namespace at {
    namespace sequence_number { uint64_t get_and_increment() { static uint64_t n; return n++; } }
    struct RecordFunction { static uint64_t currentThreadId(); };
    uint64_t RecordFunction::currentThreadId() { return 1; }
    }
    namespace torch::autograd {
    struct GraphTask; struct InputBuffer {}; struct ReadyQueue;
    struct Node { uint64_t base[BASE], number, between[2], maker; void (*run)(); };
    struct Engine {
      void evaluate_function(std::shared_ptr<GraphTask>&, Node*, InputBuffer&,
                             const std::shared_ptr<ReadyQueue>&);
    };
    void Engine::evaluate_function(std::shared_ptr<GraphTask>&, Node* node, InputBuffer&,
                                   const std::shared_ptr<ReadyQueue>&) { node->run(); }
    static Node node;
    extern "C" void forward() { node = {{}, at::sequence_number::get_and_increment(), {}, 1}; }
    extern "C" void backward(void (*run)()) {
      std::shared_ptr<GraphTask> task;
      InputBuffer inputs;
      node.run = run;
      Engine().evaluate_function(task, &node, inputs, {});
    }
    }
"""


@pytest.mark.parametrize(("base", "known"), [(3, True), (4, False)])
def test_an_unknown_layout_of_nodes_costs_one_notice(guard, base, known):
    (guard.folder / "autograd.cpp").write_text(AUTOGRAD)
    library = guard.folder / "libautograd.so"
    build = ["g++", "-std=c++17", "-shared", "-fPIC", f"-DBASE={base}", "-o", library]
    assert guard.execute([*build, guard.folder / "autograd.cpp"]).returncode == 0
    program = f"""
        import ctypes
        autograd = ctypes.CDLL("{library}")
        launch("first")
        for _ in range(3):
            autograd.forward()
            autograd.backward(ctypes.CFUNCTYPE(None)(lambda: launch("gradient")))
    """
    stderr = run(guard, program).stderr
    assert stderr.count("cannot follow the autograd nodes") == (0 if known else 1)
    sites = [e.get("forward_site", {}).get("summary") for e in guard.events("--kernel", "gradient")]
    assert sites == ["job.py:7 in <module>" if known else None] * 3
