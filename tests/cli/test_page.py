import os
import re
import signal
import subprocess
import sys
import time

import pytest
from browser import Browser
from views import HOST, SHOWN, record, record_hang

pytestmark = pytest.mark.downloads

# The least contrast between any text and what lies behind it, as WCAG counts it.
CONTRAST = """(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const light = colours => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => v / 255)
        .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const texts = [...document.querySelectorAll('body :not(title)')]
      .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()));
  return Math.min(...texts.map(e => {
    const style = getComputedStyle(e);
    const ratio = light([e instanceof SVGElement ? style.fill : style.color]) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def show(guard, browser, *paths, status=1):
    """Opens the report, after checking what holds for every page."""
    page = guard.folder / "report.html"
    result = guard.cli("report", "--html", page, *paths)
    assert result.returncode == status, result.stderr
    assert page.stat().st_size < 1 << 20
    page.read_text(encoding="utf-8", errors="strict")
    backgrounds = set()
    for width, scheme in ((340, "dark"), (1100, "light")):
        browser.open(page, width, scheme)
        browser.each("details", "e.open = true")
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert browser.evaluate(CONTRAST) >= 4.5
        backgrounds |= set(browser.each("body", "getComputedStyle(e).backgroundColor"))
        requests = browser.seen("Network.requestWillBeSent")
        assert [request["request"]["url"] for request in requests] == [page.as_uri()]
        assert browser.seen("Log.entryAdded") == []
    assert len(backgrounds) == 2
    assert len(browser.each("h1")) == 1
    assert all(browser.each("a", "!!document.getElementById(e.getAttribute('href').slice(1))"))
    return page


def test_a_fault(guard, browser):
    record(guard, "fault", GPUGUARD_SYNC="1")
    show(guard, browser)
    assert browser.each("h1") == ["illegal memory access (cudaErrorIllegalAddress) on GPU 0"]
    words = "".join(browser.each(".verdict")[0].split())
    verdict = guard.cli("report").stdout.split("\ngpuguard: ")[1].split("\n\n")[0]
    for line in verdict.splitlines()[1:]:
        assert "".join(line.split()) in words

    (scatter,) = guard.events("--kernel", "scatter")
    lane = "e.closest('svg').previousElementSibling.textContent"
    assert browser.each("rect.culprit", f"[e.textContent, {lane}]") == [
        ["scatter", f"GPU 0, stream {scatter['stream']}"]
    ]
    assert len(browser.each(".lane a")) == len(browser.each(".call")) == len(guard.events())
    assert "when each call was made on the CPU" in browser.each("#timeline .note")[0]


def test_marks_lie_in_the_order_of_the_calls_and_only_suspects_are_marked(guard, browser):
    record(guard, "fault")
    show(guard, browser)
    marks = browser.each(".lane a", "[+e.getAttribute('href').slice(4), e.firstChild.getBBox().x]")
    places = [x for _, x in sorted(marks)]
    assert places == sorted(places)
    assert places[-1] - places[0] > 500
    assert browser.each(".call.suspect .what code") == ["scale", "scale", "scatter"]
    assert browser.each("rect.culprit") == []


def test_a_clean_run(guard, browser):
    record(guard, "train")
    show(guard, browser, status=0)
    assert browser.each("h1") == ["No failure found"]
    assert browser.each(".moment, .band, #ranks") == []
    assert "cuMemFree" in browser.each("#details")[0]


def test_the_details_of_a_stopped_process_say_what_the_terminal_does(guard, browser):
    command = guard.simulated(sys.executable, "-S", HOST, "wrong_device")
    variables = guard.environment(LD_PRELOAD=guard.preload, SIMGPU_HANG="scatter")
    with subprocess.Popen(command, env=variables) as process:
        try:
            deadline = time.monotonic() + 60
            while "possible hang" not in guard.cli("report").stdout:
                assert time.monotonic() < deadline
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            text = guard.cli("report").stdout
            show(guard, browser, status=0)
        finally:
            process.kill()
    details = browser.each("#details")[0]
    assert re.search(r"Thread \d+ is inside cuCtxSynchronize at .*", text)[0] in details
    assert re.search(r"InvalidDevice at .*\n +(.*)", text)[1] in details


def test_memory_by_site_when_it_runs_out(guard, browser):
    record(guard, "oom", flags=["--memory", "1G"])
    show(guard, browser)
    assert "out of memory" in browser.each("h1")[0]
    rows = browser.each("#memory tr:has(td)", "[...e.cells].map(cell => cell.textContent)")
    held = {re.search(r" in (\w+)", site)[1]: size for site, size, _ in rows}
    assert held == {"allocate_cache": "704 MiB", "allocate_weights": "256 MiB"}
    # The layer in front is the first site alone, and the one behind it reaches the peak.
    assert browser.each(".areas path", "e.getBBox().height") == [1000, round(1000 * 704 / 960)]
    assert browser.each(".call.key .what code") == ["cuMemAlloc_v2"]


def test_a_hang_leaves_room_for_the_calls_before_it(guard, browser):
    record_hang(guard)
    show(guard, browser)
    assert browser.each("h1")[0].startswith("hang: cuCtxSynchronize has not returned")
    assert browser.each(".call.open .what code") == ["cuCtxSynchronize"]
    assert "scatter" in browser.each(".call.unproved .what code")
    assert max(browser.each("rect.open", "e.getBBox().x")) > 500


def test_a_full_log_with_hundreds_of_suspects(guard, browser):
    record(guard, "flood", 6000, GPUGUARD_LOG_SIZE="1M")
    show(guard, browser)
    assert "the log keeps" in browser.each("#details")[0]
    assert "left out" in browser.each(".verdict .note")[0]
    assert "rerun with" in browser.each(".verdict .next")[0]
    assert any("other streams" in name for name in browser.each(".lanes .name"))


def test_ranks(guard, browser):
    job = {"WORLD_SIZE": 4, "TORCHELASTIC_RUN_ID": "job", "MASTER_PORT": 1}
    for rank, story in ((0, "train"), (2, "fault"), (3, "train")):
        record(guard, story, RANK=rank, **job)
    show(guard, browser, guard.logs)
    assert browser.each(".ranks span", "e.title") == [
        "rank 0: finished",
        "rank 1: missing",
        "rank 2: failed",
        "rank 3: finished",
    ]
    assert browser.each(".group .who") == ["rank 2", "ranks 0, 3", "rank 1"]
    assert browser.each(".verdict .process")[0].startswith("rank 2, ")


def test_labels(guard, browser):
    record(guard, "labelled")
    show(guard, browser)
    assert browser.each(".span text") == ["warm up", "step <1>"]
    assert all('during "step <1>"' in row for row in browser.each(".call.suspect"))


def test_hostile_names_stay_text(guard, browser):
    log = record(guard, "hostile", fault="evil*")
    log.rename(log.with_name("<img src=x>\x1b\u202e.gpuguard"))
    show(guard, browser, guard.logs)
    assert browser.each("script, img, body style, [onerror]") == []
    assert SHOWN in browser.each(".verdict .culprit")[0]
    assert SHOWN[:60] in browser.each("rect.culprit")[0]
    assert SHOWN.replace("/", "|")[:60] in browser.each("#memory td")[0]
    assert r"<img src=x>\x1b\xe2\x80\xae.gpuguard" in browser.each("#details")[0]


def test_the_policy_would_stop_markup_that_got_through(guard, browser):
    record(guard, "train")
    page = show(guard, browser, status=0)
    planted = "<script>document.title = 'ran'</script><style>h1 {display: none}</style>"
    page.write_text(page.read_text().replace("<main>", "<main>" + planted))
    browser.open(page)
    assert browser.evaluate("document.title") == "gpuguard: No failure found"
    assert browser.each("h1", "getComputedStyle(e).display") == ["block"]
