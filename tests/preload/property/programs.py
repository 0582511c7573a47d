"""Makes random, legal programs for host.cpp, each with one planted fault.

A program is text. A line is `t1 @2 VERB OPERAND...`: thread 1 makes a call from call site 2. Lines
run in order, but the threads run freely between `together` and `join`. A line of `SIMGPU_...=`
words sets up the simulator.

Streams are `null`, `legacy`, `own` (the per-thread stream) or `sN`; `eN` is an event, `gN` a graph,
`gN.2.0` a node (here of a child graph), `xN` an executable graph and `cN` a green context. Every
kernel, asynchronous copy and set has a size of its own, which tells them apart and chooses the one
that faults.
"""

from __future__ import annotations

import copy
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

KERNELS = 16
SITES = 4
# Above the size of any work of gpuguard's own.
FIRST_SIZE = 1001


@dataclass(frozen=True)
class Stream:
    name: str
    device: int
    blocking: bool = True
    thread: int | None = None  # The owner of a per-thread stream.
    green: bool = False

    @property
    def legacy(self) -> bool:
        return self.name in ("null", "legacy")


@dataclass
class Node:
    kind: str
    after: tuple[int, ...] = ()
    size: int = 0
    child: Graph | None = None
    slot: int = 0  # Its place in the order of making.
    enabled: bool = True


@dataclass
class Graph:
    name: str
    device: int
    nodes: list[Node]
    # The steps that captured it. Graphs of one family have one topology.
    steps: list[tuple[str, int, int]] | None = None
    family: str = ""

    @property
    def unique(self) -> bool:
        """Cannot be cloned, or have two executable graphs."""
        return any(node.kind == "scratch" for node in self.nodes)

    def walk(self, path: str) -> Iterator[tuple[str, Node]]:
        for node in self.nodes:
            yield f"{path}.{node.slot}", node
            if node.child:
                yield from node.child.walk(f"{path}.{node.slot}")

    def take_work_from(self, other: Graph) -> None:
        for mine, theirs in zip(self.nodes, other.nodes):
            mine.size = theirs.size
            if mine.child and theirs.child:
                mine.child.take_work_from(theirs.child)


