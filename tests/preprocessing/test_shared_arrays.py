import gc

import numpy as np
import pytest

from preprocessing.runtime.shared_arrays import aligned_zeros, for_dlpack, is_aligned


def test_an_aligned_array_is_lent_even_if_it_is_read_only():
    array = aligned_zeros((500, 600), np.float32)
    array[:] = 7
    array.flags.writeable = False
    borrowed = np.from_dlpack(for_dlpack(array))
    assert np.shares_memory(borrowed, array) and not array.flags.writeable
    del array
    gc.collect()
    assert (borrowed == 7).all()


@pytest.mark.parametrize("part", [np.s_[1:], np.s_[::2]])
def test_any_other_is_copied(part):
    array = aligned_zeros((9,), np.int32)
    array[:] = range(9)
    copy = for_dlpack(array[part])
    assert is_aligned(copy) and not np.shares_memory(copy, array)
    np.testing.assert_array_equal(copy, array[part])
