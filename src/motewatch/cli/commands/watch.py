"""``motewatch watch``."""

import os
from pathlib import Path
from typing import Annotated

import typer


def command(
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder that keeps readings and verdicts.")
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="mqtt://HOST/TOPIC",
            help="Topics on one broker; mqtts:// uses TLS. With none, readings come by HTTP only.",
            show_default=False,
        ),
    ] = None,
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="For the dashboard and POST /readings. Beyond loopback, set MOTEWATCH_TOKEN.",
        ),
    ] = "127.0.0.1:8765",
    sensors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Positions: sensor with x,y or lat,lon.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of settings, as for scan.")
    ] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The zone of times that are sent without one.")
    ] = "UTC",
    keep: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Delete what is older, such as 90d. Default: keep all."),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="MOTEWATCH_WEBHOOK",
            help="POST each alert here. Keep a secret address in MOTEWATCH_WEBHOOK instead.",
        ),
    ] = None,
    alert_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Publish each alert to this MQTT topic.")
    ] = None,
    client_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The MQTT client id. Default: one made for this store."),
    ] = None,
) -> None:
    """Watch a live fleet over MQTT or HTTP, with alerts and a dashboard.

    The broker's credentials are read from MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD.
    """
    from motewatch.gateway.settings import Settings

    settings = Settings(
        store,
        tuple(sources or ()),
        listen,
        token=os.environ.get("MOTEWATCH_TOKEN"),
        sensors=sensors,
        config=config,
        timezone=timezone,
        keep=keep,
        webhook=webhook,
        alert_topic=alert_topic,
        client_id=client_id,
    )

    from motewatch.gateway.server import watch

    watch(settings)
