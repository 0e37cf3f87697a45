"""The package as a guest in someone else's process. Most tests start a process of their own."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest

from subspacemiss._kernels.build import helper

ROOT = Path(__file__).parent.parent
PRELUDE = """
import numpy as np, subspacemiss as sm
X = np.random.default_rng(0).normal(size=(3000, 60))
X[X > 1] = np.nan
y = np.arange(3000) % 3

def job(workers=None):
    return sm.residuals(sm.fit_rnsc(X, y, rank=4, workers=workers), X, workers=workers)
"""


# Kernels that take a moment to compile, for the tests that need a cold cache.
TOYS = """
import numpy as np
from subspacemiss._kernels.build import helper
from subspacemiss._kernels.launch import Kernel, share
from subspacemiss._kernels.simd import LANES, load, total

def filler(value):
    @helper
    def constant():
        return value

    @Kernel
    def fill(task, tasks, out):
        for i in range(*share(len(out), task, tasks)):
            out[i] = constant()

    def filled(tasks=1):
        fill(tasks, out := np.zeros(5, int))
        return set(out.tolist())

    return filled

ones, twos = filler(1), filler(2)

@Kernel
def read(task, tasks, array, scalar_at, vector_at, out):
    if task == tasks - 1:
        out[0] = array[scalar_at] + total(load(array, (vector_at,), LANES))
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def run(code, cwd=ROOT, prelude=PRELUDE, **environment):
    command = [sys.executable, "-c", prelude + dedent(code)]
    environment = {"NUMBA_NUM_THREADS": "2"} | environment
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture
def run_toys(tmp_path):
    """Run code beside `TOYS` and a copy of the package, with a cache of their own."""
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "subspacemiss", tmp_path / "subspacemiss", ignore=no_caches)
    (tmp_path / "toys.py").write_text(TOYS)
    cache = str(tmp_path / "cache")
    return partial(run, cwd=tmp_path, prelude="from toys import *\n", NUMBA_CACHE_DIR=cache)


def test_helpers_from_one_factory_get_names_of_their_own():
    def adder(step):
        return helper(lambda x: x + step)

    assert adder(1).__qualname__ == adder(1).__qualname__ != adder(2).__qualname__
    with pytest.raises(ValueError, match="two helpers are called"):
        adder("1")


def test_a_second_helper_of_one_name_is_refused():
    helper(lambda x: x + 1)
    with pytest.raises(ValueError, match="two helpers are called"):
        helper(lambda x: x + 2)


def test_kernels_that_different_processes_cached_do_not_mix(run_toys):
    # Each is the first thing that its process compiles, so Numba's counters coincide.
    assert [run_toys("print(ones())"), run_toys("print(twos())")] == ["{1}", "{2}"]
    log = run_toys("print(ones(), twos())", NUMBA_DEBUG_CACHE="1")
    assert (log.count("data loaded"), log.splitlines()[-1]) == (2, "{1} {2}")


def test_an_edit_to_a_helper_is_not_served_from_the_cache(run_toys, tmp_path):
    code = """
        from subspacemiss._kernels.products import sparse_product
        from subspacemiss._kernels.rows import CSR
        A, out = CSR(np.arange(2), np.zeros(1, "i4"), np.ones(1)), np.zeros((1, 8))
        sparse_product(1, A, np.ones((1, 8)), True, out)
        print(out[0, 0])
    """
    assert run_toys(code) == "1.0"
    source = tmp_path / "subspacemiss/_kernels/simd.py"
    source.write_text(source.read_text().replace("fadd(builder.fmul(a", "fsub(builder.fadd(a"))
    assert run_toys(code) == "2.0"


def test_every_kernel_source_is_in_the_cache_key(run_toys, tmp_path):
    code = """
        import importlib, pathlib
        from subspacemiss._kernels import build
        keys, sources = {build._BUILD}, list(pathlib.Path("subspacemiss/_kernels").rglob("*.py"))
        for source in sources:
            source.write_bytes(source.read_bytes() + b"#")
            keys.add(importlib.reload(build)._BUILD)
        print(len(keys) - len(sources))
    """
    assert run_toys(code) == "1"


def test_bounds_checks_catch_an_overrun_in_any_task(run_toys):
    run_toys("read(1, np.ones(8), 0, 0, np.zeros(1))")  # This build must not be reused.
    code = """
        from subspacemiss._kernels import launch
        def outcomes(tasks):
            for places in [(7, 0), (8, 0), (0, 1)]:
                try:
                    read(tasks, np.ones(16)[:8], *places, out := np.zeros(1))
                    yield out[0]
                except IndexError:
                    yield "caught"
        print(*outcomes(1))
        print(*outcomes(2))
        with launch._pool:
            print(*outcomes(2))
    """
    assert run_toys(code, NUMBA_BOUNDSCHECK="1").splitlines() == 3 * ["9.0 caught caught"]


