"""Holds our reading of Python stacks against sys._getframe. Argument: the probe library."""

import asyncio
import atexit
import ctypes
import os
import sys
import threading
import unittest

PROBE = sys.argv.pop(1)
RELEASING_GIL = ctypes.CDLL(PROBE)
HOLDING_GIL = ctypes.PyDLL(PROBE)
for library in (RELEASING_GIL, HOLDING_GIL):
    library.Describe.restype = ctypes.c_char_p

stack_of_fingerprint = {}
mismatches = []


def expected_stack(frame):
    lines = []
    while frame:
        code = frame.f_code
        text = "|".join((code.co_filename, code.co_name, str(frame.f_lineno or 0)))
        lines.append(text.encode("utf-8", "surrogateescape"))
        frame = frame.f_back
    return lines


def check(limit=1000):
    """Notes mismatches in a list, since threads and finalizers swallow exceptions."""
    for probe in (RELEASING_GIL, HOLDING_GIL):
        text, expected = probe.Describe(limit), expected_stack(sys._getframe())
        fingerprint, *stack = text.split(b"\n")
        if stack != expected[:limit] or fingerprint == b"0":
            mismatches.append((stack, expected))
        if stack_of_fingerprint.setdefault(fingerprint, expected) != expected:
            mismatches.append((stack_of_fingerprint[fingerprint], expected))
    return fingerprint


def run(source, file="generated.py"):
    scope = {"check": check}
    exec(compile(source, file, "exec"), scope)  # noqa: S102
    scope.clear()


def recurse(depth, limit=1000):
    return recurse(depth - 1, limit) if depth else check(limit)


class Stacks(unittest.TestCase):
    def setUp(self):
        mismatches.clear()
        stack_of_fingerprint.clear()

    def tearDown(self):
        self.assertTrue(stack_of_fingerprint)
        self.assertEqual(mismatches[:1], [])

    def test_depths_and_limits(self):
        for depth in range(0, 600, 37):
            for limit in (0, 1, 5, 1000):
                recurse(depth, limit)

    def test_one_site_keeps_its_fingerprint(self):
        self.assertLess(len({check() for _ in range(200)}), 5)

    def test_code_that_is_compiled_again_keeps_its_fingerprint(self):
        codes = [compile("check()", "again.py", "eval") for _ in range(50)]
        self.assertLess(len({eval(code) for code in codes}), 5)  # noqa: S307

    def test_generators(self):
        def inner():
            try:
                yield check()
            finally:
                check()

        def outer():
            yield from inner()
            yield sum(1 for _ in range(3) if check())

        for _ in range(50):
            list(outer())
        thrown = outer()
        next(thrown)
        with self.assertRaises(KeyError):
            thrown.throw(KeyError())

    def test_coroutines(self):
        async def numbers():
            for _ in range(5):
                await asyncio.sleep(0)
                yield check()

        async def task():
            async for _ in numbers():
                check()

        async def main():
            await asyncio.gather(task(), task())

        asyncio.run(main())

    def test_calls_that_the_interpreter_specialises(self):
        class Thing:
            def __init__(self):
                check()

            @property
            def value(self):
                return check()

            def __getitem__(self, index):
                return sorted([1], key=lambda _: check())

            def __del__(self):
                check()

        def dies_with_its_frame():
            thing = Thing()
            return thing.value, thing[0]

        for _ in range(200):
            dies_with_its_frame()

    def test_threads(self):
        together = threading.Barrier(24)

        def work(depth):
            together.wait()
            for _ in range(20):
                recurse(depth)
                run("check()")
            together.wait()

        threads = [threading.Thread(target=work, args=(n,)) for n in range(together.parties)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def test_code_that_comes_and_goes(self):
        for n in range(300):
            run("\n" * (n % 7) + "check()")
        for n in range(300):
            run("check()", f"file{n:03}.py")
        for n in range(300):
            run(f"def f{n:03}(): check()\nf{n:03}()")

    def test_long_jumps_between_lines(self):
        gap, padding = "\n" * 5000, "x = 1; " * 400
        run(f"for _ in range(2):{gap} {padding}check()\n check({gap}1000{gap})\ncheck()")

    def test_names_that_are_not_ascii(self):
        class Subclass(str):
            pass

        raw = b"/caf\xe9/\xff.py".decode("utf-8", "surrogateescape")
        for file in ("/café.py", "/模型.py", "/🚀.py", raw):
            run("def größe_層(): check()\ngröße_層()", file)
        code = compile("check()", "", "exec").replace(co_filename=Subclass("/süb.py"))
        exec(code, {"check": check})  # noqa: S102

    def test_under_a_tracer(self):
        def tracer(frame, event, argument):
            check()
            return tracer

        sys.settrace(tracer)
        try:
            run("def f(x):\n def g(): yield x\n return list(g())\nf(1)")
        finally:
            sys.settrace(None)

    def test_after_fork(self):
        check()
        child = os.fork()
        if child == 0:
            recurse(3)
            os._exit(len(mismatches))
        self.assertEqual(os.waitpid(child, 0)[1], 0)


class CallsAtShutdown:
    def __del__(self, describe=HOLDING_GIL.Describe):
        describe(100)


def check_at_exit():
    check()
    if mismatches:
        os._exit(1)


if __name__ == "__main__":
    passed = unittest.main(exit=False).result.wasSuccessful()
    survivor = CallsAtShutdown()
    atexit.register(check_at_exit)
    for _ in range(2):
        threading.Thread(target=RELEASING_GIL.DescribeForEver, daemon=True).start()
    sys.exit(0 if passed else 1)
