"""Chromium and Firefox as the system has them, driven as a person would drive them."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

# For each browser, the names that its program goes by, and its driver.
PROGRAMS = {
    "chromium": (["chromium"], "chromedriver"),
    "firefox": (["firefox-esr", "firefox"], "geckodriver"),
}
PHONE, DESKTOP = (390, 844), (1280, 900)
# It runs before a page's own script. A request that the page's policy refuses is a problem too.
WATCH = """() => {
    window.problems = [];
    addEventListener("error", (event) => problems.push(event.message ?? "a failed request"), true);
    addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
    // A canvas has no text to read, so what is written on it is kept in an attribute.
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
        this.canvas.dataset.written = `${this.canvas.dataset.written ?? ""}${text}\\n`;
        fillText.call(this, text, ...place);
    };
}"""
PROBLEMS = "[...problems, ...performance.getEntriesByType('resource').map((it) => it.name)]"
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def paths_of(name):
    """Those of the browser and of its driver. Either may be None."""
    programs, driver = PROGRAMS[name]
    return next(filter(None, map(shutil.which, programs)), None), shutil.which(driver)


def _chromium(driver):
    options = webdriver.ChromeOptions()
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome, options, webdriver.ChromeService(driver)


def _firefox(driver):
    options = webdriver.FirefoxOptions()
    options.set_preference("network.dns.disabled", True)
    # With Chromium's system in the light theme, both themes are tested.
    options.set_preference("ui.systemUsesDarkTheme", 1)
    return webdriver.Firefox, options, webdriver.FirefoxService(driver)


class Browser:
    def __init__(self, name):
        program, driver = paths_of(name)
        start, options, service = {"chromium": _chromium, "firefox": _firefox}[name](driver)
        options.binary_location, options.enable_bidi = program, True
        options.add_argument("--headless")
        self.name, self.driver = name, start(options=options, service=service)
        self.pointer = "mouse"
        # Otherwise Selenium looks for some answers only ten times a second.
        self.driver.command_executor.client_config.websocket_interval = 0.005
        self.driver.script.pin(WATCH)

    def close(self):
        # While the browser lives, Selenium can take ten seconds to let go of its socket.
        self.driver.close()
        self.driver.quit()

    def resize(self, width, height):
        self.driver.browsing_context.set_viewport(
            self.driver.current_window_handle, {"width": width, "height": height}
        )

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait_for(self, condition):
        WebDriverWait(self.driver, 30, 0.01).until(lambda _: condition())

    def find(self, selector):
        """The first that is shown, brought to the middle of the window."""
        found = self.value(
            """((it) => (it?.scrollIntoView({block: "center"}), it))(
                [...document.querySelectorAll(arguments[0])].find((it) => it.checkVisibility()))""",
            selector,
        )
        assert found, f"{selector} is not shown"
        return found

    def texts(self, selector):
        """Of those that are shown, with any white space as one space."""
        texts = self.value(
            """[...document.querySelectorAll(arguments[0])]
                .filter((it) => it.checkVisibility()).map((it) => it.innerText)""",
            selector,
        )
        return [" ".join(text.split()) for text in texts]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def box(self, selector):
        return self.value("arguments[0].getBoundingClientRect().toJSON()", self.find(selector))

    def _pointer_at(self, selector, share, y, kind):
        """`share` is of the element's width. With no `y`, the pointer is halfway down it."""
        box = self.box(selector)
        actions = ActionBuilder(self.driver, mouse=PointerInput(kind, kind), duration=0)
        y = box["top"] + (box["height"] / 2 if y is None else y)

        def move(share):
            actions.pointer_action.move_to_location(int(box["left"] + share * box["width"]), int(y))

        move(share)
        return actions, move

    def hover(self, selector, share, y):
        self._pointer_at(selector, share, y, "mouse")[0].perform()

    def click(self, selector, share=0.5, y=None, drag_to=None):
        actions, move = self._pointer_at(selector, share, y, self.pointer)
        actions.pointer_action.pointer_down()
        if drag_to is not None:
            move((share + drag_to) / 2)
            move(drag_to)
        actions.pointer_action.pointer_up()
        actions.perform()

    def type(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)

    def clipboard(self):
        """What a paste into another program would get."""
        self.driver.execute_script(
            """const box = document.body.appendChild(document.createElement("textarea"));
            box.onpaste = (event) => {
                window.pasted = [event.clipboardData.getData("text/plain")];
                event.preventDefault();
            };
            // In sight, or Firefox would scroll to it some time after the paste.
            box.style = "position: fixed; top: 0";
            window.pasted = null;
            box.focus();"""
        )
        paste = webdriver.ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("v")
        paste.key_up(Keys.CONTROL).perform()
        self.wait_for(lambda: self.value("pasted"))
        self.value("document.querySelector('textarea').remove()")
        return self.value("pasted[0]")
