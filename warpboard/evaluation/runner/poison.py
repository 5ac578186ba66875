"""Making a GPU's memory read as NaN where nothing has been written.

In a fresh process it holds zeros, and a kernel that reads it by mistake would pass by that luck.
"""

from collections.abc import Callable, Iterable

import torch

from warpboard.evaluation.tensors import cuda_driver

# torch cuts tensors of up to 1 MiB from segments of 2, and those of up to 10 MiB from ones of 20.
FIRST_SEGMENTS = 2**20, 2**20, 20 * 2**20

_THREADS = 1024
_FILL = f"""
.version 6.3
.target sm_70
.address_size 64
.extern .shared .align 4 .b8 tile[];

.visible .entry fill_tiles() {{
    .reg .u32 %start, %end, %at;
    .reg .pred %more;
    mov.u32 %start, tile;
    mov.u32 %end, %dynamic_smem_size;
    add.u32 %end, %start, %end;
    mov.u32 %at, %tid.x;
    mad.lo.u32 %at, %at, 4, %start;
NEXT:
    st.volatile.shared.u32 [%at], 0xFFFFFFFF;
    add.u32 %at, %at, {4 * _THREADS};
    setp.lt.u32 %more, %at, %end;
    @%more bra NEXT;
    ret;
}}
"""


def poison_free_blocks(sizes: Iterable[int]) -> None:
    """Fill blocks of these sizes, and leave them to torch's allocator, which uses them next."""
    for block in [torch.empty(size, dtype=torch.uint8, device="cuda") for size in sizes]:
        block.fill_(0xFF)


def tile_poisoner() -> Callable[[], object]:
    """What fills all shared memory with NaN: each block takes the whole of a multiprocessor's."""
    blocks = cuda_driver.attribute("MULTIPROCESSOR_COUNT")
    size = cuda_driver.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    return cuda_driver.launcher(_FILL, "fill_tiles", blocks, _THREADS, size)
