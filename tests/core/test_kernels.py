import subprocess
import sys

HELPER = """
from numba import types
from numba.extending import intrinsic

SHIFT = {shift}

@intrinsic
def constant(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, {value})
"""
USER = """
from helper import SHIFT, constant
from secondread.arrays import kernel

@kernel()
def answer():
    return constant() + SHIFT

print(answer(), sum(answer.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_again_when_what_it_borrows_changes(tmp_path):
    (tmp_path / "user.py").write_text(USER)

    def run(value, shift):
        (tmp_path / "helper.py").write_text(HELPER.format(value=value, shift=shift))
        command = [sys.executable, "-B", "-c", "import user"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run(1, 10), run(1, 10), run(2, 10)] == [["11", "0"], ["11", "1"], ["12", "0"]]
