"""The compile cache and the progress bar, which must leave a user's program as they found it."""

import subprocess
import sys

KERNEL = """
from fasttune.compiling import kernel
from step import step

@kernel
def twice(x):
    return 2 * step(x)

print(twice(1), sum(twice.stats.cache_hits.values()))
"""
STEP = """
from fasttune.compiling import inlined

@inlined
def step(x):
    return x + {}
"""
BAR = """
import multiprocessing, threading
import psutil
from fasttune.progress import progress_bar

with progress_bar(2, "Working", show=True) as bar:
    bar.update(1)
print(multiprocessing.get_start_method(True), psutil.Process().children(), threading.active_count())
"""


def output_of(*arguments):
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_a_cached_kernel_follows_a_step_that_it_inlined_from_another_file(tmp_path):
    (tmp_path / "main.py").write_text(KERNEL)
    outputs = []
    for addend in (1, 1, 5):
        (tmp_path / "step.py").write_text(STEP.format(addend))
        outputs.append(output_of(tmp_path / "main.py"))
    assert outputs == ["4 0", "4 1", "12 0"]


def test_a_bar_starts_no_process_or_thread_and_leaves_the_start_method_open():
    assert output_of("-c", BAR) == "None [] 1"
