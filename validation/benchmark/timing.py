"""How a call is timed, and how a figure is set against its target."""

import re
import time
from pathlib import Path


def timed(call, warm=False):
    """The least of up to seven runs, in seconds, and the answer. A slow call is run once."""
    if warm:
        call()
    times = []
    while len(times) < 7 and sum(times) < 1.5:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def seconds(value):
    return "" if value is None else f"{value:.3g}"


def at_least(ratio, target):
    return f"{ratio:.1f}x" + ("" if ratio >= target else " (missed)")


def at_most(value, target, unit="x"):
    return f"{value:.3g}{unit}" + ("" if value <= target else " (missed)")


def peak_megabytes():
    """The most memory that this process has held. Linux only."""
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kilobytes) * 1024 / 1e6
