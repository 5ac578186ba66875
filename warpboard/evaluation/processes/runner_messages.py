"""What a runner is asked, and what it claims in reply.

These are typed dictionaries, and only the side that reads a reply validates it. If the runner
called pydantic to report a time, a candidate could replace that call.
"""

import signal
from typing import Annotated, Any, Literal, NotRequired, final

from pydantic import Field
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from warpboard.evaluation.records import Baseline, Timer

Json = Any
"""A record as `model_dump` gives it, or arguments as `nested.encode` does."""
Mode = Literal["check", "traced", "probe", "memory", "timed"]
OwnPart = Literal["none", "scaling", "work"]

# Far above anything true, and far below what would overflow a sum or a database column.
Microseconds = Annotated[float, Field(ge=0, le=1e12)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Bytes = Annotated[int, Field(ge=0, le=2**50)]
StepRow = tuple[str, str, Annotated[float, Field(ge=0, le=1e30)] | None, Count]
"""The family, operator and size of a step, and how often it ran."""


class Slot(TypedDict):
    """Where a tensor lies in the shared buffer."""

    offset: int
    dtype: str
    shape: list[int]
    stride: list[int]
    rank: NotRequired[int]
    """Whose buffer that is, where there are several."""


class Start(TypedDict):
    policy: Json
    settings: Json
    environment: dict[str, str]
    ranks: int
    rank: int | None
    """Its own number, if it is one of several. Their ledger then comes as a descriptor."""


class Hello(TypedDict):
    """Sent before there is any candidate in the process, and so true."""

    protections: list[str]
    timer: Timer


class Load(TypedDict):
    do: Literal["load"]
    code: str
    pretend_arch: str | None


class Construct(TypedDict):
    do: Literal["construct"]
    buffer_bytes: int
    """The size of the shared buffer. A new one comes with the message, as a descriptor."""
    problem: Json
    init_seed: int
    weights: Json
    baseline: Baseline | None
    stateful: bool


class Rehearse(TypedDict):
    """Import a candidate and make these calls with no device. The reply is `Loaded`."""

    do: Literal["rehearse"]
    code: str
    problem: Json
    init_seed: int
    weights: Json
    calls: list[Json]
    """The arguments of each, whose tensors have only the form of their slots."""
    device: dict[str, int | str]
    """The properties of the device to compile for, as torch names them."""


class Call(TypedDict):
    do: Literal["call"]
    buffer_bytes: int
    inputs: Json
    outputs: dict[str, Slot]
    mode: Mode


class Compile(TypedDict):
    """Let `torch.compile` do its work for these inputs, and launch nothing."""

    do: Literal["compile"]
    buffer_bytes: int
    inputs: Json


class Repeat(TypedDict):
    do: Literal["repeat"]
    seconds: float


ENOUGH = signal.SIGURG
"""Ends a `Repeat` before its time. A runner that is not repeating ignores this signal."""


class Library(TypedDict):
    """The answer to `NeedsBuild`. If the build worked, the library comes as a descriptor."""

    module: str
    key: str


class Loaded(TypedDict):
    kind: Literal["loaded"]


class Constructed(TypedDict):
    kind: Literal["constructed"]
    homeless: list[str]
    """The reference's weights for which the model has no place."""
    spare_tensors: bool


class Compiled(TypedDict):
    kind: Literal["compiled"]


class Times(TypedDict):
    time_us: Microseconds
    wall_us: Microseconds
    launches: NotRequired[Count]
    kernels_us: NotRequired[dict[str, Microseconds]]
    """Device time by kernel name. Only CUPTI gives this and the launches."""


@final
class TensorOutput(TypedDict):
    shape: list[Bytes]
    dtype: str
    device: str


@final
class OtherOutput(TypedDict):
    """What was returned in place of a plain tensor."""

    type: str
    subclass: bool


class Traced(TypedDict):
    """What libraries did in one call, on any thread."""

    steps: list[StepRow]
    """Those of the backward pass, if there is one."""
    earlier_steps: list[StepRow]
    """Those of the forward pass before it."""
    whole: bool
    """False if there were too many operators to read."""
    other_threads: bool
    exported: list[str]
    """The methods by which values left torch."""
    returns_given: bool
    """Whether an output lies in an input or a weight."""
    all_calls_seen: bool
    """Whether `own_calls` counts every way into an extension."""


class Watched(TypedDict):
    """What watching the values of PyTorch's operators showed of one call."""

    own_part: OwnPart
    """What own kernels gave to the answer."""
    own_numbers: Annotated[int, Field(ge=-(2**63), lt=2**63)]
    """A hash of the numbers that extensions gave to operators."""
    own_share: Annotated[float, Field(ge=0, le=1)] | None
    from_peers: bool
    """Whether values that another rank left for this one were taken for PyTorch's."""
    own_offered: bool
    """Whether an own kernel's work may lie where another rank can read it."""


class Called(TypedDict):
    kind: Literal["called"]
    times: Times
    outputs: dict[str, TensorOutput | OtherOutput]
    own_calls: Count
    peak_bytes: Bytes | None
    watched: Watched | None
    traced: NotRequired[Traced]


class Repeated(TypedDict):
    kind: Literal["repeated"]
    wall_us: Microseconds


class Raised(TypedDict):
    kind: Literal["raised"]
    error: str
    exited: bool
    needed_device: bool
    compiling: bool


class Tampered(TypedDict):
    kind: Literal["tampered"]
    replaced: str


class NeedsBuild(TypedDict):
    kind: Literal["needs_build"]
    extension: Json


Request = Load | Rehearse | Construct | Compile | Call | Repeat
Reply = Loaded | Constructed | Compiled | Called | Repeated | Raised | Tampered | NeedsBuild
