"""The report in a real browser: on a phone, on a wide screen and in print."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import fasttune

# The report may run no script, so a page round it does the measuring.
MEASURE = """
<iframe width=340 srcdoc="{page}"></iframe><iframe width=1100 srcdoc="{page}"></iframe>
<script>
function measure(page) {{
  const all = [...page.body.querySelectorAll("*")], width = page.documentElement.clientWidth;
  const box = element => element.getBoundingClientRect();
  const named = elements => elements.map(element => element.outerHTML.slice(0, 80));
  return {{
    outside: named(all.filter(element => box(element).right > width + 1)),
    folded: named(all.filter(element => getComputedStyle(element).overflowY == "auto")),
    headings: [...page.querySelectorAll("th")].filter(th => box(th).width).map(th => th.innerText),
    panels: [...page.querySelectorAll(".panels img")].map(box),
    directions: [...page.querySelectorAll("td.name")].map(td => getComputedStyle(td).direction),
  }};
}}
onload = () => {{
  const [phone, wide] = [...document.querySelectorAll("iframe")].map(f => f.contentDocument);
  const found = {{phone: measure(phone), wide: measure(wide)}};
  for (const rule of wide.styleSheets[0].cssRules)
    if (rule.media?.mediaText == "screen") rule.media.mediaText = "not all";
  document.body.textContent = JSON.stringify({{...found, print: measure(wide)}});
}};
</script>
"""
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def test_nothing_is_hidden_on_a_phone_or_in_print(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    names = ["שלום עולם!", "a_long_name_" * 6, "x" * 70, *(f"class {n}" for n in range(37))]
    rows = [(f"w{n % 40} v{n} {'y' * 90}", names[(n + (n % 17 == 0)) % 40]) for n in range(400)]
    grid = {"k1": [1, 2], "b": [0, 1], "n_neighbors": [3, 5]}
    fasttune.tune(pd.DataFrame(rows, columns=["text", "label"]), grid=grid).save(tmp_path)
    page = html.escape((tmp_path / "report.html").read_text(encoding="utf-8"))
    (frames := tmp_path / "frames.html").write_text(
        "<meta charset=utf-8>" + MEASURE.format(page=page), encoding="utf-8"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    options = [*QUIET.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run([browser, *options, frames.as_uri()], capture_output=True, timeout=120)
    found = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.S)[1]))

    for view in found.values():
        assert view["outside"] == [] and {"F1", "Importance", "Weight"} <= set(view["headings"])
        assert len(view["panels"]) == 2 and min(box["width"] for box in view["panels"]) > 280
        assert set(view["directions"]) == {"ltr", "rtl"}
    (first, second), (left, right) = found["phone"]["panels"], found["wide"]["panels"]
    assert second["top"] >= first["bottom"] - 1 and right["top"] == left["top"]
    assert found["wide"]["folded"] and found["print"]["folded"] == []
