import runpy
from pathlib import Path


def test_the_reference_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "make_reference.py"))
    current = tool["PAGE"].read_text(encoding="utf-8") == tool["page"]()
    assert current, "docs/reference.md is out of date. Run: python tools/make_reference.py"
