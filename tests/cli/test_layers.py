"""The check of the layering that scripts/lint runs, on small trees."""

import sys

import pytest


def check(guard, files):
    for name, included in files.items():
        (guard.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (guard.folder / name).write_text(f"#include <sys/wait.h>\n#include {included}\n")
    return guard.execute([sys.executable, guard.root / "scripts/lib/layers.py", guard.folder])


def test_what_the_layout_allows_passes(guard):
    allowed = {
        "src/log/reader.cpp": '"base/text.h"',
        "src/preload/verdict/verdict.cpp": '"analysis/render/text.h"',
        "src/preload/policy/oom/rule.cpp": '"preload/policy/oom/rule.h"',
        "src/preload/policy/oom/raise.cpp": '"gpuguard/gpuguard.h"',
        "src/preload/policy/sync/sync.cpp": '"preload/policy/policy.h"',
        "src/preload/engine/engine.cpp": '"preload/policy/oom/rule.h"',
        "hooks/cuda/gpu.cpp": '"preload/engine/engine.h"',
        "src/cli/main.cpp": '"analysis/render/text.h"',
    }
    result = check(guard, allowed)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("file", "included", "rule"),
    [
        ("src/base/text.h", '"log/format.h"', "base lies below log"),
        ("src/model/ledger.cpp", "<analysis/diagnose/job.h>", "model lies below analysis"),
        ("src/preload/record/gpu.h", '"hooks/abi.h"', "preload lies below hooks"),
        ("hooks/cuda/runtime.inc", '"cli/subprocess.h"', "hooks lies below cli"),
        ("src/cli/selftest/gpu.h", '"hooks/abi.h"', "nothing of the preload"),
        ("src/cli/main.cpp", '"src/preload/stacks/native.h"', "nothing of the preload"),
        ("src/preload/engine/engine.cpp", '"analysis/render/text.h"', "only verdict"),
        ("src/preload/policy/oom/oom.cpp", '"preload/engine/engine.h"', "not include the engine"),
        ("src/preload/policy/oom/oom.cpp", '"preload/policy/sync/sync.h"', "not include another"),
        ("src/preload/policy/oom/oom.cpp", '"../sync/sync.h"', "not include another"),
        ("src/stray/file.cpp", '"base/text.h"', "in no layer"),
    ],
)
def test_each_rule_can_fail(guard, file, included, rule):
    result = check(guard, {"src/preload/policy/sync/sync.h": "<vector>", file: included})
    [line] = result.stdout.splitlines()
    assert (result.returncode, line.startswith(f"{file}:"), rule in line) == (1, True, True)


def test_a_folder_without_sources_fails(guard):
    assert check(guard, {}).returncode == 1
