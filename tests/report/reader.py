"""Someone in front of the page, who has only keys, a mouse or a finger."""

import csv

import pytest
from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.browser import resize

on_both_screens = pytest.mark.parametrize("reader", ["desktop", "phone"], indirect=True)

_SHOWN = "[...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"


class Reader:
    def __init__(self, browser, folder, *, phone):
        self.browser, self.folder, self.phone = browser, folder, phone
        self.run = browser.execute_script
        resize(browser, *((375, 740) if phone else (1440, 900)), phone=phone)
        downloads = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)

    def open(self, address):
        self.browser.get("about:blank")
        self.browser.get(address)
        self.wait_until_drawn()
        return self

    def wait_until_drawn(self):
        self.wait(lambda: self.run("return document.body.dataset.ready"))
        self.settle()

    def wait(self, condition):
        passing = (StaleElementReferenceException, ElementClickInterceptedException)
        return WebDriverWait(self.browser, 60, 0.05, passing).until(lambda _: condition())

    def settle(self):
        script = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.browser.execute_async_script(script)

    def errors(self):
        """Script errors and blocked or failed requests since the last call."""
        return [entry["message"] for entry in self.browser.get_log("browser")]

    def find(self, selector, text=""):
        """The visible matches that hold `text`."""
        script = f"return {_SHOWN}.filter((node) => node.textContent.includes(arguments[1]))"
        return self.run(script, selector, text)

    def texts(self, selector):
        return self.run(f"return {_SHOWN}.map((node) => node.textContent)", selector)

    def names(self):
        return self.texts("tr.cluster .name")

    def chosen(self):
        return self.texts("tr.open .name")

    def focused(self):
        return self.run("return document.activeElement.textContent")

    def is_on_screen(self, selector):
        """Whether a click in the middle of it would reach it, with no scrolling."""
        return self.run(
            """const node = document.querySelector(arguments[0]);
            const box = node.getBoundingClientRect();
            const hit = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            return box.width > 0 && node.contains(hit);""",
            selector,
        )

    def click(self, selector, text=""):
        def clicked():
            for node in self.find(selector, text)[:1]:
                self.run("arguments[0].scrollIntoView({ block: 'center' })", node)
                node.click()
                return True
            return False

        self.wait(clicked)

    def point_at(self, selector, x, y, *, click=True):
        """At so many pixels from its top left corner; on a phone, a tap."""
        left, top = self.run(
            """const node = document.querySelector(arguments[0]);
            node.scrollIntoView({ block: "center" });
            return [node.getBoundingClientRect().x, node.getBoundingClientRect().y];""",
            selector,
        )
        self.settle()
        point, send = {"x": left + x, "y": top + y}, self.browser.execute_cdp_cmd
        if self.phone:
            send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
            send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        else:
            actions = ActionChains(self.browser, 0)
            actions.w3c_actions.pointer_action.move_to_location(*map(round, point.values()))
            (actions.click() if click else actions).perform()
        self.settle()

    def press(self, *keys):
        ActionChains(self.browser, 0).send_keys(*keys).perform()

    def tab_to(self, text):
        for _ in range(60):
            self.press(Keys.TAB)
            if text in self.focused():
                return
        raise AssertionError(f"Tab never reached {text!r}")

    def search(self, query):
        self.find("#search")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, query)

    def download(self):
        """The rows of the open cluster's CSV file."""
        self.click(".details button", "Download CSV")
        [path] = self.wait(lambda: list(self.folder.glob("*.csv")))
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def vivid_pixels(self, selector):
        self.settle()
        return self.run(
            """const canvas = document.querySelector(arguments[0]);
            const { width, height } = canvas;
            const rgba = canvas.getContext("2d").getImageData(0, 0, width, height).data;
            let count = 0;
            for (let at = 0; at < rgba.length; at += 4) {
              const [r, g, b] = [rgba[at], rgba[at + 1], rgba[at + 2]];
              count += rgba[at + 3] > 150 && Math.max(r, g, b) - Math.min(r, g, b) > 80;
            }
            return count;""",
            selector,
        )
