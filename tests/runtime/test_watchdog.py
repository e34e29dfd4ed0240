"""When a process counts as hung."""

from a3c.runtime.processes.watchdog import Watchdog


def test_a_slow_start_does_not_count_against_the_timeout():
    watchdog = Watchdog(timeout=2)
    assert watchdog.check(0, 20, busy=True, building=True) is None
    # The process is ready, and its next heartbeat has yet to come.
    assert watchdog.check(0, 0.1, busy=True, building=False) is None
    assert watchdog.check(0, 1.5, busy=True, building=False) is None
    assert "no progress for 2 s" in watchdog.check(0, 1.5, busy=True, building=False)


def test_a_start_that_never_ends_is_a_hang():
    watchdog = Watchdog(timeout=2)
    assert watchdog.check(0, 59, busy=True, building=True) is None
    assert "no progress for 60 s" in watchdog.check(0, 2, busy=True, building=True)
