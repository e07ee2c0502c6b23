"""Hypothesis strategies that corrupt valid input.

Runs are deterministic by default. FUZZ=100 runs 100 times as many examples, with a random seed.
"""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

FUZZ_MULTIPLIER = int(os.environ.get("FUZZ", "1"))
EDGE_CASE_NUMBERS = [0, -1, 0.5, 2**31, 2**64, 10**400, -1e308, 1e308, float("inf"), float("nan")]
EDGE_CASE_STRINGS = [
    *("", " ", "\0", "\ud800", "é", "../..", "/", "~", "1", "-1", "1e999", "nan", "x" * 5000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1900-01-01T00:00:00Z", "2027-01-02"),
]
EDGE_CASE_VALUES = st.recursive(
    st.sampled_from([None, True, *EDGE_CASE_NUMBERS, *EDGE_CASE_STRINGS]) | st.text(max_size=8),
    lambda children: (
        st.lists(children, max_size=4) | st.dictionaries(st.text(max_size=4), children, max_size=2)
    ),
    max_leaves=4,
)
_EDGE_CASE_BYTES = st.binary(min_size=1, max_size=8) | st.sampled_from(
    [b"\0" * 64, b"\xff" * 64, b"[" * 3000, b"9" * 5000, b"\n", b"\r", b'"', b"inf", b"nan", b"1e308", b"-"]
)


def configure_fuzzing(example_count):
    """Return Hypothesis settings that run `example_count` times FUZZ_MULTIPLIER examples."""
    return settings(
        max_examples=example_count * FUZZ_MULTIPLIER,
        derandomize=FUZZ_MULTIPLIER == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def corrupt_bytes(draw, content):
    """Draw `content` after one to three overwrites, insertions, deletions or truncations."""
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        offset, replacement = rng.randrange(len(content) + 1), draw(_EDGE_CASE_BYTES)
        prefix, suffix = content[:offset], content[offset + len(replacement) :]
        content = rng.choice(
            [prefix + replacement + suffix] * 3
            + [prefix + replacement + content[offset:], prefix + suffix, prefix]
        )
    return content


@st.composite
def mutate_document(draw, document):
    """Draw a copy of the JSON `document` with one value replaced or deleted."""
    root = [copy.deepcopy(document)]
    container, key = draw(st.sampled_from(list(_iter_entries(root))))
    if container is not root and draw(st.integers(0, 5)) == 5:
        del container[key]
    else:
        container[key] = draw(EDGE_CASE_VALUES)
    return root[0]


def _iter_entries(container):
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], (dict, list)):
            yield from _iter_entries(container[key])
