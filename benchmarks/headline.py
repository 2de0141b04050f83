"""The README's figure, which `text.py --figure` draws from its own run."""

import matplotlib
from matplotlib.figure import Figure

from fasttune.report.theme import COLORS, RC, one_legend

NAMES = {
    "bbc": "BBC",
    "sms_spam": "SMS Spam",
    "banking77": "Banking77",
    "ag_news": "AG News",
    "20newsgroups": "20 Newsgroups",
    "tweeteval_emoji": "Tweets",
    "trec": "TREC",
    "ohsumed": "OHSUMED",
    "thucnews_zh": "THUCNews",
}
CONTENDERS = {
    "ours": ("FastGridSearchCV", COLORS["green"]),
    "peer": ("An expert's loop on sparse_dot_topn († scaled from a twentieth)", COLORS["orange"]),
}


@matplotlib.rc_context(RC)
def draw_headline(times, path):
    figure, times = Figure(figsize=(9, 4.6)), times.sort_values("texts", kind="stable")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (words, rows) in zip(panels, times.groupby("words"), strict=True):
        names = rows["corpus"].replace(NAMES, regex=True) + rows["texts"].map(" ({:,})".format)
        axes.hlines(names, rows["ours"], rows["peer"], color=".7")
        for column, (label, color) in CONTENDERS.items():
            axes.plot(rows[column], names, "o", color=color, label=label, markersize=8)
        for name, ours, peer in zip(names, rows["ours"], rows["peer"], strict=True):
            middle = (ours * peer) ** 0.5, name
            offset = {"xytext": (0, 3), "textcoords": "offset points"}
            axes.annotate(f"{peer / ours:.0f}×", middle, ha="center", **offset)
        axes.set(xscale="log", title=words, xlabel="Seconds for 1,000 settings, on one thread")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(False, axis="y")
    panels[0].set(ylim=(len(names) - 0.6, -0.7), ylabel="Corpus (texts)")
    one_legend(figure, loc="outside upper center", ncols=2)
    figure.savefig(path, metadata={"Software": None})
