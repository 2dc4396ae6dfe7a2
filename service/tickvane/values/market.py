"""When and where a symbol's volume is counted."""

from pydantic import BaseModel, ConfigDict


class VolumeSettings(BaseModel):
    """The `[volume]` table of the configuration."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tz: str | None = None
    calendar: str | None = None
    bar: str = "1m"
