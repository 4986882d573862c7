"""Write docs/api.md from the docstrings."""

import inspect
from pathlib import Path

import fastfeat as ff

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Data and settings": ["scan", "set_config", "config_context", "get_config", "warmup"],
    "Engineering": ff.preprocessing.__all__,
    "Selection": ff.feature_selection.__all__,
    "Extraction": [*ff.decomposition.__all__, "ConvFeatures"],
    "Summaries": ff.stats.__all__,
    "Composition": [*ff.pipeline.__all__, *ff.persistence.__all__],
    **{
        f"`{module}`": [f"{module}.{name}" for name in getattr(ff, module).__all__ if name not in ff.__all__]
        for module in ("linalg", "image", "augment", "plot")
    },
}


class Shown(str):
    __repr__ = str.__str__


def signature(thing):
    """Without annotations, which say less than the docstrings."""
    parameters = [
        p.replace(
            annotation=p.empty,
            default=Shown(p.default.__name__) if inspect.isfunction(p.default) else p.default,
        )
        for p in inspect.signature(thing).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def entry(name):
    module, _, short = name.rpartition(".")
    thing = getattr(getattr(ff, module) if module else ff, short)
    text = f"### {name}\n\n```text\n{short}{signature(thing)}\n\n{inspect.getdoc(thing)}\n```\n"
    methods = [
        f"`{method}{signature(function)}`"
        for method in (dir(thing) if isinstance(thing, type) else ())
        if inspect.isfunction(function := getattr(thing, method))
        and not method.startswith(("_", "set_"))
        and function.__module__.startswith("fastfeat.")
    ]
    return text + f"\nMethods: {', '.join(methods)}.\n" * bool(methods)


def page():
    intro = "# API reference\n\n`make api` writes this page from the docstrings. Every estimator's `transform` is:\n"
    parts = [intro, f"```text\n{inspect.getdoc(ff.PCA.transform)}\n```\n"]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *map(entry, names)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
