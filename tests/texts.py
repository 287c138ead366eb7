"""Text for the property tests of parsers: anything at all, and what is nearly valid."""

from hypothesis import strategies as st

_PIECES = [*"()[]{},:=.'\"#*-+ \\\n\0", "a", "m:f", "1", "1e5", "1e999", "1j", "TRUE", "(" * 300, "-" * 5000]
TEXTS = st.text() | st.lists(st.sampled_from(_PIECES), max_size=10).map("".join)
