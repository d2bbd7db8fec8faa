import threading
import warnings

from pellucid.toolkit import quietly


def test_only_the_quiet_threads_warnings_are_ignored():
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with quietly():
            warnings.warn("own", stacklevel=1)
            other = threading.Thread(target=warnings.warn, args=["another's"])
            other.start()
            other.join()
        warnings.warn("later", stacklevel=1)
        assert warnings.filters == filters
    assert [str(warning.message) for warning in caught] == ["another's", "later"]
