import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from regcv import cv_lasso, cv_ols, runtime

pytestmark = pytest.mark.filterwarnings("ignore::regcv.RegcvWarning")


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_calls_from_threads_agree_and_leave_blas_as_they_found_it(make):
    data = make(20_000)

    def call(_):
        return cv_lasso("y ~ x1 + x2 + g", data).mse, cv_ols("y ~ bs(x1, df=4)", data).mse

    expected = call(0)
    with threadpool_limits(2):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(call, range(4))) == {expected}
        assert blas_threads() == before


def test_blas_is_restored_when_another_thread_is_the_last_to_finish():
    hold = runtime.single_threaded_blas
    with threadpool_limits(2):
        before, first, second = blas_threads(), hold(), hold()
        with ThreadPoolExecutor(1) as other:
            first.__enter__()
            other.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            assert blas_threads() != before
            other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


def test_omp_num_threads_bounds_the_threads_where_blas_cannot_be_asked(monkeypatch):
    monkeypatch.setattr(runtime, "_blas", lambda _: [])
    for limit in (1, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(limit))
        with runtime.single_threaded_blas() as threads:
            assert threads == limit


def test_the_blas_limit_bounds_the_threads():
    with threadpool_limits(1):
        assert set(runtime.parallel(lambda _: threading.get_ident(), range(9))) == {
            threading.get_ident()
        }


def test_a_failure_stops_the_other_workers():
    started, stopped = threading.Event(), []

    def work(item):
        if item == 0:
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(10_000):
                runtime.checkpoint()
                threading.Event().wait(0.001)
        except CancelledError:
            stopped.append(item)

    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        runtime.parallel(work, range(2))
    assert stopped == [1]


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("progress", [False, True])
def test_a_long_call_shows_progress_on_a_terminal_only(
    terminal, progress, data, monkeypatch, capsys
):
    monkeypatch.setattr(runtime, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    cv_ols("y ~ bs(x1, df=4)", data, progress=progress)
    assert ("Splits" in capsys.readouterr().err) == (terminal and progress)


def test_a_small_call_imports_nothing_heavy():
    script = (
        "import sys, regcv\n"
        "data = {'y': [1, 3, 2, 5, 4, 7], 'x': range(6), 'g': list('ababab')}\n"
        "regcv.cv_ols('y ~ x + g', data, 3).rmse\n"
        "heavy = ('scipy', 'statsmodels', 'numba', 'matplotlib', 'dask')\n"
        "print([name for name in heavy if name in sys.modules])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout.strip() == "[]", printed.stderr
