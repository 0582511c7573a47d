import json
import shutil
from pathlib import Path

import pytest
from browser import Browser
from views import SHOWN, on_terminal, record, record_hang

THREAD_SLICES = """slice JOIN thread_track ON slice.track_id = thread_track.id
    JOIN thread USING (utid) JOIN process USING (upid)"""


class Perfetto:
    """Perfetto's trace processor, as its web page runs it."""

    def __init__(self, browser):
        self.browser = browser

    def load(self, guard, *arguments):
        trace = guard.folder / "trace.json"
        assert guard.cli("export", "-o", trace, *arguments).returncode == 0
        engine = guard.downloads.resolve() / "perfetto/engine_bundle.js"
        self.browser.evaluate(f"load({json.dumps(engine.as_uri())}, {json.dumps(trace.as_uri())})")
        assert self.rows("name, value", "stats WHERE severity != 'info' AND value != 0") == []

    def rows(self, columns, rest):
        sql = f"SELECT json_group_array(json(r)) FROM (SELECT json_array({columns}) r FROM {rest})"
        return self.browser.evaluate(f"query({json.dumps(sql)})")


def argument(name):
    return f"extract_arg(slice.arg_set_id, 'args.{name}')"


@pytest.fixture(scope="module")
def perfetto(tmp_path_factory):
    folder = tmp_path_factory.mktemp("perfetto")
    script = Path(__file__).with_name("trace_processor.js").resolve()
    (folder / "host.html").write_text(f'<script src="{script.as_uri()}"></script>')
    browser = Browser(folder / "profile")
    browser.open(folder / "host.html")
    yield Perfetto(browser)
    browser.close()


@pytest.mark.downloads
def test_perfetto_reads_every_call_and_the_fault(guard, perfetto):
    record(guard, "fault", GPUGUARD_SYNC="1")
    perfetto.load(guard)
    events = guard.events()

    calls = perfetto.rows(
        f"{argument('sequence')}, tid, category, {argument('site')}, dur",
        f"{THREAD_SLICES} WHERE thread.name GLOB 'CPU thread *' ORDER BY {argument('sequence')}",
    )
    assert calls == [
        [e["sequence"], e["thread"], e["kind"], e["site"]["summary"], e["duration_ns"]]
        for e in events
    ]
    submitted = perfetto.rows(
        "thread.name, slice.name, dur",
        f"{THREAD_SLICES} JOIN flow ON slice_in = slice.id WHERE {argument('role')} NOT NULL",
    )
    (scatter,) = guard.events("--kernel", "scatter")
    assert submitted == [[f"Submitted to GPU 0, stream {scatter['stream']}", "scatter", 0]]
    ((verdict,),) = perfetto.rows(argument("verdict"), "slice WHERE category = 'finding'")
    assert "Faulting kernel (certain, by sync mode): scatter" in verdict

    counters = perfetto.rows(
        "name, max(value)",
        "counter JOIN counter_track ON track_id = counter_track.id GROUP BY name",
    )
    assert sorted(peak / 2**20 for _, peak in counters) == [128, 256, 384]
    assert any("in allocate_cache" in name for name, _ in counters)


@pytest.mark.downloads
def test_perfetto_keeps_processes_apart_and_shows_an_open_call(guard, perfetto):
    log = record(guard, "hostile", fault="evil*", RANK=1)
    # As the same pid on another host would be.
    shutil.copy(log, log.with_name("copy.gpuguard"))
    record_hang(guard)
    perfetto.load(guard, guard.logs)
    names = perfetto.rows("slice.name, upid", f"{THREAD_SLICES} WHERE category = 'launch'")
    assert len({upid for name, upid in names if name.startswith(SHOWN[:70])}) == 2
    assert perfetto.rows("name", "slice WHERE dur = -1") == [["cuCtxSynchronize"]]


@pytest.mark.downloads
def test_perfetto_shows_labels(guard, perfetto):
    record(guard, "labelled")
    perfetto.load(guard)
    assert perfetto.rows("name", "slice WHERE category = 'label'") == [["warm up"], ["step <1>"]]
    assert perfetto.rows(argument("label"), "slice WHERE name = 'scatter' AND dur > 0") == [
        ["step <1>"]
    ]


def test_the_trace_goes_to_stdout_and_takes_filters(guard):
    record(guard, "train")
    trace = json.loads(guard.cli("export", "--kernel", "fill", "--last", 3).stdout)
    calls = [event for event in trace["traceEvents"] if event.get("cat") == "launch"]
    assert [call["name"] for call in calls] == ["fill"] * 3
    assert "not when work ran on the GPU" in trace["metadata"]["times"]


def test_a_terminal_gets_no_trace(guard):
    record(guard, "train")
    assert on_terminal(guard, "export").startswith("gpuguard: a trace is not for a terminal")


def test_an_unreadable_log_is_named_and_the_rest_is_exported(guard):
    record(guard, "train")
    (guard.logs / "bad.gpuguard").write_text("nothing")
    result = guard.cli("export", guard.logs)
    assert result.returncode == 2
    assert "bad.gpuguard" in result.stderr
    assert any(event["name"] == "fill" for event in json.loads(result.stdout)["traceEvents"])
