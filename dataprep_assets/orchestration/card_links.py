"""Says where `dataprep ui` serves the data cards.

Browsers do not follow a file:// link from a web page, so the cards are served over HTTP. Links are
also recorded while no UI runs, so each Dagster instance keeps a fixed port for them.
"""

import re
import zlib
from contextlib import suppress
from pathlib import Path

import dagster as dg

HOST = "127.0.0.1"
CARD_PATH = re.compile(r"/datasets/\w+/(validation/)?[0-9a-f]{16}/report\.html\Z")

_PORT_FILE = "cards_port"
# These lie below the ports that Linux gives to outgoing connections.
_PORTS = range(20_000, 32_000)


def cards_port(home: Path) -> int:
    with suppress(OSError, ValueError):
        return int((home / _PORT_FILE).read_text())
    return _PORTS[zlib.crc32(bytes(home.resolve())) % len(_PORTS)]


def keep_cards_port(home: Path, port: int) -> None:
    (home / _PORT_FILE).write_text(f"{port}\n")


def cards_address(home: Path) -> str:
    return f"http://{HOST}:{cards_port(home)}"


def renew_links(instance: dg.DagsterInstance, key: dg.AssetKey, address: str) -> None:
    """Record an asset's latest materialization again, if it links to a card at another address."""
    for record in instance.fetch_materializations(key, 1).records:
        event = record.asset_materialization
        assert event
        links = {
            label: dg.MetadataValue.url(address + path[0])
            for label, value in event.metadata.items()
            if isinstance(value, dg.UrlMetadataValue)
            and (path := CARD_PATH.search(value.url or ""))
        }
        if any(link != event.metadata[label] for label, link in links.items()):
            renewed = {**event.metadata, **links}
            instance.report_runless_asset_event(
                dg.AssetMaterialization(key, None, renewed, event.partition, event.tags)
            )
