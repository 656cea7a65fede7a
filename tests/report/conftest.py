import pytest

from tests.report.browser import CHROMEDRIVER, CHROMIUM, start_browser
from tests.report.reader import Reader
from tests.support import require


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM and CHROMEDRIVER, "needs chromium and chromedriver on PATH")
    with start_browser() as browser:
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "UTC"})
        yield browser


@pytest.fixture
def reader(browser, request, tmp_path):
    """At a desktop, unless the test gives it "phone" as an indirect parameter."""
    reader = Reader(browser, tmp_path, phone=getattr(request, "param", None) == "phone")
    yield reader
    errors = reader.errors()
    browser.get("about:blank")
    assert errors == []
