"""pytest --gpuguard. Pytest imports this in every run, so all but the flag is in _pytest_run."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gpuguard").addoption(
        "--gpuguard",
        action="store_true",
        help="record GPU calls, and fail the test that launched a faulting kernel",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Before conftest.py can use a GPU.
    if early_config.known_args_namespace.gpuguard:
        from ._pytest_run import start

        start(early_config)
