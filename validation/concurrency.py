"""Calls side by side, under a thread limit, and interrupted. Prints a Markdown table.

    python validation/concurrency.py

Run on an idle machine with at least two cores.
"""

import os
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_info, threadpool_limits

from regcv import cv_elastic_net, cv_lasso, cv_logit, cv_ols, cv_ridge

INTERRUPTIONS = 5

# A call, and the rows and columns at which it takes a moment and at which it takes seconds.
CALLS = {
    "OLS": (cv_ols, (50_000, 50), (200_000, 1000)),
    "OLS, leave-one-out": (partial(cv_ols, cv="loo"), (50_000, 50), (100_000, 1000)),
    "ridge": (cv_ridge, (1000, 200), (3000, 1500)),
    "lasso": (cv_lasso, (1000, 200), (4000, 2000)),
    "elastic net, wide": (cv_elastic_net, (100, 2000), (1000, 30_000)),
    "logit": (cv_logit, (50_000, 50), (1_000_000, 100)),
    "lasso logit": (partial(cv_logit, penalty="lasso"), (1000, 100), (10_000, 500)),
}


def prepared(name, large=False):
    call, (n, p) = CALLS[name][0], CALLS[name][1 + large]
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(p, n)).T).add_prefix("x")
    y = data.x0 + data.x1 + rng.normal(size=n)
    data["y"] = y > 0 if "logit" in name else y

    def answer():
        warnings.simplefilter("ignore")
        result = call("y ~ .", data, progress=False)
        return np.append(result.params, result.predictions)

    return answer


def counts():
    return {library["filepath"]: library["num_threads"] for library in threadpool_info()}


def largest_difference(answer):
    """From the call made alone, when four run at once on threads and in joblib's workers."""
    alone, before = answer(), counts()
    with ThreadPoolExecutor(4) as pool:
        others = list(pool.map(lambda _: answer(), range(4)))
    for backend in ("threading", "loky"):
        others += Parallel(4, backend=backend)(delayed(answer)() for _ in range(4))
    assert counts() == before
    return np.abs(np.array(others) - alone).max()


def cores_used(answer, limit):
    with threadpool_limits(limit):
        answer()
        before, processor, clock = counts(), time.process_time(), time.perf_counter()
        while time.perf_counter() - clock < 1:
            answer()
        assert counts() == before
        return (time.process_time() - processor) / (time.perf_counter() - clock)


def be_interrupted(name):
    """Time a long call, then make it again and again, and report when each is stopped."""
    answer, start = prepared(name, large=True), time.time()
    answer()
    duration, before = time.time() - start, counts()
    for _ in range(INTERRUPTIONS):
        try:
            print(duration, flush=True)
            while True:
                answer()
        except KeyboardInterrupt:
            print(time.time(), flush=True)
        assert counts() == before


def longest_wait(name):
    """A long call's seconds, and the most that it ran on after Ctrl-C at evenly spread moments."""
    waits = []
    with subprocess.Popen([sys.executable, __file__, name], stdout=subprocess.PIPE) as child:
        for share in (np.arange(INTERRUPTIONS) + 0.5) / INTERRUPTIONS:
            duration = float(child.stdout.readline())
            time.sleep(share * duration)
            sent = time.time()
            os.kill(child.pid, signal.SIGINT)
            waits.append(float(child.stdout.readline()) - sent)
    assert child.returncode == 0
    return duration, max(waits)


if __name__ == "__main__" and sys.argv[1:]:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    be_interrupted(sys.argv[1])
elif __name__ == "__main__":
    print("| call | side by side, differs by | cores used at a limit of 1 |", end=" ")
    print("a long call, s | longest wait after Ctrl-C, s |\n|---|---|---|---|---|")
    for name in CALLS:
        answer = prepared(name)
        difference, cores = largest_difference(answer), cores_used(answer, 1)
        duration, wait = longest_wait(name)
        print(f"| {name} | {difference:.0e} | {cores:.2f} | {duration:.1f} | {wait:.2f} |")
