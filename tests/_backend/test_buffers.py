import torch

from pyg_dualgcn._backend.kernels.buffers import aligned_empty, reused_buffers


def test_memory_is_lent_again_only_when_its_last_view_is_gone():
    with reused_buffers():
        first = aligned_empty(100, 8)
        first[:], address = 1, first.ctypes.data
        view = torch.from_numpy(first[10:].ravel())[5:]
        del first
        second = aligned_empty(100, 8)
        second[:] = 2
        assert second.ctypes.data != address and view.eq(1).all()
        del view
        third = aligned_empty(100, 8)
        assert third.ctypes.data == address and address % 64 == 0
    assert aligned_empty(100, 8).ctypes.data not in (address, second.ctypes.data)
