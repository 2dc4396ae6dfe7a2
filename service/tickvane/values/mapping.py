"""Where Tickvane's fields are in someone else's records or columns."""

from pydantic import BaseModel, ConfigDict


class FeedMapping(BaseModel):
    """One mapping, for a topic or a file. The default reads Tickvane's own layout."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: str | None = None
    map: dict[str, str] = {}
    """Field to source: a column or dotted path, `A+B` joined, `@key`, `@time` or `@count`."""
    tz: str | None = None
    symbol: str | None = None
    where: dict[str, tuple[str, ...]] = {}
    """Keep only records whose source field has one of these values."""
