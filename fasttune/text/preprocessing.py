"""The paper's preprocessing (section 6.2). It suits English alone; `tokens` has the default."""

import re

_RANKS_NL = """
    a about above after again against all am an and any are aren't as at be because been before
    being below between both but by can't cannot could couldn't did didn't do does doesn't doing
    don't down during each few for from further had hadn't has hasn't have haven't having he he'd
    he'll he's her here here's hers herself him himself his how how's i i'd i'll i'm i've if in into
    is isn't it it's its itself let's me more most mustn't my myself no nor not of off on once only
    or other ought our ours ourselves out over own same shan't she she'd she'll she's should
    shouldn't so some such than that that's the their theirs them themselves then there there's
    these they they'd they'll they're they've this those through to too under until up very was
    wasn't we we'd we'll we're we've were weren't what what's when when's where where's which while
    who who's whom why why's with won't would wouldn't you you'd you'll you're you've your yours
    yourself yourselves
"""
STOP_WORDS = frozenset(_RANKS_NL.split())  # The default English list of ranks.nl.
_TOKEN = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")


def preprocess(text: str) -> list[str]:
    """Lower-case tokens, without non-ASCII tokens, stop words, punctuation and numbers."""
    tokens = (token.lower() for token in _TOKEN.findall(text) if token.isascii())
    # Fifty stop words hold an apostrophe, so they go before the punctuation does.
    words = (token.replace("'", "") for token in tokens if token not in STOP_WORDS)
    return [word for word in words if not word.isdigit()]
