"""A headless Chromium that keeps off the network, for the report's tests and its benchmark."""

import os
import shutil

from selenium import webdriver

_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run"),
    *("disable-background-networking", "disable-component-update"),
    "host-resolver-rules=MAP * ~NOTFOUND",  # Chromium looks up its maker's hosts at each start.
)


def is_installed():
    return all(map(shutil.which, ("chromium", "chromedriver")))


def started(*more_flags):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (*_FLAGS, *more_flags):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # It does not start as root otherwise.
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
