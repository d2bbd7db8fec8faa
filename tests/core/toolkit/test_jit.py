import errno
import shutil

import numba
import pytest

from pellucid.toolkit import jit


def doubled(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def was_kept():
    """Calls the function as a new process would."""
    function = jit.compiled(doubled)
    assert function(21) == 42
    return bool(function.stats.cache_hits)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:50], flipped])
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_again(cache, ending, damage):
    assert [was_kept(), was_kept()] == [False, True]
    (file,) = cache.rglob(f"*.{ending}")
    file.write_bytes(damage(file.read_bytes()))
    assert [was_kept(), was_kept()] == [False, True]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_cache_that_cannot_be_written_is_done_without(cache, code, monkeypatch):
    def refuse(*_):
        raise OSError(code, "cannot write")

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", refuse)
        assert [was_kept(), was_kept()] == [False, False]
    assert [was_kept(), was_kept()] == [False, True]


def test_code_for_other_types_is_never_run(cache):
    function = jit.compiled(doubled)
    assert (function(1), function(0.25)) == (2, 0.5)
    shutil.copy(*sorted(cache.rglob("*.nbc")))
    assert jit.compiled(doubled)(0.25) == 0.5
