"""Logs that were cut, overwritten or killed in the making, and files that are no logs."""

import json
import os
import random
import struct
import subprocess
import time

import log_layout as layout
import pytest

SECTOR = 512


def verdicts(process):
    return [
        (finding["kind"], finding["certain"], [each["kernel"] for each in finding["suspects"]])
        for finding in process["findings"]
    ]


def certainties(process):
    return [verdict for verdict in verdicts(process) if verdict[1]]


def report_on(guard, copies):
    """The processes of one report on all of them. Each copy is either there or refused."""
    folder = guard.folder / "copies"
    folder.mkdir()
    for name, content in copies:
        (folder / f"{name}.gpuguard").write_bytes(content)
    result = guard.cli("report", "--json", folder)
    assert result.returncode == 2, result.stderr
    processes = {process["log"]: process for process in json.loads(result.stdout)["processes"]}
    for path in folder.iterdir():
        sound = str(path) in processes and not processes[str(path)]["damage"]
        assert sound != (f"{path}: " in result.stderr), path
        path.unlink()
    return processes.values()


def mishaps(log):
    """What disks and transfers do: each sector that holds anything is lost in three ways."""
    noise = random.Random(1)
    for at in range(0, len(log), SECTOR):
        if any(log[at : at + SECTOR]):
            yield f"zeroed-{at}", log[:at] + bytes(SECTOR) + log[at + SECTOR :]
            yield f"garbled-{at}", log[:at] + noise.randbytes(SECTOR) + log[at + SECTOR :]
            yield f"cut-{at}", log[: at + noise.randrange(SECTOR)]


@pytest.mark.parametrize("sample", layout.SAMPLES)
def test_damage_is_either_reported_or_changes_no_verdict(guard, sample):
    path = layout.record(guard, sample)
    (original,) = guard.report(path)["processes"]
    assert original["damage"] == []
    assert bool(original["findings"]) == (sample != "healthy")

    processes = report_on(guard, mishaps(path.read_bytes()))
    damaged = [process for process in processes if process["damage"]]
    assert len(damaged) > 10
    for process in processes:
        if process["damage"]:
            assert certainties(process) == [], process["log"]
        else:
            assert certainties(process) == certainties(original), process["log"]
            # The accounts change with every call, and so have no checksum.
            if sample != "leak":
                assert bool(process["findings"]) == bool(original["findings"]), process["log"]


@pytest.mark.parametrize("sample", ["certain", "suspects"])
def test_no_flipped_bit_makes_a_fault_certain_or_hides_it(guard, sample):
    path = layout.record(guard, sample)
    (original,) = guard.report(path)["processes"]
    log = path.read_bytes()
    evidence = layout.sections_of(log)[layout.EVIDENCE]
    places = [*range(layout.SECTIONS, layout.HEADER_SIZE), *range(evidence.offset, evidence.end)]

    def flips():
        for at in (at for at in places if log[at]):
            yield f"flipped-{at}", log[:at] + bytes([log[at] & log[at] - 1]) + log[at + 1 :]

    for process in report_on(guard, flips()):
        assert certainties(process) in ([], certainties(original)), process["log"]
        assert process["damage"] or verdicts(process) == verdicts(original), process["log"]


def cut(guard, sample, size_of):
    log = layout.record(guard, sample).read_bytes()
    path = guard.folder / "cut"
    path.write_bytes(log[: size_of(layout.sections_of(log))])
    return path


def test_a_cut_log_gives_the_fault_and_says_what_is_lost(guard):
    path = cut(guard, "certain", lambda sections: sections[layout.HEAP].offset)
    result = guard.cli("report", path)
    assert result.returncode == 2
    assert "illegal memory access (cudaErrorIllegalAddress) on GPU 0" in result.stdout
    assert "(certain" not in result.stdout
    assert "Lost in whole or in part: names and call sites" in result.stdout
    assert f"cut short: {path.stat().st_size} of 262144 bytes" in result.stderr
    assert [event["kind"] for event in guard.events(path)] == [e["kind"] for e in guard.events()]


def test_a_log_that_lost_only_unused_space_keeps_its_verdict(guard):
    path = cut(guard, "certain", lambda s: s[layout.HEAP].offset + s[layout.HEAP].used)
    result = guard.cli("report", path)
    assert result.returncode == 1
    assert "Faulting kernel (certain" in result.stdout
    assert "Only unused space is lost" in result.stdout


@pytest.mark.parametrize("command", ["report", "events", "memory"])
def test_a_cut_log_is_never_all_well(guard, command):
    result = guard.cli(command, cut(guard, "oom", lambda sections: sections[layout.OOMS].offset))
    assert result.returncode == 2
    assert "cut short" in result.stderr
    assert "No failure found" not in result.stdout


def test_a_job_with_a_damaged_log_is_not_all_well(guard):
    ranks = (
        'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1 "$0" & done; wait'
    )
    guard.run("sh", "-c", ranks, guard.scenario("every_kind_cuda"), GPUGUARD_LOG_SIZE="256K")
    os.truncate(guard.log_files()[0], 100_000)
    result = guard.cli("report", guard.logs)
    assert result.returncode == 2
    assert "damaged" in result.stdout


def test_a_log_that_was_sent_as_text_is_not_believed(guard):
    path = layout.record(guard, "certain")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    result = guard.cli("report", path)
    assert result.returncode == 2
    assert "has grown by" in result.stderr
    assert "(certain" not in result.stdout


