"""Prints `src/prices.json`: today's prices of Anthropic's and OpenAI's models, as genai-prices has them."""

import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import distribution
from typing import Any

from genai_prices.data import providers

NOW = datetime.now(UTC)
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "long_cache_write": "cache_write_1h_mtok",
}
EXTRAS = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
# The gateway knows a dated snapshot by itself, and needs no pattern for one.
SNAPSHOT = re.compile(r"\^[\w\\.-]+(\[-@\])?(\\d\{8\}|\\d\{4\}-\\d\{2\}-\\d\{2\})\$")


def clauses(match: Any) -> Iterator[tuple[str, str]]:
    """Each way in which a name can match, as in ("equals", "gpt-5")."""
    for kind, value in vars(match).items():
        if kind == "or_":
            for inner in value:
                yield from clauses(inner)
        else:
            yield kind, value


def rate_above(price: Any, length: int) -> float:
    """The rate for input that is longer than `length`."""
    reached = [tier.price for tier in getattr(price, "tiers", []) if tier.start <= length]
    return float(reached[-1] if reached else getattr(price, "base", price))


def tiers(prices: Any) -> list[dict[str, float]]:
    known = {ours: price for ours, theirs in RATES.items() if (price := getattr(prices, theirs, None)) is not None}
    starts = sorted({tier.start for price in known.values() for tier in getattr(price, "tiers", [])})
    return [
        ({"above": start} if start else {}) | {name: rate_above(price, start) for name, price in known.items()}
        for start in [0, *starts]
    ]


def entry(model: Any) -> dict[str, Any] | None:
    """None for a model that neither reads nor writes text."""
    prices = model.get_prices(NOW)
    standard = tiers(prices)
    if not {"input", "output"} <= standard[0].keys():
        return None
    names, prefixes = [], []
    for kind, value in clauses(model.match):
        if kind == "equals":
            names.append(value)
        elif kind == "starts_with":
            prefixes.append(value)
        elif not SNAPSHOT.fullmatch(value):
            print(f"{model.id}: names that match by {kind} {value!r} are left out", file=sys.stderr)
    if model.is_match(model.id) and model.id not in names:
        names.insert(0, model.id)
    services = {}
    for variant in model.price_variants or []:
        service = variant.when.get("speed") or variant.when.get("service_tier")
        if service and (rates := tiers(model.get_prices(NOW, variant.when))) != standard:
            services[service] = rates
    extras = {ours: float(price) for ours, theirs in EXTRAS.items() if (price := getattr(prices, theirs, None))}
    optional = {"prefixes": prefixes, "services": services, "extras": extras}
    return {"names": names, "tiers": standard} | {key: value for key, value in optional.items() if value}


def main() -> None:
    source = distribution("genai-prices")
    licence = next(file for file in source.files or [] if file.name == "LICENSE").read_text()
    head = {
        "//": "Written by `make prices`. US dollars for a million tokens, and for a thousand uses of an extra.",
        "source": f"genai-prices {source.version}, https://github.com/pydantic/genai-prices",
        "licence": licence,
        "date": f"{NOW:%Y-%m-%d}",
    }
    models = [model for provider in providers if provider.id in ("anthropic", "openai") for model in provider.models]
    lines = [f"    {json.dumps(found)}" for found in map(entry, models) if found]
    print(json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "models": [')
    print(",\n".join(lines))
    print("  ]\n}")


main()
