# Runs the Home Assistant driver, discovery and the watchdog against a real core on loopback.
# It needs Mosquitto, and Python 3.14.2 or later: HASS_PYTHON, or else one that micromamba installs.

HASS_PYTHON ?= $(shell command -v python3.14)
HASS := build/home-assistant
# tests/live/real_core.py starts the core through its internals, so the version is pinned.
HASS_PACKAGES := homeassistant==2027.1.0 paho-mqtt==2.1.0 aiohasupervisor==0.11.0

.PHONY: test-home-assistant

$(HASS)/.ready: live.mk | setup
	rm -rf $(HASS)
ifeq ($(HASS_PYTHON),)
	@command -v micromamba >/dev/null || { echo "Set HASS_PYTHON, or install micromamba." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(abspath $(HASS))" -c conda-forge 'python>=3.14.2,<3.15' pip
else
	$(HASS_PYTHON) -m venv $(HASS)
endif
	$(HASS)/bin/python -m pip install --quiet $(HASS_PACKAGES)
	touch $@

test-home-assistant: setup $(HASS)/.ready
	LOADVEIL_HASS_PYTHON="$(abspath $(HASS))/bin/python" $(BIN)/pytest \
		tests/live/drivers/test_home_assistant.py tests/live/with_real_core.py \
		tests/app/test_ingress.py
