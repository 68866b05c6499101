"""`pytest -p ptoc.pypto`."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from ptoc.diagnostics import PtocError
from ptoc.pypto.bridge import diverted
from ptoc.pypto.script_session import Session

_SHOWN_KERNELS = 10
_SKIPS_WITHOUT_NPU = "check_hardware_availability"
"""A fixture of PyPTO's system tests."""
_SESSION = pytest.StashKey[Session]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_SESSION] = session = Session()
    config.add_cleanup((stack := ExitStack()).close)
    try:
        stack.enter_context(diverted(session.execute))
    except PtocError as error:
        raise pytest.UsageError(str(error).removeprefix("error: ")) from None


def pytest_itemcollected(item: pytest.Item) -> None:
    if isinstance(item, pytest.Function) and _SKIPS_WITHOUT_NPU in item.fixturenames:
        item.fixturenames.remove(_SKIPS_WITHOUT_NPU)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Shows a fault as ptoc words it, where a harness has caught it and failed the test."""
    (errors := item.config.stash[_SESSION].errors).clear()
    try:
        return (yield)
    except Exception:
        if not errors:
            raise
    pytest.fail("\n".join(map(str, errors)), pytrace=False)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if lines := config.stash[_SESSION].summary(_SHOWN_KERNELS):
        terminalreporter.write_sep("=", "ptoc")
        terminalreporter.write_line("\n".join(lines))
