import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from fasttune.experiments import exhibits
from fasttune.experiments.exporting import as_latex, plotted_numbers


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    seen = []
    monkeypatch.setattr(exhibits, "display", lambda what, **options: seen.append(what))
    monkeypatch.setattr(plt, "show", lambda: None)
    yield seen
    plt.close("all")


def test_the_values_in_a_sentence_stay_text(shown):
    name, inner = "<b>$a_*$", t"*{1 / 3:.2f}*"
    exhibits.say(t"**{name}**", t"{inner} {exhibits.listed([1, 2, 3])}")
    assert shown[0]["text/markdown"] == "**&#60;b&#62;&#36;a&#95;&#42;&#36;** *0.33* 1, 2 and 3"


def test_latex_has_the_rules_of_booktabs_and_escapes_all_text():
    columns = pd.MultiIndex.from_tuples([("a&b", "η %"), ("a&b", "|K|")], names=["x_y", None])
    index = pd.Index([r"\input{x}", "[1] #$"], name="my_file")
    latex = as_latex(pd.DataFrame([[0.125, "<~^>"], [np.nan, "*"]], index, columns))
    assert latex.splitlines() == [
        r"\begin{tabular}{lrl}",
        r"\toprule",
        r"x\_y & \multicolumn{2}{c}{a\&b} \\",
        r" & $\eta$ \% & \textbar{}K\textbar{} \\",
        r"my\_file &  &  \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} & 0.125 & \textless{}\textasciitilde{}\textasciicircum{}\textgreater{} \\",  # noqa: E501
        r"{[}1] \#\$ &  & {*} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_latex_lines_up_the_points_and_joins_no_signs():
    latex = as_latex(pd.DataFrame({"a--b\0": [11.9, -10.25, 3.0]}, ["?`", "x", "y"]))
    assert [line.removesuffix(r" \\") for line in latex.splitlines() if "&" in line] == [
        " & a-{}-b ", "?{}` & 11.90", "x & $-$10.25", "y & 3.00",
    ]  # fmt: skip


def test_a_table_is_saved_flat_and_holds_no_formula(tmp_path):
    columns = pd.MultiIndex.from_product([["ours"], ["SU"]])
    table = pd.DataFrame([[-1.5]], pd.Index(["=1+1"], name="corpus"), columns)
    exhibits.show_table(table, "t", tmp_path)
    saved = pd.read_csv(tmp_path / "figures/t.csv")
    assert saved.to_dict("list") == {"corpus": ["'=1+1"], "ours / SU": [-1.5]}
    assert "=1+1 & $-$1.5" in (tmp_path / "figures/t.tex").read_text()


def test_a_figure_is_saved_the_same_each_time_with_its_numbers(tmp_path):
    def saved(folder):
        figure, ax = plt.subplots()
        ax.plot([1, 2], [3, 4], label="line")
        exhibits.show_figure(figure, "f", tmp_path / folder)
        return {path.name: path.read_bytes() for path in (tmp_path / folder / "figures").iterdir()}

    first = saved("a")
    assert first == saved("b")
    assert sorted(first) == ["f.csv", "f.pdf", "f.png"]
    assert pd.read_csv(tmp_path / "a/figures/f.csv")["y"].tolist() == [3, 4]


def test_every_kind_of_mark_gives_its_numbers():
    figure, (lines, bars, cells) = plt.subplots(3)
    lines.errorbar([1], [5], [2], label="interval")
    lines.axhline(9)
    lines.scatter([2], [6], label="point")
    lines.fill_between([3, 4], [0, 1], [2, 3])
    bars.barh(["kNN", "SVM"], [7, 8])
    figure.colorbar(cells.imshow([[0.25, 0.5]]))
    numbers = plotted_numbers(figure)[["series", "x", "y", "low", "high", "value"]]
    assert [row.dropna().tolist() for _, row in numbers.iterrows()] == [
        ["interval", 1, 5, 3, 7], ["point", 2, 6], ["band", 3, 0, 2], ["band", 4, 1, 3],
        ["", 7, "kNN"], ["", 8, "SVM"], ["", 0, 0, 0.25], ["", 1, 0, 0.5],
    ]  # fmt: skip
