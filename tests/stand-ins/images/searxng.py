#!/usr/bin/python3
"""Serves searx with SearXNG's settings, variables and refusals."""

import os
import signal
import sys

import yaml

DEFAULTS = "/usr/share/doc/searx/examples/settings.yml"

with open(DEFAULTS, encoding="utf-8") as file:
    settings = yaml.safe_load(file)
with open("/etc/searxng/settings.yml", encoding="utf-8") as file:
    given = yaml.safe_load(file)
if not given.pop("use_default_settings", None):
    sys.exit("the settings are incomplete without use_default_settings")

# The default engines are on the internet.
settings["engines"] = given.pop("engines", [])
settings["enabled_plugins"] = []
for section, values in given.items():
    settings[section].update(values)
if proxy := settings["outgoing"].get("proxies"):
    settings["outgoing"]["proxies"] = {"http": [proxy], "https": [proxy]}
if secret := os.environ.get("SEARXNG_SECRET"):
    settings["server"]["secret_key"] = secret

os.environ["SEARX_SETTINGS_PATH"] = "/var/cache/searxng/settings.yml"
with open(os.environ["SEARX_SETTINGS_PATH"], "w", encoding="utf-8") as file:
    yaml.safe_dump(settings, file)

# It reads the settings as it is imported.
from flask import abort, request  # noqa: E402
from searx.webapp import app  # noqa: E402


@app.before_request
def refuse():
    if request.values.get("format", "html") not in settings["search"].get("formats", ["html"]):
        abort(403)
    if request.path == "/search" and settings["server"].get("limiter"):
        abort(429)


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
app.run(host=os.environ["GRANIAN_HOST"], port=int(os.environ["GRANIAN_PORT"]))