@dataclass
class Capture:
    thread: int
    mode: str
    streams: list[Stream]
    events: set[str] = field(default_factory=set)


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = dice = random.Random(seed)
        self.lines: list[str] = []
        self.numbers = itertools.count(1)
        self.sizes = itertools.count(FIRST_SIZE)
        self.runs: Counter[int] = Counter()
        self.kernel_sizes: set[int] = set()
        self.devices = dice.choice([1, 1, 2])
        self.current = [0] * dice.choice([1, 1, 2, 3, 4])  # Each thread's device.
        self.thread = 0
        self.streams: list[Stream] = []
        self.events: dict[str, int] = {}
        self.graphs: dict[str, Graph] = {}
        self.execs: dict[str, Graph] = {}  # Each has the name of the graph that it was made from.
        self.capture: Capture | None = None
        self.in_graphs: set[str] = set()  # Events whose last record was captured.
        self.event_kinds: dict[str, str] = {}
        self.in_nodes: set[str] = set()  # Events that a node records, which must live on.
        self.greens: dict[str, int] = {}
        # Executable graphs that never change, each with its device and the sizes that it runs.
        self.fixed_execs: dict[str, tuple[int, list[int]]] = {}

    # Plumbing

    def say(self, *words: object) -> None:
        site = self.random.randrange(SITES)
        self.lines.append(f"t{self.thread} @{site} " + " ".join(map(str, words)))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def use(self, device: int) -> None:
        if self.current[self.thread] != device:
            self.current[self.thread] = device
            self.say("device", device)

    def wander(self) -> None:
        """Before a call that does not care which device is current."""
        if self.chance(0.3):
            self.use(self.random.randrange(self.devices))

    def kernel(self) -> tuple[str, int]:
        size = next(self.sizes)
        self.kernel_sizes.add(size)
        return f"k{self.random.randrange(KERNELS)}", size

    def may_wait(self) -> bool:
        """Whether an open capture allows this thread the calls that CUDA names unsafe."""
        if not self.capture:
            return True
        if self.capture.thread == self.thread:
            return self.capture.mode == "relaxed"
        return self.capture.mode != "global"

    def is_free(self, stream: Stream) -> bool:
        captured = self.capture.streams if self.capture else []
        if stream.legacy:
            return not any(other.blocking and other.device == stream.device for other in captured)
        return stream not in captured

    def stream(self, device: int | None = None, *, switch: bool = False) -> Stream | None:
        """Any that this thread can use. `switch` makes its device current, as a launch needs."""
        devices = range(self.devices) if device is None else [device]
        where = self.random.choice(devices)
        choices = [stream for stream in self.streams if stream.device in devices]
        choices.append(Stream(self.random.choice(["null", "legacy"]), where))
        choices.append(Stream("own", where, thread=self.thread))
        stream = self.random.choice(choices)
        if not self.is_free(stream):
            return None
        if switch or not stream.name.startswith("s"):
            self.use(stream.device)
        return stream

    def event(self, *, recorded: bool = True) -> str | None:
        barred = self.in_graphs if recorded else self.capture.events if self.capture else set()
        choices = [event for event in self.events if event not in barred]
        return self.random.choice(choices) if choices else None

    # Work

    def launch(self) -> None:
        if stream := self.stream(switch=True):
            for _ in range(self.random.choice([1, 1, 2, 3])):
                name, size = self.kernel()
                self.say("early-launch" if self.chance(0.15) else "launch", stream.name, name, size)
                self.runs[size] += 1

    def transfer(self) -> None:
        if stream := self.stream(switch=self.chance(0.7)):
            size = next(self.sizes)
            route = self.random.choice(["h>d", "p>d", "d>h", "d>p", "d>d", None])
            self.say(*(["copy", stream.name, route] if route else ["set", stream.name]), size)
            self.runs[size] += 1

    def blocking_transfer(self) -> None:
        if self.may_wait() and self.is_free(Stream("null", self.current[self.thread])):
            route = self.random.choice(["h>d", "p>d", "d>h", "d>p", "d>d", None])
            size = self.random.choice([256, 70000])
            lies = ["d>h", "h>d"] if route == "d>d" else []
            said = self.random.choice(["", "default", *lies]).split() if route else []
            self.say(*(["blocking-copy", route] if route else ["blocking-set"]), size, *said)

    def oddity(self) -> None:
        if stream := self.stream(switch=True):
            verb = self.random.choice(["bad-launch", "callback", "scratch", "wait-value"])
            if verb != "scratch" or self.may_wait():
                self.say(verb, stream.name, *(["k0"] if verb == "bad-launch" else []))

    # Order

    def record(self) -> None:
        event = self.event(recorded=False)
        if event and (stream := self.stream(self.events[event])):
            self.say("record", stream.name, event)
            self.in_graphs.discard(event)

    def wait(self) -> None:
        if (event := self.event()) and (stream := self.stream()):
            self.say("wait", stream.name, event)

    def sync_stream(self) -> None:
        if self.may_wait() and (stream := self.stream()):
            self.say(self.random.choice(["sync", "query"]), stream.name)

    def sync_event(self) -> None:
        if self.may_wait() and (event := self.event()):
            self.say(self.random.choice(["sync-event", "query-event"]), event)

    def sync_device(self) -> None:
        if not self.capture:
            self.use(self.random.randrange(self.devices))
            self.say("sync-device")

    # Other ways to order work

    def launch_with_event(self, event: str) -> None:
        if stream := self.stream(self.events[event], switch=True):
            name, size = self.kernel()
            kind = self.random.choice(["programmatic", "completion"])
            self.say("event-launch", stream.name, event, kind, name, size)
            self.runs[size] += 1

    def add_recorder(self, event: str) -> str:
        name = self.fresh("x")
        self.use(self.events[event])
        way = self.random.choice(["plain", "generic", "set", "set-exec", "captured"])
        self.say("recorder", name, event, way)
        self.in_nodes.add(event)
        self.fixed_execs[name] = (self.events[event], [])
        return name

    def replay_fixed(self, name: str | None = None) -> None:
        if self.fixed_execs:
            name = name or self.random.choice(list(self.fixed_execs))
            device, sizes = self.fixed_execs[name]
            if stream := self.stream(device, switch=True):
                self.say("replay", stream.name, name)
                self.runs.update(sizes)

    def in_context(self, verb: str, device: int, *words: str) -> None:
        greens = [green for green, where in self.greens.items() if where == device]
        context = self.random.choice(["primary", *greens, *greens])
        self.use(device)
        converted = context != "primary" and (verb == "context-sync" or self.chance(0.5))
        self.say(verb, context, *words, *(["converted"] if converted else []))

    def record_again(self) -> None:
        """Records an event behind new work, then in some other way, and then waits for it."""
        event = self.event(recorded=False) or self.add_event()
        device, kind = self.events[event], self.event_kinds[event]
        ways = ["elsewhere"] if kind == "shared" else ["node", "context"]
        way = self.random.choice(ways + ["launch"] * (2 if kind == "untimed" else 0))
        recorder = self.add_recorder(event) if way == "node" and self.chance(0.5) else None
        if not (stream := self.stream(device, switch=True)):
            return
        name, size = self.kernel()
        self.say("launch", stream.name, name, size)
        self.runs[size] += 1
        self.say("record", stream.name, event)
        self.in_graphs.discard(event)
        if way == "elsewhere":
            self.say("record-elsewhere", event)
        elif way == "node":
            self.replay_fixed(recorder or self.add_recorder(event))
        elif way == "context":
            self.in_context("context-record", device, event)
        else:
            self.launch_with_event(event)
        self.say(self.random.choice(["sync-event", "query-event"]), event)

    def use_contexts(self) -> None:
        device = self.random.randrange(self.devices)
        verb = self.random.choice(["stream", "stream", "sync", "record", "wait"])
        if verb == "stream":
            self.use(device)
            green = self.fresh("c")
            self.say("context", green)
            self.greens[green] = device
            stream = Stream(self.fresh("s"), device, blocking=False, green=True)
            self.say("context-stream", green, stream.name, *(["converted"] * self.chance(0.5)))
            self.streams.append(stream)
        elif verb == "sync":
            self.in_context("context-sync", device)
        elif event := self.event():
            device = self.events[event] if verb == "record" else device
            self.in_context(f"context-{verb}", device, event)

    def add_device_graph(self) -> None:
        device = self.current[self.thread]
        inner, outer = self.fresh("x"), self.fresh("x")
        name, size = self.kernel()
        self.say("device-graph", inner, self.random.choice(["flags", "params"]), name, size)
        self.say("launcher", outer, inner)
        self.fixed_execs[inner] = self.fixed_execs[outer] = (device, [size])
        self.replay_fixed(outer)

    # Lifetimes. The simulator's handles are addresses, so new objects get those of dropped ones.

    def add_stream(self, device: int | None = None) -> Stream:
        self.use(self.random.randrange(self.devices) if device is None else device)
        stream = Stream(self.fresh("s"), self.current[self.thread], self.chance(0.5))
        self.say("stream", stream.name, "blocking" if stream.blocking else "non-blocking")
        self.streams.append(stream)
        return stream

    def add_event(self, device: int | None = None) -> str:
        self.use(self.random.randrange(self.devices) if device is None else device)
        event = self.fresh("e")
        kinds = ["timed", "untimed"] * 3 + (["shared"] if device is None else [])
        self.event_kinds[event] = self.random.choice(kinds)
        self.say("event", event, self.event_kinds[event])
        self.events[event] = self.current[self.thread]
        return event

    def replace_stream(self) -> None:
        if self.streams and self.is_free(stream := self.random.choice(self.streams)):
            self.say("drop-stream", stream.name)
            self.streams.remove(stream)
            self.add_stream()

    def replace_event(self) -> None:
        if (event := self.event(recorded=False)) and event not in self.in_nodes:
            self.say("drop-event", event)
            del self.events[event]
            self.add_event()

    def replace_thread(self) -> None:
        if self.thread != 0 and not self.capture:
            self.say("exit")
            self.current[self.thread] = 0

    def together(self) -> None:
        """Threads share streams and events here, but make and drop only their own."""
        if self.capture or len(self.current) == 1:
            return
        self.lines.append("together")
        calls = [self.launch] * 3 + [self.transfer, self.blocking_transfer, self.record, self.wait]
        calls += [self.sync_stream, self.sync_event]
        execs = list(self.execs)
        for thread in range(len(self.current)):
            self.thread = thread
            own = self.add_stream() if self.chance(0.3) else None
            for call in self.random.choices(calls, k=self.random.randint(1, 5)):
                call()
            if execs and self.chance(0.5):
                self.replay(execs.pop())
            if own:
                self.say("drop-stream", own.name)
                self.streams.remove(own)
        self.lines.append("join")

    # Graphs

    def keep(self, graph: Graph) -> Graph:
        graph.family = graph.family or graph.name
        self.graphs[graph.name] = graph
        return graph

    def random_steps(self) -> list[tuple[str, int, int]]:
        """Each is a kind, a lane, and for a wait the lane that is waited for."""
        kinds = ["launch"] * 12 + ["wait"] * 5 + ["set", "copy", "callback"]
        kinds += self.random.choice([[], [], [], [], ["scratch"], ["early-launch"] * 4])
        steps, lanes = [("launch", 0, 0)], 1
        for kind in self.random.choices(kinds, k=self.random.randint(0, 8)):
            lane = self.random.randrange(min(lanes + 1, 3) if kind == "wait" else lanes)
            other = self.random.randrange(lanes)
            if kind != "wait" or lane != other:
                steps.append((kind, lane, other))
                lanes = max(lanes, lane + 1)
        return steps + [("wait", 0, lane) for lane in range(1, lanes)]

    def capture_graph(self, device: int, like: Graph | None = None) -> Graph:
        steps = like.steps if like and like.steps else self.random_steps()
        thread = self.thread
        lanes = [stream for stream in self.streams if stream.device == device and not stream.green]
        lanes.append(Stream("own", device, thread=thread))
        while len(lanes) <= max(lane for _, lane, _ in steps):
            lanes.append(self.add_stream(device))
        lanes = self.random.sample(lanes, 1 + max(lane for _, lane, _ in steps))
        events = [event for event, where in self.events.items() if where == device]
        events = [event for event in events if self.event_kinds[event] != "shared"]
        event = self.random.choice(events) if events else self.add_event(device)
        self.use(device)
        self.capture = Capture(thread, self.random.choice(["global", "local", "relaxed"]), lanes)
        self.capture.events.add(event)
        self.say("capture", lanes[0].name, self.capture.mode)
        nodes: list[Node] = []
        for kind, lane, other in steps:
            name, size = lanes[lane].name, 0
            if kind == "wait":
                self.say("record", lanes[other].name, event)
                self.say("wait", name, event)
                self.in_graphs.add(event)
            elif kind.endswith("launch"):
                kernel, size = self.kernel()
                self.say(kind, name, kernel, size)
            elif kind in ("set", "copy"):
                size = next(self.sizes)
                self.say(kind, name, *(["d>d"] if kind == "copy" else []), size)
            else:
                self.say(kind, name)
            for _ in range({"wait": 0, "scratch": 2}.get(kind, 1)):
                nodes.append(Node(kind.removeprefix("early-"), size=size, slot=len(nodes)))
            if self.chance(0.25):
                self.step(self.plain_calls())
                self.thread = thread
                self.use(device)
        self.capture = None
        graph = Graph(self.fresh("g"), device, nodes, steps, like.family if like else "")
        self.say("end-capture", lanes[0].name, graph.name)
        return self.keep(graph)

    def random_nodes(self, device: int, depth: int) -> list[Node]:
        nodes: list[Node] = []
        kinds = ["launch"] * 8 + ["set", "empty"] + ["child"] * (2 if depth < 2 else 0)
        for kind in self.random.choices(kinds, k=self.random.randint(1, 6 - 2 * depth)):
            count = min(len(nodes), self.random.choice([0, 1, 1, 1, 2]))
            node = Node(kind, tuple(self.random.sample(range(len(nodes)), count)))
            if kind == "child":
                node.child = self.make_graph(device, depth=depth + 1)
            nodes.append(Node("empty", node.after) if node.child and node.child.unique else node)
        return nodes

    def making_order(self, nodes: list[Node]) -> Iterator[int]:
        """An update pairs nodes by their edges, so only the exit nodes must keep their order."""
        left = list(range(len(nodes)))
        exits = [i for i in left if not any(i in node.after for node in nodes)]
        while left:
            barred = [i for i in exits if i in left][1:]
            ready = [i for i in left if i not in barred and not set(nodes[i].after) & set(left)]
            left.remove(chosen := self.random.choice(ready))
            yield chosen

    def build_graph(self, device: int, like: Graph | None, depth: int) -> Graph:
        nodes = copy.deepcopy(like.nodes) if like else self.random_nodes(device, depth)
        for node in nodes:
            if like and node.child:
                node.child = self.make_graph(device, node.child)
        graph = Graph(self.fresh("g"), device, nodes, None, like.family if like else "")
        self.use(device)
        self.say("graph", graph.name)
        for slot, index in enumerate(self.making_order(nodes)):
            node = nodes[index]
            node.slot, node.enabled = slot, True
            what: list[object] = [node.kind]
            if node.child:
                what.append(node.child.name)
                node.child = copy.deepcopy(node.child)
            elif node.kind == "launch":
                what[0], node.size = self.kernel()
                what.append(node.size)
            elif node.kind == "set":
                node.size = next(self.sizes)
                what.append(node.size)
            after = ",".join(str(nodes[i].slot) for i in node.after)
            self.say("node", graph.name, after or "-", *what)
        return self.keep(graph)

    def make_graph(self, device: int, like: Graph | None = None, depth: int = 0) -> Graph:
        if like.steps if like else self.chance(0.5):
            return self.capture_graph(device, like)
        return self.build_graph(device, like, depth)

    def add_exec(self) -> None:
        old = [graph for graph in self.graphs.values() if not graph.unique]
        if old and self.chance(0.3):
            graph = self.random.choice(old)
        else:
            graph = self.make_graph(self.random.randrange(self.devices))
        self.use(graph.device)
        if not graph.unique and self.chance(0.2):
            original, graph = graph.name, copy.deepcopy(graph)
            graph.name = self.fresh("g")
            self.say("clone", self.keep(graph).name, original)
        if self.chance(0.2):
            self.edit_graph(graph)
        name = self.fresh("x")
        self.wander()
        self.say("instantiate", name, graph.name)
        self.say("count", graph.name, len(graph.nodes))
        self.execs[name] = copy.deepcopy(graph)
        if self.chance(0.3):
            self.say("drop-graph", self.graphs.pop(graph.name).name)
        self.replay(name)

    def replay(self, name: str | None = None) -> None:
        if not self.execs:
            return
        name = name or self.random.choice(list(self.execs))
        if stream := self.stream(self.execs[name].device, switch=True):
            self.say("replay", stream.name, name)
            self.runs.update(n.size for _, n in self.execs[name].walk("") if n.size and n.enabled)

    def some_node(self, graph: Graph, kind: str) -> tuple[str, Node] | None:
        nodes = [(path, node) for path, node in graph.walk(graph.name) if node.kind == kind]
        return self.random.choice(nodes) if nodes and graph.name in self.graphs else None

    def edit_graph(self, graph: Graph) -> None:
        if found := self.some_node(graph, "launch"):
            kernel, found[1].size = self.kernel()
            self.say("edit", found[0], kernel, found[1].size)

    def change_exec(self) -> None:
        if not self.execs:
            return
        name, graph = self.random.choice(list(self.execs.items()))
        self.use(graph.device)
        way = self.random.choice(["update", "edit", "node", "child", "enable", "refuse", "drop"])
        kin = [other for other in self.graphs.values() if other.family == graph.family]
        if way in ("update", "edit") and not graph.unique:
            if way == "edit" and kin:
                self.edit_graph(update := self.random.choice(kin))
            else:
                update = self.make_graph(graph.device, graph)
            self.wander()
            self.say("update", name, update.name)
            graph.take_work_from(update)
        elif way == "node" and (found := self.some_node(graph, "launch")):
            kernel, found[1].size = self.kernel()
            self.say("edit-exec", name, found[0], kernel, found[1].size)
        elif way == "child" and (found := self.some_node(graph, "child")) and found[1].child:
            update = self.make_graph(graph.device, found[1].child)
            self.wander()
            self.say("edit-child", name, found[0], update.name)
            found[1].child.take_work_from(update)
        elif way == "enable" and (found := self.some_node(graph, "launch")):
            found[1].enabled = not found[1].enabled
            self.say("enable", name, found[0], int(found[1].enabled))
        elif way == "refuse":
            other = self.make_graph(graph.device)
            if len(other.nodes) != len(graph.nodes):
                self.say("bad-update", name, other.name)
        elif way == "drop":
            self.say("drop-exec", name)
            del self.execs[name]
            return
        self.replay(name)

    # The whole

    def plain_calls(self) -> dict[object, float]:
        return {
            self.launch: 30,
            self.transfer: 6,
            self.blocking_transfer: 4,
            self.oddity: 2,
            self.record: 12,
            self.wait: 10,
            self.sync_stream: 8,
            self.sync_event: 6,
            self.sync_device: 1,
            self.replace_stream: 3,
            self.replace_event: 2,
            self.replace_thread: 2,
        }

    def step(self, calls: dict) -> None:
        if self.chance(0.3):
            self.thread = self.random.randrange(len(self.current))
        self.random.choices(list(calls), list(calls.values()))[0]()

    def build(self) -> str:
        dice = self.random
        for device in range(self.devices):
            self.use(device)
            self.say("buffers")
        if self.chance(0.02):
            self.say("nest-launches")
        for add in (self.add_stream, self.add_event):
            for _ in range(dice.randint(0, 3)):
                add()
        calls = self.plain_calls() | {self.together: 3}
        if self.chance(0.5):
            calls |= {self.add_exec: 5, self.replay: 6, self.change_exec: 8}
        if self.chance(0.5):
            calls |= {self.record_again: 8, self.use_contexts: 8, self.replay_fixed: 3}
        if self.chance(0.08):
            calls |= {self.add_device_graph: 6, self.replay_fixed: 3}
        # Programs that lean on a few kinds of call find what an even mix does not.
        calls = {call: weight * dice.choice([0.2, 1, 1, 3]) for call, weight in calls.items()}
        for _ in range(dice.randint(5, 50)):
            self.step(calls)
        while not self.kernel_sizes & set(self.runs):
            self.launch()

        transfers = [size for size in self.runs if size not in self.kernel_sizes]
        kernels = [size for size in self.runs if size in self.kernel_sizes]
        culprit = dice.choice(transfers if transfers and self.chance(0.05) else kernels)
        pace = dice.choice([0, 0, 0, 10, 30, 30, 60, 100, 300, None])
        settings = {
            "FAULT_SIZE": culprit,
            "FAULT_SKIP": dice.randrange(self.runs[culprit]),
            "SEED": dice.getrandbits(30),
            "PACE": pace,
            "MPS": 1 if self.chance(0.02) else None,
        }
        if pace is not None and self.chance(0.2):
            self.say("die")
        else:
            for device in dice.sample(range(self.devices), self.devices):
                self.use(device)
                self.say("sync-device")
        head = " ".join(f"SIMGPU_{k}={v}" for k, v in settings.items() if v is not None)
        return "\n".join([head, *self.lines, ""])


def generate(seed: int) -> str:
    return Builder(seed).build()
