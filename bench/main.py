"""Measures Cubby over HTTP beside an unsandboxed Jupyter kernel. Run it with `make bench`."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from typing import Protocol

from host import held_memory_mib, sandbox_cpu_seconds
from peer import Kernel
from server import Server, Session, serving

PANDAS = 'import pandas as pd; int(pd.DataFrame({"k": list("aab"), "v": [1, 2, 4]}).groupby("k").v.sum().max())'  # noqa: E501
POOL = 2
IDLE_SESSIONS = 10
IDLE_SECONDS = 15


class Runner(Protocol):
    def run(self, code: str) -> str: ...
    def close(self) -> None: ...


def expect(got: str, want: str) -> None:
    if got != want:
        raise RuntimeError(f"the result is {got!r}, and should be {want!r}")


def time_start(start: Callable[[], Runner]) -> float:
    time.sleep(0.2)  # lets the last one's teardown finish
    began = time.perf_counter()
    runner = start()
    expect(runner.run(PANDAS), "4")
    elapsed = time.perf_counter() - began
    runner.close()
    return elapsed


def time_cells(runner: Runner, count: int) -> list[float]:
    times = []
    for n in range(count):
        began = time.perf_counter()
        expect(runner.run(f"{n} + 1"), str(n + 1))
        times.append(time.perf_counter() - began)
    return times


def report(title: str, ours: list[float], peers: list[float], goal: float) -> None:
    def figures(times: list[float]) -> str:
        p99 = sorted(times)[math.ceil(0.99 * len(times)) - 1]
        return f"{statistics.median(times) * 1e3:.2f} ms | {p99 * 1e3:.2f} ms"

    ratio = statistics.median(peers) / statistics.median(ours)
    verdict = "" if ratio >= goal else " (missed)"
    print(f"| {title} | {figures(ours)} | {figures(peers)} | {ratio:.1f}× | {goal}×{verdict} |")


def measure_speed(warm: Server, cold: Server, rounds: int) -> None:
    time_start(Kernel)  # the first fills the page cache
    time_start(lambda: Session(cold))
    peers, pooled, restored = [], [], []
    # Taking turns spreads the machine's noise over all three.
    for _ in range(rounds):
        peers.append(time_start(Kernel))
        pooled.append(time_start(lambda: Session(warm)))
        warm.await_pool(POOL)
        restored.append(time_start(lambda: Session(cold)))

    kernel, session = Kernel(), Session(cold)
    peer_cells, cells = [], []
    for _ in range(rounds):
        peer_cells += time_cells(kernel, 50)
        cells += time_cells(session, 50)
    kernel.close()
    session.close()

    print("| | Median | p99 | ipykernel's median | p99 | Faster by | Goal |")
    print("|---|---|---|---|---|---|---|")
    report("New session to first pandas result, pool warm", pooled, peers, 50)
    report("The same with the pool off", restored, peers, 4)
    report("A warm cell's round trip", cells, peer_cells, 3)


def measure_idle(server: Server, image: str, code: str, goal_mib: int) -> None:
    Session(server, image).close()  # builds the template, if need be
    time.sleep(2)
    before = held_memory_mib()
    sessions = [Session(server, image) for _ in range(IDLE_SESSIONS)]
    for session in sessions:
        expect(session.run(code), "4")
    time.sleep(3)
    cpu_before = sandbox_cpu_seconds(server.home)
    time.sleep(IDLE_SECONDS)
    cpu = (sandbox_cpu_seconds(server.home) - cpu_before) / IDLE_SECONDS / IDLE_SESSIONS
    memory = (held_memory_mib() - before) / IDLE_SESSIONS
    for session in sessions:
        session.close()
    goals = f"{goal_mib} MiB; 0.2%" + ("" if memory <= goal_mib and cpu < 0.002 else " (missed)")
    print(f"| `{image}` | {memory:.0f} MiB | {cpu:.3%} | {goals} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of cubby")
    parser.add_argument("--rounds", type=int, default=40, help="starts of each kind")
    options = parser.parse_args()
    with serving(options.binary, pool=0) as cold:
        with serving(options.binary, pool=POOL) as warm:
            measure_speed(warm, cold, options.rounds)
        print("\n| An idle live session | Host memory | CPU, of a core | Goals |")
        print("|---|---|---|---|")
        measure_idle(cold, "data", PANDAS, 130)
        measure_idle(cold, "slim", "2 + 2", 60)


if __name__ == "__main__":
    main()
