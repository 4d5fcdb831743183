"""Rebuild crates/ai/catalog.json and its licence file from the genai-prices package.

    python3 -m venv /tmp/catalog && /tmp/catalog/bin/pip install genai-prices==0.4.2
    /tmp/catalog/bin/python scripts/update_catalog.py

Prices are dollars per million tokens: those in force on the day of the run, and those announced
for later days. When moving to a newer version, change it here and in .ci/install, and check that
SELECTIONS covers the new families.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path

from genai_prices.data import providers
from genai_prices.types import (
    ClauseAnd,
    ClauseEquals,
    ClauseOr,
    ClauseStartsWith,
    MatchLogic,
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
)

CRATE = Path(__file__).resolve().parent.parent / "crates" / "ai"
HOMEPAGE = "https://github.com/pydantic/genai-prices"
# The catalog is embedded in the binary.
MAX_BYTES = 48_000

FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
# The fields in which a reply names the service tier that it is charged at.
TIER_FIELDS = {"service_tier", "speed"}
NOT_GENERAL_CHAT = re.compile(
    "audio|decision|embed|guard|healthcare|image|-law|legal|live|ocr|omni|realtime|research"
    "|search|transcribe|tts|vision|:"
)
EMBEDDING_PROVIDERS = {"google", "mistral", "openai"}
DATE_SUFFIX = re.compile(r"-(\d{8}|\d{4}-\d{2}-\d{2})$")

# What genai-prices does not record, by patterns of `provider/model`. The first match counts.
TEXT_ONLY = re.compile(
    r"groq/(llama-3|moonshotai/kimi-k2|openai/gpt-oss|qwen/qwen3-)|mistral/codestral"
    r"|deepseek/deepseek-v4-pro|openrouter/openai/gpt-oss"
)
# Groq stops a reply after about 2,000 tokens unless it is asked for more.
OUTPUT_LIMITS = {r"groq/(llama-3|openai/gpt-oss|qwen/qwen3-)": 32_000, r"groq/(moon|qwen)": 16_384}
# GPT-5 models with this window keep 128,000 tokens of it for the reply.
SPLIT_WINDOW, SPLIT_INPUT = 400_000, 272_000
# Aliases that the provider has pointed at a newer model than genai-prices has.
MOVED_ALIASES = {"mistral-medium": "mistral-medium-3-5", "mistral-large-latest": "mistral-large-4"}


@dataclass(frozen=True)
class Selection:
    """The models to keep for one provider: those whose id starts with a match of `families`."""

    provider: str
    host: str
    families: str


SELECTIONS = [
    Selection("anthropic", "api.anthropic.com", r"claude-[a-z]+-[4-9]"),
    Selection("openai", "api.openai.com", r"gpt-(4\.1|4o(-mini)?$|[5-9]|chat)|o[34]"),
    Selection("google", "generativelanguage.googleapis.com", r"gemini-(2\.5|[3-9])"),
    Selection("deepseek", "api.deepseek.com", r"deepseek-(chat|flash|reasoner|v[4-9])"),
    Selection(
        "groq",
        "api.groq.com",
        r"llama-3\.(1-8b|3-70b-versatile)|meta-llama/|moonshotai/|openai/|qwen/",
    ),
    Selection(
        "mistral",
        "api.mistral.ai",
        r"codestral|ministral-.*(2512|latest)|mistral-(large|medium-(3|latest)|small-(26|latest))",
    ),
    Selection("typesafe", "api.typesafe.ai", r"jev-"),
    Selection("x-ai", "api.x.ai", r"grok-([4-9]|build|code)"),
    Selection(
        "openrouter",
        "openrouter.ai",
        r"anthropic/claude-[a-z]+-(4\.[5-9]|[5-9](\.\d)?)$"
        r"|openai/gpt-(4o-mini|5(-mini)?$|5\.[4-9](?!.*-pro)|[6-9]|oss)"
        r"|google/gemini-(2\.5-(flash|flash-lite|pro)$|[3-9])"
        r"|deepseek/deepseek-v(3\.2$|[4-9])|x-ai/grok-4\.[3-9]|moonshotai/kimi-k(2\.|[3-9])"
        r"|z-ai/glm-[5-9](\.\d)?(-flash)?$|minimax/minimax-m(2\.[5-9]|[3-9])"
        r"|qwen/qwen(3-coder$|3\.[7-9]-(flash|max|plus)|[4-9])|xiaomi/mimo-v2\.6-(flash|pro)$",
    ),
]


def main() -> None:
    package = distribution("genai-prices")
    licence = package.read_text("licenses/LICENSE")
    if licence is None:
        raise SystemExit("genai-prices no longer ships licenses/LICENSE; check its terms")
    today = datetime.now(UTC).date()
    source = json.dumps(f"genai-prices {package.version} (MIT), {HOMEPAGE}")
    sections = ",\n".join(render_provider(selection, today) for selection in SELECTIONS)
    embeddings = json.dumps(embedding_prices(today), separators=(",", ":"))
    catalog = f'{{"source":{source},\n"embeddings":{embeddings},\n"providers":[\n{sections}\n]}}\n'
    if len(catalog) > MAX_BYTES:
        raise SystemExit(f"the catalog would be {len(catalog)} bytes; narrow SELECTIONS")
    (CRATE / "catalog.json").write_text(catalog, encoding="utf-8")
    (CRATE / "catalog.LICENSE").write_text(licence, encoding="utf-8")


def render_provider(selection: Selection, today: date) -> str:
    """One model a line, so that a price change is a one-line diff."""
    provider = next(each for each in providers if each.id == selection.provider)
    lines = [
        json.dumps(describe(provider.id, model, today), separators=(",", ":"))
        for model in provider.models
        if re.match(selection.families, model.id)
        and not NOT_GENERAL_CHAT.search(model.id)
        and not model.deprecated
    ]
    if not lines:
        raise SystemExit(f"no model of {provider.id} is selected; update SELECTIONS")
    models = ",\n".join(lines)
    return f'{{"id":"{provider.id}","hosts":["{selection.host}"],"models":[\n{models}\n]}}'


def embedding_prices(today: date) -> dict[str, float]:
    """The price of input, by each name of an embedding model."""
    return {
        clause.equals: rates(dearest_price(model, today), 0)["input"]
        for provider in providers
        if provider.id in EMBEDDING_PROVIDERS
        for model in provider.models
        if "embed" in model.id
        for clause in leaves(model.match)
        if isinstance(clause, ClauseEquals)
    }


def describe(provider: str, model: ModelInfo, today: date) -> dict[str, object]:
    clauses = list(leaves(model.match))
    aliases = [clause.equals for clause in clauses if isinstance(clause, ClauseEquals)]
    starts = [clause.starts_with for clause in clauses if isinstance(clause, ClauseStartsWith)]
    names = normalised(name for name in [model.id, *aliases] if model.is_match(name))
    # The look-up strips dates itself.
    names = [name for name in names if not is_dated_form(name, names)]
    moved_here = [alias for alias, target in MOVED_ALIASES.items() if target in names]
    names = [name for name in names if name not in MOVED_ALIASES] + moved_here

    entry: dict[str, object] = {"names": names}
    if prefixes := normalised(starts):
        entry["prefixes"] = prefixes
    if model.context_window:
        entry["context_window"] = model.context_window
    entry.update(limits(f"{provider}/{model.id}", model.context_window))
    prices = [describe_prices(model, today)]
    for day in announced_days(model, today):
        prices.append({"from": day.isoformat(), **describe_prices(model, day)})
    entry["prices"] = prices
    return entry


def limits(path: str, window: int | None) -> Iterator[tuple[str, object]]:
    if "/gpt-5" in path and window == SPLIT_WINDOW:
        yield "input_limit", SPLIT_INPUT
    outputs = (limit for pattern, limit in OUTPUT_LIMITS.items() if re.match(pattern, path))
    if output := next(outputs, None):
        yield "output_limit", output
    if TEXT_ONLY.match(path):
        yield "text_only", True


def announced_days(model: ModelInfo, today: date) -> list[date]:
    conditional = model.prices if isinstance(model.prices, list) else []
    constraints = [price.constraint for price in conditional]
    constraints += [variant.constraint for variant in model.price_variants or []]
    starts = {each.start_date for each in constraints if isinstance(each, StartDateConstraint)}
    return sorted(day for day in starts if day > today)


def describe_prices(model: ModelInfo, day: date) -> dict[str, object]:
    price = dearest_price(model, day)
    # Jev's output is free.
    charged = {"input"} if model.id.startswith("jev-") else {"input", "output"}
    if not charged <= rates(price, 0).keys():
        raise SystemExit(f"{model.id} has no token prices; leave it out of SELECTIONS")
    prices: dict[str, object] = {"price": rates(price, 0)}
    if starts := thresholds(price):
        # There is room for one step. The top rate from the lowest threshold never undercounts.
        prices["long"] = {"above": min(starts), "price": rates(price, max(starts) + 1)}
    if factors := tier_factors(model, day):
        prices["tiers"] = factors
    return prices


def tier_factors(model: ModelInfo, day: date) -> dict[str, float]:
    """For each service tier, the most that it multiplies any of the model's rates by."""
    midnight = datetime.combine(day, time(), UTC)
    standard = rates(model.get_prices(midnight), 0)
    factors: dict[str, float] = {}
    for variant in model.price_variants or []:
        if len(variant.when) == 1 and variant.when.keys() <= TIER_FIELDS:
            (tier,) = variant.when.values()
            served = rates(model.get_prices(midnight, variant.when), 0)
            factor = max(served[field] / rate for field, rate in standard.items() if rate)
            factors[str(tier)] = round(factor, 3)
    return {tier: factor for tier, factor in factors.items() if factor != 1}


