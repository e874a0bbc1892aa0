import numba

from rulegen.console import print_log_records
from rulegen.mining.hill_climbing import climb_body
from rulegen.pipeline import compilation


def double_number(number):
    return 2 * number


def test_compilation_is_announced_once_and_not_for_a_cached_kernel(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for expected_count in (1, 0):
        compilation._log_notice_once.cache_clear()
        kernel = numba.njit(cache=True)(double_number)
        with print_log_records(), compilation.announce_compilation():
            assert (kernel(2), kernel(0.25)) == (4, 0.5)
        assert capsys.readouterr().err.count("Compiling") == expected_count


def test_precompilation_has_the_types_that_a_run_uses(first_run):
    compilation.precompile_kernels()
    assert len(climb_body.signatures) == 1
