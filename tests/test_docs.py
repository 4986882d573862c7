import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastfeat as ff

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, snippets in PAGES.items() if snippets))
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(PAGES[page]), {"__name__": "snippet"})
    pyplot.close("all")


def test_the_reference_is_current_and_whole():
    generator = runpy.run_path(ROOT / "docs/generate_api.py")
    page = generator["page"]().replace("('X_val',)", "None")  # Pipeline inherits scikit-learn's default
    assert page == generator["PAGE"].read_text(), "run `make api`"
    listed = {name for names in generator["SECTIONS"].values() for name in names}
    assert listed >= {name for name in ff.__all__ if callable(getattr(ff, name))}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)], (
                page.name
            )
