"""Drives Chromium and Firefox, without their own traffic to the network."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    # Back must load the page again, as it does once the browser has dropped it from memory.
    "--disable-back-forward-cache",
]
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "toolkit.telemetry.enabled": False,
    "browser.sessionhistory.max_total_viewers": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    # Else a saved PDF opens in a tab of its own.
    "pdfjs.disabled": True,
}
# Runs before the page's own scripts.
NOTE_FAULTS = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
}"""


def program(*names):
    """Selenium would download a driver that it is not given."""
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]}")


def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program("chromium"), True
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    saving = {
        "download.default_directory": str(downloads),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", saving)
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program("firefox-esr", "firefox"), True
    options.add_argument("--headless")
    for name, value in (FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


class Browser:
    """One window. Elements are named by CSS selectors, and are waited for."""

    def __init__(self, start, downloads):
        self.downloads = Path(downloads)
        self.driver = start(downloads)
        self.driver.script.add_preload_script(NOTE_FAULTS)

    def resize(self, width, height=800):
        # A window cannot be as narrow as a phone, but its viewport can.
        window = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=window, viewport={"width": width, "height": height})

    def open(self, path):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())

    def js(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def until(self, condition):
        wait = WebDriverWait(self.driver, 60, poll_frequency=0.03, ignored_exceptions=[StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def find(self, selector):
        found = self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector))
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center', inline: 'center'})", found)
        return found

    def click(self, selector):
        self.find(selector).click()

    def choose(self, selector, value):
        self.until(lambda: self.texts(f"{selector} option"))
        Select(self.find(selector)).select_by_value(value)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent)"
        return self.driver.execute_script(script, selector)

    def saved(self, selector, name):
        """The bytes of the file that a click saves."""
        path = self.downloads / name
        path.unlink(missing_ok=True)
        self.click(selector)
        self.until(lambda: path.exists() and path.stat().st_size)
        return path.read_bytes()
