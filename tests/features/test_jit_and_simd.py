"""The cache of compiled kernels, and the vector instructions on this and on plainer processors."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avq.kernels import simd
from avq.kernels.jit import kernel


def python(code, folder, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", textwrap.dedent(code)]
    done = subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@given(st.integers(0, 20), st.integers(1, 40), st.integers(1, 200))
def test_products_match_numpy_whatever_the_other_rows(count, depth, columns):
    random = np.random.default_rng(0)
    rows, matrix = (
        random.random(shape, np.float32) for shape in [(count, depth + 2), (depth, columns)]
    )
    out, alone = np.full((2, count + 1, simd.padded(columns)), -1, np.float32)
    simd.multiply(rows, simd.pack(matrix), out)
    np.testing.assert_allclose(out[:count, :columns], rows[:, :depth] @ matrix, rtol=1e-5)
    assert (out[count] == -1).all()
    for row in range(count):
        simd.multiply(rows[row : row + 1], simd.pack(matrix), alone[row:])
    np.testing.assert_array_equal(alone, out)


def test_the_logarithm_is_right_over_the_whole_range_of_floats():
    @kernel
    def take_logs(values):
        for row in range(len(values)):
            simd.store(values, row, simd.log(simd.load(values, row)))

    values = np.float32([np.geomspace(1e-37, 1e38, 1600), np.linspace(0.5, 2, 1600)])
    logs = values.reshape(-1, simd.LANES).copy()
    take_logs(logs)
    np.testing.assert_allclose(logs.ravel(), np.log(values.ravel(), dtype=float), rtol=4e-7)


def test_integer_products_are_exact_on_a_processor_with_no_wide_vectors(tmp_path):
    code = """
        import numpy as np
        from avq.kernels import simd
        random = np.random.default_rng(0)
        rows, matrix = (random.integers(-500, 500, s, np.int16) for s in [(9, 20), (20, 112)])
        out = simd.zeros(9, 112)
        simd.multiply(rows.view(np.int32), simd.pack_pairs(matrix), out)
        print((out == rows.astype(int) @ matrix).all())
    """
    assert python(code, tmp_path, NUMBA_CPU_NAME="generic") == ["True"]


@pytest.fixture
def call_kernel(tmp_path):
    """Calls a kernel that uses a helper of another file. Gives its value and its cache hits."""
    (tmp_path / "outer.py").write_text(
        "from avq.inner import inner\nfrom avq.kernels.jit import kernel\n"
        "@kernel\ndef outer():\n    return inner()\n"
    )

    def call(value, **variables):
        (tmp_path / "inner.py").write_text(
            f"from avq.kernels.jit import helper\n@helper\ndef inner():\n    return {value}\n"
        )
        code = """
            import avq, os
            avq.__path__.append(os.getcwd())
            from avq.outer import outer
            print(outer(), outer.stats.cache_hits.total())
        """
        return tuple(map(int, python(code, tmp_path, **variables)))

    return call


def test_the_cache_notices_an_edit_in_another_file(call_kernel):
    assert [call_kernel(1), call_kernel(1), call_kernel(2)] == [(1, 0), (1, 1), (2, 0)]


def test_with_no_writable_install_or_home_the_cache_is_a_private_folder(call_kernel, tmp_path):
    # A file in a folder's place stops root too.
    (blocked := tmp_path / "__pycache__").touch()
    (temporary := tmp_path / "temporary").mkdir()
    homeless = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(temporary)}
    assert [call_kernel(1, **homeless), call_kernel(1, **homeless)] == [(1, 0), (1, 1)]
    [folder] = temporary.iterdir()
    folder.chmod(0o777)
    assert call_kernel(1, **homeless) == (1, 0)