def leaves(clause: MatchLogic) -> Iterator[MatchLogic]:
    """Upstream uses "and" only to except speech models from a prefix, so it is read as "or"."""
    if isinstance(clause, ClauseOr | ClauseAnd):
        for part in clause.or_ if isinstance(clause, ClauseOr) else clause.and_:
            yield from leaves(part)
    else:
        yield clause


def normalised(names: Iterable[str]) -> list[str]:
    """Lower case and distinct, less the `name@version` spellings of resellers."""
    return list(dict.fromkeys(name.lower() for name in names if "@" not in name))


def is_dated_form(name: str, names: list[str]) -> bool:
    undated = DATE_SUFFIX.sub("", name)
    return undated != name and undated in names


def dearest_price(model: ModelInfo, day: date) -> ModelPrice:
    """Some prices vary by the hour; a spend limit is safer with the highest."""
    midnight = datetime.combine(day, time(), UTC)
    prices = (model.get_prices(midnight + timedelta(minutes=30 * step)) for step in range(48))
    return max(prices, key=lambda price: sum(rates(price, 0).values()))


def rates(price: ModelPrice, prompt_tokens: int) -> dict[str, float]:
    found: dict[str, float] = {}
    for field, key in FIELDS.items():
        rate: Decimal | TieredPrices | None = getattr(price, key)
        if isinstance(rate, TieredPrices):
            reached = [tier.price for tier in rate.tiers if prompt_tokens > tier.start]
            rate = reached[-1] if reached else rate.base
        if rate is not None:
            found[field] = int(rate) if rate == int(rate) else round(float(rate), 6)
    return found


def thresholds(price: ModelPrice) -> set[int]:
    tiered = (getattr(price, key) for key in FIELDS.values())
    return {tier.start for rate in tiered if isinstance(rate, TieredPrices) for tier in rate.tiers}


if __name__ == "__main__":
    main()
