"""The Energy dashboard's preferences, in one form for every version of Home Assistant."""

from typing import Any

from loadveil.live.drivers.home_assistant.connector import Requester


class EnergyPreferences:
    """Empty if the dashboard was never set up."""

    def __init__(self, request: Requester) -> None:
        self._sources = (request("energy/get_prefs") or {}).get("energy_sources", [])

    def list_values(self, source_type: str, *keys: str) -> list[Any]:
        """Return what the sources of one type have under any of ``keys``."""
        entries = [source for source in self._sources if source["type"] == source_type]
        for source in entries.copy():  # older versions nest a grid's flows
            entries += [
                row for key in ("flow_from", "flow_to", "power") for row in source.get(key) or ()
            ]
        return list(
            dict.fromkeys(entry[key] for entry in entries for key in keys if entry.get(key))
        )