def test_any_number_of_threads_gives_the_result_of_one():
    code = """
        def results(workers):
            return job(workers), sm.covariance(X, workers=workers)
        for several in (results(2), results(3)):
            for found, expected in zip(several, results(1)):
                np.testing.assert_allclose(found, expected, atol=1e-9)
        import numba
        numba.threading_layer()  # It raises if the pool never started.
    """
    run(code, NUMBA_NUM_THREADS="3")


@needs_fork
def test_a_child_works_whatever_another_thread_was_doing():
    code = """
        import os, signal, threading
        expected, done = job(), threading.Event()
        def work():
            while not done.is_set():
                job()
        threading.Thread(target=work).start()
        statuses = set()
        for _ in range(12):
            done.wait(0.005)
            if not (child := os.fork()):
                signal.alarm(60)
                os._exit(not np.allclose(job(), expected))
            statuses.add(os.waitpid(child, 0)[1])
        done.set()
        print(statuses)
    """
    assert run(code) == "{0}"


@needs_fork
def test_a_child_can_compile_though_another_thread_was_compiling(run_toys):
    code = """
        import os, signal, threading, time
        from numba.core import event
        compiling = threading.Event()
        class Linger(event.Listener):
            def on_start(self, _):
                compiling.set()
                time.sleep(0.2)
            def on_end(self, _):
                pass
        event.register("numba:compile", Linger())
        threading.Thread(target=ones).start()
        compiling.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit((ones(), twos()) != ({1}, {2}))
        print(os.waitpid(child, 0)[1], twos())
    """
    assert run_toys(code) == "0 {2}"


def test_without_the_jit_the_import_works_and_a_call_says_why_it_cannot():
    code = """
        try:
            job()
        except RuntimeError as error:
            print(error)
    """
    assert "unset NUMBA_DISABLE_JIT" in run(code, NUMBA_DISABLE_JIT="1")


@needs_fork
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_and_fork(layer):
    code = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        expected = job()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(job, 24 * [None]))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map_async(job, 4 * [None]).get(300)
        print(np.allclose(results, expected))
    """
    assert run(code, NUMBA_THREADING_LAYER=layer) == "True"


def test_one_worker_never_starts_the_pool_and_more_leave_it_as_it_was():
    code = """
        import numba
        job(1)
        try:
            print(numba.threading_layer())
        except ValueError:
            print("untouched")
        numba.set_num_threads(3)
        job(2), job(64), job()
        print(numba.get_num_threads())
    """
    assert run(code, NUMBA_NUM_THREADS="4").split() == ["untouched", "3"]


def test_importing_is_light_and_a_second_process_compiles_nothing():
    run("job()")
    code = f"""
        import sys
        from numba.core.event import install_recorder
        with install_recorder("numba:compile") as compiles:
            import subspacemiss
            heavy = "dask h5py pandas polars scipy.linalg scipy.sparse sklearn tqdm zarr".split()
            print([name for name in heavy if name in sys.modules])
            exec({PRELUDE!r})
            job()
        print(len(compiles.buffer))
    """
    assert run(code, prelude="").split() == ["[]", "0"]


def test_works_where_no_cache_folder_is_writable(run_toys, tmp_path):
    # Permissions do not stop root, but a file where a folder should be stops anyone.
    blocked = tmp_path / "subspacemiss/_kernels/__pycache__"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = "import subspacemiss as sm; print(sm.__file__, ones())"
    assert run_toys(code, **folders) == f"{tmp_path}/subspacemiss/__init__.py {{1}}"
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_kernels_stay_in_bounds():
    code = "import pytest, sys; sys.exit(pytest.main(['tests/test_kernels.py']))"
    assert " passed" in run(code, prelude="", NUMBA_BOUNDSCHECK="1")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_DATA")
def test_jobs_past_the_memory_limit_are_refused():
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        huge = np.broadcast_to(X[0], (10_000_000, 60))
        for call in (lambda: sm.complete(huge), lambda: sm.fit_mcda(huge, np.resize(y, len(huge)))):
            try:
                call()
            except MemoryError as error:
                print(error)
    """
    lines = run(code).splitlines()
    assert len(lines) == 2
    assert all("observed entries in memory" in line and "2.15 GB" in line for line in lines)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no interval timer")
def test_ctrl_c_arrives_as_itself_and_frees_the_pool():
    code = """
        import signal
        from subspacemiss._kernels import launch
        expected = job()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-4, 0.03, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay, 1)  # A finaliser may swallow one.
                while True:
                    job()
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert not launch._pool.locked()
        print(np.allclose(job(), expected))
    """
    assert run(code) == "True"
