import numpy as np
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from preprocessing.features.fourier import fourier_code


def by_scipy(signal, p):
    def halves(x):
        return [x[: len(x) // 2], x[len(x) // 2 :]]

    code = np.zeros((7, p))
    parts = [signal, *halves(signal), *(q for half in halves(signal) for q in halves(half))]
    for row, part in zip(code, parts, strict=True):
        if len(part):
            spectrum = scipy.fft.rfft(part)[:p] / len(part)
            row[: len(spectrum)] = [spectrum[0].real, *abs(spectrum[1:])]
    return code


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4), st.integers(1, 6))
def test_it_matches_scipy_for_any_mix_of_lengths(counts, p):
    x = np.random.default_rng(0).normal(size=(len(counts), max(counts) + 2, 3)).astype("float32")
    for row, count in zip(x, counts, strict=True):
        row[count:] = np.nan
    expected = [[by_scipy(n[:c], p) for n in row.T] for row, c in zip(x, counts, strict=True)]
    found = fourier_code(x, np.array(counts, np.int32), p)
    np.testing.assert_allclose(found, np.reshape(expected, (len(counts), -1)), atol=1e-5)