def test_a_finding_of_an_unknown_kind_is_damage(guard):
    path = layout.record(guard, "refused")
    log = bytearray(path.read_bytes())
    layout.remove_seals(log)
    log[layout.sections_of(log)[layout.CHECKS].offset + 760] = 0x6F
    path.write_bytes(log)
    assert "findings of GPUGUARD_CHECK: 1 record is lost" in guard.cli("report", path).stdout


def test_a_copy_without_its_markers_still_shows_the_work_in_flight(guard):
    log = layout.record(guard, "killed")
    copy = guard.folder / "copy"
    content = log.read_bytes()
    copy.write_bytes(content)
    # While the side file is there, a copy may look at it, but must leave it to the original.
    before = verdicts(guard.report(copy)["processes"][0])
    assert copy.read_bytes() == content
    assert verdicts(guard.report(log)["processes"][0]) == before

    (process,) = guard.report(copy)["processes"]
    assert [kind for kind, _, _ in verdicts(process)] == ["unfinished"]
    assert set(before[0][2]) <= set(verdicts(process)[0][2])
    assert any("markers are not in this file" in notice for notice in process["notices"])


def refusal(guard, path):
    # Far less than the sparse files would need if they were read.
    limited = ["bash", "-c", 'ulimit -d 262144 -t 10; exec "$@"', "-", guard.command]
    result = guard.execute([*limited, "report", path])
    assert result.returncode == 2, result.stderr
    assert "No failure found" not in result.stdout
    return result.stderr


def sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def test_what_is_not_a_log_is_refused(guard):
    os.mkfifo(guard.folder / "fifo")
    assert "not a regular file" in refusal(guard, guard.folder / "fifo")
    assert "not a regular file" in refusal(guard, "/dev/zero")
    (guard.folder / "outer/inner.gpuguard").mkdir(parents=True)
    assert "not a regular file" in refusal(guard, guard.folder / "outer")
    assert "no logs here" in refusal(guard, guard.folder / "outer/inner.gpuguard")
    (guard.folder / "loop").symlink_to("loop")
    assert "Too many levels of symbolic links" in refusal(guard, guard.folder / "loop")
    file = guard.folder / "file"
    assert "the file is empty" in refusal(guard, sparse(file, b"", 0))
    assert "not a gpuguard log" in refusal(guard, sparse(file, b"", 4 << 30))
    assert "inside its header" in refusal(guard, sparse(file, b"GPUGUARD", 100))


def test_a_log_past_the_limits_is_refused(guard):
    log = bytearray(layout.record(guard, "healthy").read_bytes())
    file = guard.folder / "file"
    assert "it has 1 TiB, and a log 4 GiB at most" in refusal(guard, sparse(file, log, 1 << 40))
    struct.pack_into("<Q", log, layout.FILE_SIZE, 8 << 30)
    assert "claims to have 8 GiB" in refusal(guard, sparse(file, log, len(log)))
    log[8] = 3
    assert "has format 3, and this gpuguard reads formats 1 to 2" in refusal(
        guard, sparse(file, log, 9000)
    )


@pytest.mark.parametrize("index", [layout.EVENTS, layout.STREAMS, layout.EVIDENCE, layout.CHECKS])
def test_a_section_that_claims_gigabytes_of_nothing_is_not_read(guard, index):
    log = bytearray(layout.record(guard, "certain").read_bytes())
    struct.pack_into("<Q", log, layout.FILE_SIZE, 4 << 30)
    size = {layout.EVENTS: 128, layout.STREAMS: 32, layout.EVIDENCE: 184, layout.CHECKS: 768}[index]
    count = (2 << 30) // size
    layout.put_section(log, index, layout.Section(1 << 20, size, count, count, 0))
    assert "damaged" in refusal(guard, sparse(guard.folder / "file", log, 4 << 30))


def test_a_writer_can_be_killed_at_a_thousand_random_moments(guard):
    program = guard.scenario("kills_writers")
    result = guard.run(program, 1000, flags=["--instant"], GPUGUARD_LOG_SIZE="256K", timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    words = result.stdout.split()
    counts = dict(zip(words[::2], map(int, words[1::2])))
    assert counts["live_reads"] == 800
    assert counts["logs"] >= 800
    assert counts["wrapped"] >= 300


def test_the_command_reads_a_log_while_it_is_written(guard):
    command = guard.simulated(guard.scenario("kills_writers"), 0, flags=["--instant"])
    variables = guard.environment(LD_PRELOAD=guard.preload, GPUGUARD_LOG_SIZE="256K")
    with subprocess.Popen(command, env=variables) as writer:
        try:
            seen = set()
            while len(seen) < 100:
                assert writer.poll() is None
                if not guard.log_files():
                    time.sleep(0.01)
                    continue
                events = guard.events("--last", "40")
                sequences = [event["sequence"] for event in events]
                assert sequences == sorted(set(sequences))
                for copy in (event for event in events if event["kind"] == "copy"):
                    assert int(copy["source"], 16) - int(copy["address"], 16) == 1 << 24
                seen.update(sequences)
            (process,) = guard.report()["processes"]
            assert (process["state"], process["damage"]) == ("running", [])
        finally:
            writer.kill()


def test_the_page_of_a_damaged_log_does_not_say_that_all_was_well(guard):
    path = cut(guard, "healthy", lambda sections: sections[layout.HEAP].offset)
    result = guard.cli("report", "--html", "-", path)
    assert result.returncode == 2
    assert "No failure in what is left of a damaged log" in result.stdout
    assert "left out" not in result.stdout
    assert result.stderr.count("cut short") == 1
