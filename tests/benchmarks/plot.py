"""Keeps the latest results, and draws the plot of docs/performance.md from them."""

import json
import math
from collections.abc import Iterator, Mapping

from .entrants import BUILD

_RESULTS = BUILD / "benchmarks.json"
_PICTURE = BUILD.parent / "docs" / "performance.svg"
_RACES = ("rank-1", "rank-128", "ftrl-push", "train-128", "dlrm-v2", "shm-128")
_OURS, _PEER = "#1769aa", "#9aa3ad"
_WIDTH, _PANEL, _LABEL, _BAR, _LINE, _RACE_HEIGHT = 870, 290, 100, 125, 16, 170


def _results() -> dict[str, dict[str, float]]:
    return dict(json.loads(_RESULTS.read_text())) if _RESULTS.exists() else {}


def record(name: str, figures: Mapping[str, float]) -> None:
    _RESULTS.write_text(json.dumps({**_results(), name: figures}, indent=1))


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{text}</text>'


def _race(x: int, y: int, name: str, speeds: Mapping[str, float]) -> Iterator[str]:
    yield _text(x + 10, y, f"{name}: calls a second, one at a time", 'font-weight="bold"')
    for entrant, speed in sorted(speeds.items(), key=lambda item: -item[1]):
        y += _LINE
        length = _BAR * speed / max(speeds.values())
        fill = _OURS if entrant.startswith(("cpp", "python")) else _PEER
        yield _text(x + _LABEL - 5, y, entrant, 'text-anchor="end"')
        yield f'<path d="M{x + _LABEL} {y - 4}h{length:.1f}" stroke="{fill}" stroke-width="11"/>'
        yield _text(x + _LABEL + length + 4, y, f"{speed:,.0f}")


def _sweep(y: int, ratios: Mapping[str, float]) -> Iterator[str]:
    octaves = [math.log2(ratio) for ratio in (0.5, 2, *ratios.values())]
    low, high = math.floor(min(octaves)), math.ceil(max(octaves))

    def x_of(ratio: float) -> float:
        return _LABEL + (math.log2(ratio) - low) / (high - low) * (_WIDTH - _LABEL - 30)

    title = f"sweep: speed against the fastest peer, a dot for each of {len(ratios)} cells"
    yield _text(10, y, title, 'font-weight="bold"')
    ways = sorted({cell.split(",")[0] for cell in ratios})
    height = 2 * _LINE * len(ways)
    for ratio in (2.0**octave for octave in range(low, high + 1)):
        stroke = "black" if ratio == 1 else "#ddd"
        yield f'<path d="M{x_of(ratio):.0f} {y + 8}v{height}" stroke="{stroke}"/>'
        yield _text(x_of(ratio), y + height + 22, f"{ratio:g}x", 'text-anchor="middle"')
    for row, way in enumerate(ways):
        middle = y + 8 + _LINE * (2 * row + 1)
        yield _text(_LABEL - 5, middle + 4, way.removeprefix("via="), 'text-anchor="end"')
        own = [ratio for cell, ratio in ratios.items() if cell.startswith(f"{way},")]
        for i, ratio in enumerate(own):
            place = f'cx="{x_of(ratio):.0f}" cy="{middle + i % 7 * 3 - 9}"'
            yield f'<circle {place} r="2.5" fill="{_OURS}" opacity=".6"/>'


def draw() -> None:
    results = _results()
    if missing := [name for name in (*_RACES, "sweep") if name not in results]:
        raise SystemExit(f"The plot needs a run of: {' '.join(missing)}")
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} 525"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, name in enumerate(_RACES):
        shapes += _race(place % 3 * _PANEL, 20 + place // 3 * _RACE_HEIGHT, name, results[name])
    shapes += _sweep(20 + 2 * _RACE_HEIGHT, results["sweep"])
    _PICTURE.write_text("\n".join([*shapes, "</svg>\n"]))
