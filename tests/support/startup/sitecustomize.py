"""Python runs this at the start of each process that the tests start; conftest.py runs it too.

Importing and compiling make millions of lasting objects. By default the collector spends a sixth of
that time on walking them, and walks them once more at exit.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
