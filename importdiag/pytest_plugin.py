"""`pytest --importdiag`, and the `import_budget` fixture.

pytest loads this in every project, so all else is imported on use. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.check.pytest_items import BudgetFixture


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("importdiag", "import-time budgets")
    group.addoption(
        "--importdiag", action="store_true", help="run each budget in pyproject.toml as a test"
    )
    group.addoption("--importdiag-against", metavar="GIT_REF", help="the commit for max_regression")
    group.addoption(
        "--importdiag-no-strict", action="store_true", help="skip a budget that was not checked"
    )


# First, so that -k and --deselect see the budgets.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    if session.config.getoption("importdiag"):
        from importdiag.check.pytest_items import collect_budgets

        items += collect_budgets(session)


@pytest.fixture
def import_budget(pytestconfig: pytest.Config) -> BudgetFixture:
    """Checks a budget, as in `import_budget("mypkg", max_modules=200, forbid=["torch"])`."""
    from importdiag.check.pytest_items import BudgetFixture

    return BudgetFixture(pytestconfig)
